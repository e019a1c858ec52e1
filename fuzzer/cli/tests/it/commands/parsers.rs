//! The parsers that are public, on mutants of good inputs. The others have such tests beside them.

use crate::support::{cases, repository, revm};
use alloy_primitives::Bytes;
use dissent_adapter::{Adapter, Request, wire};
use dissent_chain::{Blocks, Depth, Fork, ForkSchedule, RawBlock, SealedCase, fixture};
use dissent_faults::scenario;
use dissent_oracle::Rules;
use dissent_parser_fuzz::{check, check_text};
use dissent_util::files;
use std::fs;
use std::sync::Arc;

fn bundled(folder: &str) -> Vec<String> {
    let paths = files::visible_entries(&repository(folder)).unwrap();
    paths.iter().map(|path| files::read_text(path).unwrap()).collect()
}

fn sealed(depth: Depth) -> impl Iterator<Item = SealedCase> {
    let importable = cases(Fork::Osaka, 8).filter(|case| case.is_importable());
    importable.map(move |case| dissent_seal::seal(&case, depth, &mut revm()).unwrap().into_case())
}

#[test]
fn parser_of_fixtures_gives_a_case_or_a_reason() {
    check_text(bundled("seeds/corpus"), |text| {
        let Ok(entries) = fixture::parse(text) else { return false };
        assert!(
            entries.iter().filter_map(|entry| entry.test.as_ref().err()).all(|why| !why.is_empty())
        );
        true
    });
}

#[test]
fn parser_of_scenarios_names_a_line_of_the_file() {
    check_text(bundled("seeds/scenarios"), |text| {
        let Err(mistake) = scenario::parse(text).map_err(|mistake| mistake.to_string()) else {
            return true;
        };
        let digits = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let line: Option<usize> = mistake.split_once("line ").and_then(|(_, rest)| digits(rest));
        assert!(
            line.is_some_and(|line| line <= text.lines().count() + 1)
                || mistake.contains("upgrade"),
            "{mistake}"
        );
        false
    });
}

#[test]
fn parser_of_forks_ignores_letter_case() {
    check_text(["Osaka", "ShanghaiToCancunAtTime15k", "BerlinToLondonAt5"], |text| {
        let schedule = text.parse::<ForkSchedule>().ok();
        assert_eq!(schedule, text.to_ascii_uppercase().parse().ok());
        schedule.is_some()
    });
}

#[test]
fn parser_of_baselines_names_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    check(
        ["version = 1\naccept = ['a']\n[[deviation.geth]]\nname = 'b'\nwhen = { cause = 'c' }"],
        |bytes| {
            fs::write(&file, bytes).unwrap();
            let read = Rules::default().read_baseline(
                file.path(),
                &dissent_oracle::KnownNames { clients: vec!["geth".into()], ..Default::default() },
            );
            read.inspect_err(|error| {
                assert!(error.to_string().contains(file.path().to_str().unwrap()))
            })
            .is_ok()
        },
    );
}

#[test]
fn parser_of_blocks_loses_no_byte() {
    let blocks = sealed(Depth::Import).flat_map(|case| match case.blocks {
        Blocks::Import(blocks) => blocks.into_iter().map(|block| block.raw).collect(),
        Blocks::Execute(_) => Vec::new(),
    });
    check(blocks.filter(|raw| RawBlock::split(raw).is_ok()), |bytes| {
        let Ok(block) = RawBlock::split(&Bytes::copy_from_slice(bytes)) else { return false };
        assert_eq!(block.encode()[..], *bytes);
        drop((block.decode_header(), block.envelopes(), block.ommers(), block.withdrawals()));
        true
    });
}

fn batches() -> impl Iterator<Item = Vec<Request>> {
    sealed(Depth::Execute).map(|case| {
        let Blocks::Execute(blocks) = &case.blocks else { panic!("not sealed for execute") };
        let opening = [
            Request::Load(case.genesis.clone(), Depth::Execute),
            Request::Open(blocks[0].env.clone()),
        ];
        let transactions = blocks[0].transactions.iter().cloned().map(Request::Transact);
        opening.into_iter().chain(transactions).chain([Request::Close, Request::Dump(1)]).collect()
    })
}

#[test]
fn parser_of_adapter_requests_reads_what_was_written() {
    check(batches().map(|batch| wire::encode_requests(&batch)), |bytes| {
        let Ok(batch) = wire::decode_requests(&Bytes::copy_from_slice(bytes)) else { return false };
        assert_eq!(wire::decode_requests(&wire::encode_requests(&batch)).unwrap(), batch);
        true
    });
}

#[test]
fn a_request_whose_forks_are_out_of_order_is_refused() {
    let mut batch = batches().next().unwrap();
    let Request::Load(genesis, _) = &mut batch[0] else {
        panic!("a batch starts with its genesis")
    };
    let upgrades = vec![(Fork::Prague, 127), (Fork::Osaka, 0)];
    Arc::make_mut(genesis).schedule = ForkSchedule { first: Fork::Cancun, upgrades };
    let error = wire::decode_requests(&wire::encode_requests(&batch)).unwrap_err();
    assert!(error.to_string().contains("in their order"), "{error}");
}

#[test]
fn parser_of_adapter_replies_reads_what_was_written() {
    check(batches().map(|batch| wire::encode_replies(&revm().call(&batch))), |bytes| {
        let replies = wire::decode_replies(&Bytes::copy_from_slice(bytes));
        assert!(
            replies.is_err() || wire::decode_replies(&wire::encode_replies(&replies)) == replies
        );
        replies.is_ok()
    });
}
