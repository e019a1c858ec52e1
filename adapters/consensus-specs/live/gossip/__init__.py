"""Judges a gossip message by the rules of the specification."""
