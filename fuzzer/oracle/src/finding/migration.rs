//! Opens findings and baselines of version 1, in which a cause was a sentence and a fact was prose.

use super::facts::ValueShape;
use super::message;
use crate::{CRASH, Cause, Fact, Facts, FindingKind, Location, Mismatch, Property, Side, Value};
use anyhow::Result;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;

/// Each code with the sentence that version 1 had for it. `{}` is the subject, and `{words}` is a
/// subject made of a client's message. A sentence is read by the first row that fits it.
const SENTENCES: &[(&str, &str)] = &[
    ("hang", "gave no answer in time"),
    ("forged-block", "accepts a forged block: {}"),
    ("block-validity", "validity of a block: {words}"),
    // The beacon lane's that a row of the devp2p lane would fit too.
    ("malformed-answer", "its answer to {} is malformed"),
    ("foreign-block", "its answer to {} has a block that does not belong"),
    // The evm lane.
    ("transaction-validity", "validity of a transaction: {words}"),
    ("import-validity", "validity of an imported block: {words}"),
    ("stored-block", "what is stored of an imported block"),
    ("rejected-block-leaks", "a rejected block changes the verdict on a later one"),
    ("depends-on-history", "its answer depends on what it ran before"),
    ("precompile", "precompile {}"),
    ("creation", "contract creation"),
    ("creation", "the result of contract creation"),
    ("opcode", "the result of {}"),
    ("return-data", "return data changes between calls"),
    ("intrinsic-gas", "the start of a transaction"),
    ("transaction-result", "the gas or status of a transaction"),
    ("state-test-root", "the state root of a state test"),
    ("state-root", "state root over the same accounts"),
    ("account-exists", "whether {} exists"),
    ("account-balance", "the balance of {}"),
    ("account-nonce", "the nonce of {}"),
    ("account-code", "the code of {}"),
    ("account-storage", "the storage of {}"),
    ("logs", "logs"),
    ("requests", "requests"),
    ("block-gas", "gas used"),
    ("logs-bloom", "logs bloom"),
    ("receipts-root", "receipts root"),
    ("block-access-list", "block access list"),
    // The devp2p lane.
    ("forged-message", "takes a forged message: {}"),
    ("request-answer", "its answer to {}"),
    ("no-sync", "does not sync a valid chain: {}"),
    ("no-recovery", "does not follow an honest peer after the script"),
    ("stops-following", "does not follow an honest peer after the script"),
    ("shown-chain", "the {} that it shows of an accepted chain"),
    ("built-hash", "the hash of a block that it built"),
    // The faults lane.
    ("valid-block-rejected", "rejects a valid block: {words}"),
    ("no-restart", "does not start again: {words}"),
    ("unclean-stop", "does not stop cleanly"),
    ("stop-timeout", "does not stop cleanly"),
    ("valid-block-rejected", "does not take a valid chain: rejected {words}"),
    ("valid-block-rejected", "does not reach the head after faults: rejected {words}"),
    ("valid-block-rejected", "does not reach the head after a clean stop: rejected {words}"),
    ("chain-not-taken", "does not take a valid chain: Undecided"),
    ("head-after-faults", "does not reach the head after faults: Undecided"),
    ("head-after-stop", "does not reach the head after a clean stop: Undecided"),
    ("no-sync", "does not sync a valid chain: Undecided"),
    ("chain-not-taken", "does not take a valid chain: {words}"),
    ("head-after-faults", "does not reach the head after faults: {words}"),
    ("head-after-stop", "does not reach the head after a clean stop: {words}"),
    ("unknown-head", "its head is no block that it was sent"),
    ("lost-finality", "loses a final block {}"),
    ("order-matters", "the order of independent transactions changes its state"),
    ("twin-after-faults", "the {} differs from its undisturbed twin after faults"),
    ("twin-after-stop", "the {} differs from its undisturbed twin after a clean stop"),
    ("delivery-matters", "the {} differs from a node that was handed the chain that it synced"),
    ("index-lags", "the block of a transaction differs from its undisturbed twin after faults"),
    (
        "index-lags",
        "the block of a transaction differs from its undisturbed twin after a clean stop",
    ),
    ("read-by-hash", "a read by hash shows another block"),
    ("unexplained-read", "no block that it held explains a read"),
    ("read-goes-back", "a read goes back on an earlier one, with no reorg between"),
    ("waypoint", "does not reach a waypoint"),
    ("expectation", "does not meet an expectation"),
    // The beacon lane.
    ("missed-rule", "misses the rule {words}"),
    ("state-field", "its state differs in {}"),
    ("state-root-verdict", "its verdict on a state root differs"),
    ("no-recovery", "does not recover with an honest peer"),
    ("invalid-gossip", "accepts a gossip {}"),
    ("valid-gossip", "does not accept valid gossip: {}"),
    ("finality-goes-back", "its finality goes back"),
    ("finality-off-chain", "it finalises another chain"),
    ("finality-checkpoint", "it finalises another checkpoint"),
    ("no-finality", "does not finalise an honest chain"),
    ("no-finality", "it finalises another checkpoint"),
    ("malformed-request", "answers a malformed request: {}"),
    ("not-snappy", "accepts gossip that is not snappy"),
    ("invalid-block-imported", "imports an invalid block: {}"),
    ("valid-block-not-imported", "does not import a valid block: {}"),
    ("fork-choice", "its fork choice gives another head"),
    ("head-state", "its head has another state"),
    // An instruction's sentence was its bare name.
    ("opcode", "{}"),
    // Gas had no causes of its own.
    ("opcode-gas", "{}"),
    ("opcode-gas", "the result of {}"),
    ("precompile-gas", "precompile {}"),
    ("precompile-gas", "precompile {}, on input that it must pad"),
    ("transaction-gas", "the gas or status of a transaction"),
];

