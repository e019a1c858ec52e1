//! Finds the place of a crash in a Rust backtrace.

/// How the frames of the standard library, and of what reports the crash, begin.
const PLUMBING: [&str; 8] =
    ["std::", "core::", "alloc::", "__rust", "rust_", "T as ", "u8 as ", "dissent"];

/// The innermost function that is the client's own.
pub fn first_own_frame(backtrace: &str) -> Option<&str> {
    let frames = backtrace.lines().filter_map(|line| line.trim().split_once(": "));
    let mut names =
        frames.filter(|(index, _)| index.parse::<usize>().is_ok()).map(|(_, name)| name);
    names.find(|name| !PLUMBING.iter().any(|start| name.trim_start_matches('<').starts_with(start)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn frames_of_the_standard_library_are_passed_over() {
        let text = "stack backtrace:\n 0: std::alloc::rust_oom\n at a.rs:1\n 1: <alloc::vec::Vec<T>>::push\n 2: evm::modexp\n 3: evm::run";
        assert_eq!(super::first_own_frame(text), Some("evm::modexp"));
    }
}
