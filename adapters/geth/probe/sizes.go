package probe

// An instrumented build replaces this file.
const counters, comparisonSites = 0, 0