/// Facts that were prose: the old name and value, and the fact and range that they stood for.
const RANGES: [(&str, &str, Fact, &str); 6] = [
    ("adds", "over 32 blocks", Fact::BlocksAdded, ">32"),
    ("adds", "at most 32 blocks", Fact::BlocksAdded, "<=32"),
    ("uses", "over a million gas", Fact::GasUsed, ">1000000"),
    ("uses", "at most a million gas", Fact::GasUsed, "<=1000000"),
    ("blocks_hold", "several transactions", Fact::Transactions, ">1"),
    ("blocks_hold", "at most one transaction", Fact::Transactions, "<=1"),
];

fn plain_words(text: &str) -> String {
    let plain = message::words(text).filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    plain.take(16).join(" ")
}

/// The causes that version 1 can have given this difference.
pub(crate) fn sentences(mismatch: &Mismatch) -> Vec<String> {
    let Cause { code, subject, .. } = &mismatch.cause;
    if mismatch.cause.is(&CRASH) {
        let messages = mismatch.sides.iter().flat_map(|side| side.clients.values());
        let messages = messages.map(|it| message::without_log(it));
        // Version 1 left out the folder that a panicking crate was built from.
        let in_crate = |word: &'_ str| {
            let path = word.split_once("/registry/src/").and_then(|(_, path)| path.split_once('/'));
            path.map_or(word, |(_, path)| path).to_owned()
        };
        return messages.map(|it| plain_words(&it.split(' ').map(in_crate).join(" "))).collect();
    }
    let rows = SENTENCES.iter().filter(|(own, _)| own == code);
    rows.map(|(_, text)| text.replace("{words}", &plain_words(subject)).replace("{}", subject))
        .collect()
}

/// Whole words only, or `CALL` would stand for `CALLER` too.
pub(crate) fn cause_holds(mismatch: &Mismatch, words: &str) -> bool {
    let spaced = |text: &str| format!(" {} ", message::words(text).join(" "));
    sentences(mismatch).iter().any(|sentence| spaced(sentence).contains(&spaced(words)))
}

