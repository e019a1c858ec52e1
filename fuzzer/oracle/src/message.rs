//! Reduces a client's message to what stays the same from one input to the next.

use regex::Regex;
use std::sync::LazyLock;

/// Takes out the numbers, hashes and addresses, and anything unprintable. Names such as `CREATE2` stay.
pub fn generalise(message: &str) -> String {
    const MAX_WORDS: usize = 24;
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[[:alpha:]_][[:alpha:]_-]*(\d{1,3}[[:alpha:]_-]*){1,2}$").expect("valid")
    });
    let is_hex = |word: &str| word.chars().all(|c| c.is_ascii_hexdigit());
    let stays = |word: &&str| {
        !word.contains(|c: char| c.is_ascii_digit()) || NAME.is_match(word) && !is_hex(word)
    };
    words(message).filter(stays).take(MAX_WORDS).collect::<Vec<_>>().join(" ")
}

pub(crate) fn words(message: &str) -> impl Iterator<Item = &str> {
    let parts = message.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    parts.filter(|word| !word.is_empty())
}

/// As [`generalise`], with the file and line of a panic, which tell two in one file apart.
pub(crate) fn of_crash(message: &str) -> String {
    static LOCATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"panicked at (?:[^:]*/)?([\w-]+\.rs:\d+)").expect("valid"));
    match LOCATION.captures(message) {
        Some(found) => {
            // A process that lives on logs other things between the panic's message and its frame.
            let mut lines = message[found.get_match().end()..]
                .lines()
                .filter(|line| line.contains(char::is_alphabetic));
            let (first, frame) = (
                lines.next(),
                lines.next_back().filter(|line| line.contains("::") && !line.trim().contains(' ')),
            );
            let rest = generalise(&first.into_iter().chain(frame).collect::<Vec<_>>().join(" "));
            format!("panicked at {} {rest}", &found[1]).trim_end().into()
        }
        None => generalise(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_told_by_its_line_and_not_by_where_it_was_built() {
        let at = |home: &str, line: u32| {
            of_crash(&format!("panicked at {home}/evm-1.0.0/src/call.rs:{line}:1: index 7 is out"))
        };
        assert_eq!(at("/home/me", 6), "panicked at call.rs:6 index is out");
        assert_eq!(at("/home/me", 6), at("/Users/you and me", 6));
        assert_ne!(at("/home/me", 6), at("/home/me", 9));
    }

    #[test]
    fn what_is_logged_after_a_panic_is_no_part_of_its_cause() {
        let log = "panicked at src/a.rs:6:1:\nempty\nWARN p2p::peers: one has left";
        assert_eq!(of_crash(log), "panicked at a.rs:6 empty");
        assert_eq!(of_crash(&format!("{log}\nevm::run")), "panicked at a.rs:6 empty evm run");
    }

    #[test]
    fn messages_that_differ_in_numbers_have_one_cause() {
        let first = generalise("nonce too low: address 0xab12, tx: 3 state: 4, root ab12c");
        assert_eq!(first, generalise("nonce too low: address 0x99fe, tx: 17 state: 18, root e1f"));
        assert_ne!(first, generalise("nonce too high: address 0xab12, tx: 5 state: 4"));
    }

    #[test]
    fn names_with_digits_stay() {
        assert_eq!(
            generalise("CREATE2 of bn254 overflows u64 by 12"),
            "CREATE2 of bn254 overflows u64 by"
        );
    }
}
