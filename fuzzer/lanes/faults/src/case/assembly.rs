//! The assembly that contracts are written in, here and in scenarios. `docs/scenarios.md` describes it.

use alloy_primitives::{Address, Bytes, U256};
use anyhow::Result;
use dissent_chain::opcode::{self, JUMPDEST, PUSH0, PUSH1, PUSH2, PUSH32};
use std::collections::BTreeMap;
use std::iter::Peekable;

const MAX_NESTING: usize = 64;

/// A mistake, on this line of the source, counted from 0.
#[derive(Debug)]
pub(crate) struct AssemblyError {
    pub(crate) line: usize,
    pub(crate) message: String,
}

type Assembled<T> = Result<T, AssemblyError>;

/// With its line.
type Word<'a> = (usize, &'a str);

enum Item<'a> {
    Code(Vec<u8>),
    Label(Word<'a>),
    PushLabel(Word<'a>),
}

/// `names` stand for addresses.
pub(crate) fn assemble(source: &str, names: &BTreeMap<String, Address>) -> Assembled<Bytes> {
    let spaced = source.replace('(', " ( ").replace(')', " ) ").replace(',', " , ");
    let words = spaced.lines().enumerate().flat_map(|(line, text)| {
        text.split('#').next().unwrap_or(text).split_whitespace().map(move |word| (line, word))
    });
    let (mut parser, mut items) = (Parser { words: words.peekable(), names }, Vec::new());
    while let Some(word) = parser.words.next() {
        items.extend(parser.item(word, 0)?);
    }
    link(&items)
}

fn error_at<T>((line, _): Word, message: String) -> Assembled<T> {
    Err(AssemblyError { line, message })
}

pub(crate) fn opcode_named(name: &str) -> Option<u8> {
    (0..=u8::MAX).find(|&code| {
        opcode::shape(code).is_some() && opcode::name(code).eq_ignore_ascii_case(name)
    })
}

struct Parser<'a, Words: Iterator> {
    words: Peekable<Words>,
    names: &'a BTreeMap<String, Address>,
}

impl<'a, Words: Iterator<Item = Word<'a>>> Parser<'a, Words> {
    fn item(&mut self, word @ (line, text): Word<'a>, depth: usize) -> Assembled<Vec<Item<'a>>> {
        if let Some(label) = text.strip_suffix(':') {
            return Ok(vec![Item::Label((line, label))]);
        }
        if let Some(label) = text.strip_prefix('@') {
            return Ok(vec![Item::PushLabel((line, label))]);
        }
        match opcode_named(text) {
            Some(code @ PUSH1..=PUSH32) => {
                let operand = self.words.next().unwrap_or((line, ""));
                let (value, width) = (self.value(operand)?, usize::from(code - PUSH0));
                if value.byte_len() > width {
                    let message = format!("{} does not fit {text}; leave the PUSH out", operand.1);
                    return error_at(operand, message);
                }
                Ok(vec![push(value, width)])
            }
            Some(code) if self.words.next_if(|(_, next)| *next == "(").is_some() => {
                self.call(word, code, depth)
            }
            Some(code) => Ok(vec![Item::Code(vec![code])]),
            None => self.value(word).map(|value| vec![push(value, value.byte_len().max(1))]),
        }
    }

    fn value(&self, word @ (_, text): Word) -> Assembled<U256> {
        let number =
            text.parse().ok().filter(|_| text.starts_with(|first: char| first.is_ascii_digit()));
        let address = || self.names.get(text).map(|address| address.into_word().into());
        number.or_else(address).map_or_else(
            || error_at(word, format!("{text:?} is not an opcode, a number of up to 256 bits, or an account or contract of this scenario; a label is pushed as @name")),
            Ok,
        )
    }

    /// The first operand ends up on top of the stack.
    fn call(&mut self, name: Word, code: u8, depth: usize) -> Assembled<Vec<Item<'a>>> {
        if depth > MAX_NESTING {
            return error_at(name, format!("calls nest deeper than {MAX_NESTING}; use the stack"));
        }
        let mut operands = Vec::new();
        loop {
            match self.words.next() {
                Some((_, ")")) => break,
                Some((_, ",")) => {}
                Some(word) => operands.push(self.item(word, depth + 1)?),
                None => return error_at(name, format!("{}( is never closed; add a )", name.1)),
            }
        }
        let wanted = opcode::shape(code).map_or(0, |shape| shape.inputs);
        if operands.len() != wanted {
            let message = format!("{} takes {wanted} operands, and has {}", name.1, operands.len());
            return error_at(name, message);
        }
        Ok(operands.into_iter().rev().flatten().chain([Item::Code(vec![code])]).collect())
    }
}

fn push<'a>(value: U256, width: usize) -> Item<'a> {
    Item::Code([&[PUSH0 + width as u8], &value.to_be_bytes::<32>()[32 - width..]].concat())
}

fn link(items: &[Item]) -> Assembled<Bytes> {
    let (mut code, mut labels, mut uses) = (Vec::new(), BTreeMap::new(), Vec::new());
    for item in items {
        match item {
            Item::Code(bytes) => code.extend(bytes),
            Item::Label(word @ (_, label)) => {
                if labels.insert(*label, code.len() as u16).is_some() {
                    return error_at(*word, format!("there are two labels {label}; rename one"));
                }
                code.push(JUMPDEST);
            }
            Item::PushLabel(word) => {
                uses.push((code.len() + 1, *word));
                code.extend([PUSH2, 0, 0]);
            }
        }
    }
    if code.len() > u16::MAX.into() {
        return error_at((0, ""), format!("the code is over {} bytes; split it", u16::MAX));
    }
    for (place, word @ (_, label)) in uses {
        let Some(offset) = labels.get(label) else {
            let message = format!("there is no label {label}; write {label}: where it belongs");
            return error_at(word, message);
        };
        code[place..][..2].copy_from_slice(&offset.to_be_bytes());
    }
    Ok(code.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    fn hex(source: &str) -> Assembled<String> {
        assemble(source, &[("vault".into(), Address::with_last_byte(0xaa))].into())
            .map(|code| code.to_string())
    }

    #[test]
    fn calls_and_plain_opcodes_give_the_same_code() {
        let code = "0x60aa31600101600055";
        assert_eq!(hex("sstore(0, add(1, balance(vault)))  # a (comment").unwrap(), code);
        assert_eq!(hex("vault BALANCE\r\nPUSH1 1 ADD 0x0 SSTORE").unwrap(), code);
        assert_eq!(hex("jump(@end) PUSH2 1 end:").unwrap(), "0x610007566100015b");
    }

    #[test]
    fn a_mistake_has_its_line() {
        for source in
            ["\nADDD", "\nadd(1)", "\nadd(1, 2", "\n@gone", "a:\na:", "\nPUSH1 256", "\n)"]
        {
            assert_eq!(hex(source).unwrap_err().line, 1, "{source}");
        }
        assert!(hex(&"not(".repeat(100_000)).unwrap_err().message.contains("nest"));
    }

    #[test]
    fn any_text_gives_code_or_a_mistake_on_one_of_its_lines() {
        let words = [
            "add", "not", "(", ")", ",", "1", "0x", "PUSH3", "a:", "@a", "#", "\n", " ", "é", ":",
            "@",
        ];
        let mut rng = Rng::with_seed(1);
        for _ in 0..2_000 {
            let source: String =
                (0..rng.usize(..12)).map(|_| words[rng.usize(..words.len())]).collect();
            if let Err(error_at) = hex(&source) {
                assert!(error_at.line < source.lines().count(), "{source:?}");
            }
        }
    }
}