fn cause(kind: FindingKind, sentence: &str) -> Cause {
    let read = |&(code, text): &(&'static str, &str)| {
        let subject = match text.replace("{words}", "{}").split_once("{}") {
            Some((before, after)) => sentence.strip_prefix(before)?.strip_suffix(after)?,
            None => (text == sentence).then_some("")?,
        };
        let is_timeout = kind == FindingKind::Hang || text.starts_with("does not");
        Some(Property { code, text: "", is_timeout }.about(subject))
    };
    let read = SENTENCES.iter().filter(|_| kind != FindingKind::Crash).find_map(read);
    read.unwrap_or_else(|| CRASH.about(sentence)).with_text(sentence)
}

/// A mismatch of any version.
#[derive(Deserialize)]
struct StoredMismatch {
    kind: FindingKind,
    lane: String,
    place: String,
    cause: String,
    code: Option<String>,
    #[serde(default)]
    subject: String,
    #[serde(default)]
    is_timeout: bool,
    sides: Vec<Side>,
    facts: BTreeMap<String, Value>,
    #[serde(default, rename = "spot")]
    location: Location,
}

impl<'de> Deserialize<'de> for Mismatch {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredMismatch::deserialize(deserializer)?;
        let StoredMismatch { kind, lane, place, subject, is_timeout, sides, location, .. } = stored;
        let mut facts = Facts::new();
        for (name, value) in stored.facts {
            let (name, value) = match value {
                Value::Name(text) if stored.code.is_none() => fact(&name, &text),
                value => (name, value),
            };
            facts.insert(Fact::named(&name).map_err(serde::de::Error::custom)?, value);
        }
        let cause = match stored.code {
            Some(code) => Cause { text: stored.cause, code, subject, is_timeout },
            None => cause(kind, &stored.cause),
        };
        Ok(Self { kind, lane, place, cause, sides, facts, location })
    }
}

fn fact(name: &str, text: &str) -> (String, Value) {
    let ranges = RANGES.iter().filter(|(old, prose, ..)| *old == name && prose.contains(text));
    if let Some((_, _, fact, _)) = ranges.clone().next().filter(|_| !text.is_empty()) {
        let ranges: Vec<String> = ranges.map(|&(.., range)| range.into()).collect();
        return (fact.to_string(), ranges.into());
    }
    let numbers = || message::words(text).filter(|word| word.starts_with("0x")).map(String::from);
    let value = match name {
        "calls" => numbers().collect::<Vec<_>>().into(),
        "block_is" if text.starts_with("the first of") => Fact::FIRST_OF_A_FORK.into(),
        _ => text.into(),
    };
    (name.into(), value)
}

