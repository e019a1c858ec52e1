//! A scenario's tree of blocks.

use super::Mistake;
use super::file::{self, File};
use super::names::Names;
use alloy_primitives::{Bytes, U256};
use dissent_chain::Case;
use dissent_chain::case::{Block, Calldata, Forge, Target, Transaction};
use dissent_devnet::Layer;
use dissent_seal::forgery::FORGERIES;
use toml::Spanned;

const MAX_BLOCKS: usize = 200;
const MAX_EMPTY_BLOCKS: usize = 4_000;
/// Above what makes the transaction valid.
const USUAL_GAS: u64 = 1_000_000;

/// Gives the gap before each block.
pub(super) fn declare(
    file: &File,
    names: &mut Names,
    case: &mut Case,
) -> Result<Vec<u16>, Mistake> {
    let (source, mut gaps) = (names.source, Vec::new());
    for (nth, written) in file.blocks.iter().enumerate() {
        let block = written.get_ref();
        gaps.push(block.gap.as_ref().map_or(0, |gap| *gap.get_ref()));
        if file.layer == Layer::Consensus {
            return source.mistake(
                written,
                "the consensus layer makes its blocks by the clock; use a `slots` step",
            );
        }
        if nth == MAX_BLOCKS
            || gaps.iter().copied().map(usize::from).sum::<usize>() > MAX_EMPTY_BLOCKS
        {
            return source.mistake(written, format!("a scenario has at most {MAX_BLOCKS} blocks, and {MAX_EMPTY_BLOCKS} in its gaps; shorten it"));
        }
        if let (Some(forge), false) = (&block.forge, case.is_importable()) {
            return source.mistake(forge, "blocks are forged from Paris on; choose a later fork");
        }
        let known = FORGERIES.iter().filter(|forgery| forgery.since <= case.schedule.last());
        let known: Vec<_> = known.map(|forgery| forgery.name).collect();
        let forgery =
            block.forge.as_ref().map(|name| source.find(name, "forgery", &known)).transpose()?;
        let parent = block.parent.as_ref().map_or(Ok(nth), |parent| names.block(parent))?;
        case.blocks.push(Block {
            skip: (nth - parent) as u8,
            extends_invalid: true,
            forgery: forgery.map(|nth| Forge { name: known[nth].into(), variant: block.variant }),
            transactions: block
                .transactions
                .iter()
                .map(|tx| transaction(tx, names))
                .collect::<Result<_, _>>()?,
            ..Block::default()
        });
        let name = block.name.as_ref().map_or((nth + 1).to_string(), |name| name.get_ref().clone());
        if names.blocks.contains(&name) {
            return source.mistake(written, format!("there are two blocks {name:?}; rename one"));
        }
        names.blocks.push(name);
    }
    Ok(gaps)
}

fn transaction(
    written: &Spanned<file::Transaction>,
    names: &Names,
) -> Result<Transaction, Mistake> {
    let (source, tx) = (names.source, written.get_ref());
    let Target::Sender(sender) = names.target(&tx.from)?.0 else {
        return source.mistake(&tx.from, "dissent has no key for it; send from one of [accounts]");
    };
    let (to, data) = match (&tx.to, &tx.deploy, &tx.data) {
        (None, Some(code), None) => (None, names.code(code)?),
        (Some(to), None, None) => (Some(names.target(to)?.0), Bytes::new()),
        (Some(to), None, Some(data)) => match data.get_ref().parse() {
            Ok(bytes) => (Some(names.target(to)?.0), bytes),
            Err(error) => {
                return source
                    .mistake(data, format!("{error}; give bytes in hex, such as \"0x01ff\""));
            }
        },
        _ => {
            return source
                .mistake(written, "give a transaction either `to`, with any `data`, or `deploy`");
        }
    };
    Ok(Transaction {
        value: tx.value.as_ref().map_or(Ok(U256::ZERO), |value| names.number(value))?,
        ..Transaction::call(sender, to, Calldata::Bytes(data), tx.gas.unwrap_or(USUAL_GAS))
    })
}
