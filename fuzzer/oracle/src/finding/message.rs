//! Reduces a client's message to what stays the same from one input to the next.

use dissent_process::child::LOG_FOLLOWS;
use itertools::Itertools;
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
    words(message).filter(stays).take(MAX_WORDS).join(" ")
}

pub(crate) fn words(message: &str) -> impl Iterator<Item = &str> {
    let parts = message.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    parts.filter(|word| !word.is_empty())
}

pub(crate) fn without_log(message: &str) -> &str {
    message.split_once(LOG_FOLLOWS).map_or(message, |(death, _)| death)
}

/// As [`generalise`]. A Rust panic is told by its message, file and line. Its function depends on what
/// was inlined, and counts only for an allocation, whose line is the same wherever it is made.
pub fn generalise_crash(message: &str) -> String {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let embedded =
            r"^panicked: (?<text>.*) in (?<function>.*), at (?<line>[\w-]+\.rs:\d+):\d+$";
        // A process that lives on logs other things between the message and the function.
        let logged = r"panicked at (?:[^:]*/)?(?<line>[\w-]+\.rs:\d+):\d+:\s*(?<text>.*)(?:(?s:.*)\n(?<function>\S+::\S+)$)?";
        [embedded, logged].map(|form| Regex::new(form).expect("valid"))
    });
    let message = without_log(message);
    let Some(found) = FORMS.iter().find_map(|form| form.captures(message)) else {
        return generalise(message);
    };
    let is_allocation =
        ["allocation", "capacity overflow"].iter().any(|it| found["text"].contains(it));
    let function = found.name("function").filter(|_| is_allocation).map_or("", |it| it.as_str());
    let text = generalise(&format!("{} {function}", &found["text"]));
    format!("panicked at {} {text}", &found["line"]).trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_told_by_its_line_and_not_by_where_it_was_built() {
        let at = |home: &str, line: u32| {
            generalise_crash(&format!(
                "panicked at {home}/evm-1.0.0/src/call.rs:{line}:1: index 7 is out"
            ))
        };
        assert_eq!(at("/home/me", 6), "panicked at call.rs:6 index is out");
        assert_eq!(at("/home/me", 6), at("/Users/you and me", 6));
        assert_ne!(at("/home/me", 6), at("/home/me", 9));
    }

    #[test]
    fn a_panic_has_one_cause_in_a_log_and_in_a_worker_whatever_was_inlined() {
        for (text, cause) in
            [("empty in it", "empty in it"), ("capacity overflow", "capacity overflow evm run")]
        {
            let logged = format!(
                "panicked at src/a.rs:6:1:\n{text}\nWARN p2p::peers: one has left\nevm::run"
            );
            let embedded = format!("panicked: {text} in evm::run, at a.rs:6:1");
            assert_eq!(
                [generalise_crash(&logged), generalise_crash(&embedded)],
                [(); 2].map(|()| format!("panicked at a.rs:6 {cause}"))
            );
        }
    }

    #[test]
    fn the_log_of_a_death_is_no_part_of_its_cause() {
        let death = format!("signal: 6 (SIGABRT){LOG_FOLLOWS}INFO imported a block");
        assert_eq!(generalise_crash(&death), "signal SIGABRT");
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