/// A text that was a whole value now means only that. Any other means each value that it was part of.
pub(crate) fn baseline(baseline: &mut toml::Table, forgeries: &[&str]) {
    let clients = baseline.get_mut("deviation").and_then(toml::Value::as_table_mut);
    let lists = clients
        .into_iter()
        .flat_map(|it| it.iter_mut())
        .filter_map(|(_, list)| list.as_array_mut());
    for when in lists.flatten().filter_map(|deviation| deviation.get_mut("when")?.as_table_mut()) {
        for (name, value) in std::mem::take(when) {
            let Some(text) = value.as_str().filter(|text| !text.trim().is_empty()) else {
                when.insert(name, value);
                continue;
            };
            if name == "cause" {
                when.insert(name, toml::Table::from_iter([("version_1".into(), value)]).into());
                continue;
            }
            if let Some(fork) = text.strip_prefix("the first of ").filter(|_| name == "block_is") {
                when.insert(Fact::Fork.to_string(), fork.into());
            }
            let (name, value) = fact(&name, text);
            let values = match Fact::named(&name).map(|fact| (fact, fact.shape())) {
                Ok((_, ValueShape::OneOf(values))) => values,
                Ok((Fact::Forgery, _)) => forgeries.iter().map(|&name| name.into()).collect(),
                _ => Vec::new(),
            };
            let wholes: Vec<_> = values.into_iter().filter(|value| value.contains(text)).collect();
            let is_part = !wholes.is_empty() && wholes.iter().all(|whole| whole != text);
            when.insert(name, if is_part { wholes } else { value.names().into() }.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Fact, Facts, Finding, FindingKind, KnownNames, Mismatch, Property, Rules, Voter};

    /// Whether a version 1 baseline with this entry accepts the failure of the client `a`.
    fn is_accepted(entry: &str, mismatch: &Mismatch) -> bool {
        let voter = Voter { version: "1.0.0".into(), evm: "a".into(), ..Voter::default() };
        let mut rules = Rules { voters: [("a".into(), voter)].into(), ..Rules::default() };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("version = 1\n{entry}")).unwrap();
        let names =
            KnownNames { forgeries: vec!["signature-v", "signature-s"], ..KnownNames::default() };
        rules.read_baseline(file.path(), &names).unwrap();
        !rules.judge(mismatch.clone()).is_finding()
    }

    #[test]
    fn an_old_deviation_means_the_values_that_it_named() {
        let facts = Facts::from([
            (Fact::Fork, "Prague".into()),
            (Fact::Opcode, "CALLER".into()),
            (Fact::BlocksAdded, 33_u64.into()),
            (Fact::GasUsed, 1_000_000_u64.into()),
            (Fact::Calls, vec!["0x05".to_owned()].into()),
            (Fact::BlockIs, Fact::FIRST_OF_A_FORK.into()),
            (Fact::CreatesOver, Fact::ONLY_STORAGE.into()),
            (Fact::Forgery, "signature-v".into()),
        ]);
        let cause = Property::new("precompile", "reworded").about("0x100");
        let mismatch = Mismatch {
            cause,
            ..Mismatch::failure(FindingKind::Property, "evm", "a", "out of gas".into(), facts)
        };
        for (yes, no) in [
            ("cause = 'precompile 0x100'", "cause = 'precompile 0x10'"),
            ("cause = 'precompile'", "cause = 'reworded'"),
            ("opcode = 'CALLER'", "opcode = 'CALL'"),
            ("adds = 'over 32 blocks'", "adds = 'at most'"),
            ("uses = 'a million gas'", "uses = 'over a million gas'"),
            ("calls = 'precompile 0x05'", "calls = 'precompile 0x06'"),
            ("block_is = 'the first of Prague'", "block_is = 'the first of Osaka'"),
            ("creates_over = 'only storage'", "block_is = 'below'"),
            ("forgery = 'signature'", "forgery = 'signature-s'"),
            ("says = 'of gas'", "says = 'of .as'"),
        ] {
            let holds = |when| {
                is_accepted(
                    &format!("[[deviation.a]]\nname = 'old'\nwhen = {{ {when} }}"),
                    &mismatch,
                )
            };
            assert_eq!((holds(yes), holds(no)), (true, false), "{yes} / {no}");
        }
    }

    #[test]
    fn an_old_id_still_accepts_its_crash() {
        let words =
            "panicked at /home/me/.cargo/registry/src/mirror-1f/evm-1.0.0/src/call.rs:6:1: empty";
        let crash = Mismatch::failure(FindingKind::Crash, "evm", "a", words.into(), Facts::new());
        let digest = alloy_primitives::keccak256("evm a panicked at src call rs empty");
        let old = format!("crash-{}", alloy_primitives::hex::encode(&digest[..5]));
        assert_ne!(Finding::new(crash.clone(), vec!["a".into()]).id, old);
        assert!(is_accepted(&format!("accept = ['{old}']"), &crash));
        assert!(!is_accepted("accept = ['crash-0123456789']", &crash));
    }
}
