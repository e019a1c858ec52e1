//! Real execution payloads, sealed on the terms that a beacon block sets.

use alloy_consensus::{Header, Transaction as _, TxEnvelope};
use alloy_eips::Decodable2718;
use alloy_primitives::map::B256Map;
use alloy_primitives::{B256, Bytes, U256};
use anyhow::{Context, Result};
use dissent_chain::case::{AccountRef, Block, Calldata, SystemContract, Transaction, TxKind};
use dissent_chain::fixture::export::{PostState, blockchain_test};
use dissent_chain::{
    BLOCK_HASH_WINDOW, Blocks, Case, ForkSchedule, Genesis, ImportBlock, SealedCase,
};
use dissent_eth_node::{CasePacker, shared_genesis};
use dissent_eth_peer::{Executor, World};
use dissent_generate::{fit, generator};
use dissent_seal::{ChainSealer, ConsensusFields, Linker};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;

/// The fewest that any fork allows.
const BLOBS_PER_TRANSACTION: usize = 6;
const SYSTEM_CALL_GAS: u64 = 500_000;
/// In wei. It is 1 unless a queue is long.
const REQUEST_FEE: u64 = 1_000_000;
const GWEI: u64 = 1_000_000_000;

pub(crate) struct Payloads {
    genesis: Arc<Genesis>,
    packer: CasePacker,
    has_cases: bool,
    blocks: B256Map<Payload>,
    /// How many it has sealed, since this was last taken.
    pub(crate) transactions: u64,
}

#[derive(Clone)]
struct Payload {
    header: Header,
    /// The one after it.
    state: Arc<World>,
    /// The genesis has none.
    block: Option<ImportBlock>,
}

#[derive(Deserialize)]
pub(crate) struct PayloadRequest {
    parent: B256,
    terms: ConsensusFields,
    /// The seed of a generated case.
    case: Option<u32>,
    calls: Vec<SystemCall>,
    has_wrong_state_root: bool,
}

/// A transaction that makes a request.
#[derive(Deserialize)]
struct SystemCall {
    contract: SystemContract,
    data: Bytes,
    gwei: u64,
}

#[derive(Serialize)]
pub(crate) struct SealedPayload {
    #[serde(flatten)]
    header: Header,
    hash: B256,
    transactions: Vec<Bytes>,
    requests: Vec<Bytes>,
    blob_hashes: Vec<B256>,
}

impl Payloads {
    pub(crate) fn new(schedule: ForkSchedule, has_cases: bool) -> Self {
        let (packer, mut genesis) = (CasePacker::new(schedule.last()), shared_genesis(schedule));
        let state = Executor::at_genesis(&genesis).state;
        genesis.header.state_root = state.root();
        let first = (
            genesis.header.hash_slow(),
            Payload { header: genesis.header.clone(), state, block: None },
        );
        let (genesis, blocks) = (Arc::new(genesis), [first].into_iter().collect());
        Self { genesis, packer, has_cases, blocks, transactions: 0 }
    }

    pub(crate) fn genesis(&self) -> &Arc<Genesis> {
        &self.genesis
    }

    /// What a beacon chain has to know of this one. Its validators withdraw to the key that makes requests.
    pub(crate) fn describe(&self) -> Value {
        let Genesis { chain_id, deposit_contract, header, .. } = &*self.genesis;
        let config = json!({
            "DEPOSIT_CHAIN_ID": chain_id,
            "DEPOSIT_NETWORK_ID": chain_id,
            "DEPOSIT_CONTRACT_ADDRESS": deposit_contract,
        });
        let owner = self.packer.book.sender(0).address;
        json!({ "hash": header.hash_slow(), "config": config, "owner": owner })
    }

    pub(crate) fn seal(&mut self, mut request: PayloadRequest) -> Result<SealedPayload> {
        let parent =
            self.blocks.get(&request.parent).context("a payload's parent was never sealed");
        let Payload { header: parent, state, .. } = parent?.clone();
        let block = self.pack(&request, &parent, &state);
        let ancestors: Vec<_> = self
            .ancestry(request.parent)
            .take(BLOCK_HASH_WINDOW)
            .map(|it| it.header.hash_slow())
            .collect();
        let mut sealer =
            ChainSealer::on_top_of(self.genesis.clone(), parent, &ancestors, self.blocks.len());
        let no_case = Case::empty(self.genesis.schedule.clone());
        let linker = Linker::new(&no_case, &self.packer.book);
        let (terms, mut executor) = (Some(request.terms.clone()), Executor::new(&self.genesis));
        let sealed = sealer
            .seal_with_consensus(&block, 0, terms, &linker, executor.on(&state).0)
            .context("the sealer failed")?;
        let sealed = sealed.served().context("a payload was not signed")?;
        if !sealed.valid && request.case.take().is_some() {
            return self.seal(request);
        }
        let (mut header, transactions) = (sealed.raw.decode_header()?, sealed.raw.envelopes()?);
        header.state_root[0] ^= u8::from(request.has_wrong_state_root);
        let hash = header.hash_slow();
        let (state, block) =
            (executor.take_executed().state, Some(ImportBlock::new(&sealed.raw, None)));
        self.blocks.insert(hash, Payload { header: header.clone(), state, block });
        self.transactions += transactions.len() as u64;
        let decoded = transactions.iter().flat_map(|it| TxEnvelope::decode_2718_exact(it));
        let blob_hashes = decoded
            .flat_map(|it| it.blob_versioned_hashes().unwrap_or_default().to_vec())
            .collect();
        Ok(SealedPayload { header, hash, transactions, requests: sealed.requests, blob_hashes })
    }

    /// From the payload itself on.
    fn ancestry(&self, hash: B256) -> impl Iterator<Item = &Payload> {
        std::iter::successors(self.blocks.get(&hash), |it| self.blocks.get(&it.header.parent_hash))
    }

    /// A valid payload's chain as a blockchain test.
    pub(crate) fn fixture(&self, hash: B256) -> Option<String> {
        let mut blocks: Vec<_> = self.ancestry(hash).flat_map(|it| it.block.clone()).collect();
        blocks.reverse();
        let (valid, root) = (vec![true; blocks.len()], self.blocks.get(&hash)?.header.state_root);
        let case = SealedCase { genesis: self.genesis.clone(), blocks: Blocks::Import(blocks) };
        blockchain_test(
            "payloads",
            "A beacon chain's payloads",
            &case,
            &valid,
            PostState::Root(root),
        )
    }

    /// A transfer, the blobs, the requests and the case.
    fn pack(&mut self, request: &PayloadRequest, parent: &Header, state: &World) -> Block {
        let call = |to, data: &Bytes, value, gas| {
            let call = Transaction::call(0, Some(to), Calldata::Bytes(data.clone()), gas);
            Transaction { kind: TxKind::DynamicFee, value, tip: 1, ..call }
        };
        let transfer = call(AccountRef::Vacant(0), &Bytes::new(), U256::ONE, 0);
        let blobs = request.terms.blob_hashes.chunks(BLOBS_PER_TRANSACTION).map(|hashes| {
            Transaction { kind: TxKind::Blob { blobs: hashes.len() as u8 }, ..transfer.clone() }
        });
        let requests = request.calls.iter().map(|SystemCall { contract, data, gwei }| {
            let wei = U256::from(*gwei) * U256::from(GWEI);
            call(
                AccountRef::System(*contract),
                data,
                wei.max(U256::from(REQUEST_FEE)),
                SYSTEM_CALL_GAS,
            )
        });
        let mut block = self.packer.open(state);
        block.transactions.extend([transfer.clone()].into_iter().chain(blobs).chain(requests));
        let timestamp = request.terms.timestamp;
        if let Some(seed) = request.case.filter(|_| self.has_cases) {
            let fork = self.genesis.schedule.at(parent.number + 1, timestamp);
            let mut case = generator::case_for_nodes(fork, &mut Rng::with_seed(seed.into()));
            fit::fit_to_shared_genesis(&mut case);
            // Their blobs are made up, and no node could be given them.
            for tx in case.transactions_mut().filter(|tx| matches!(tx.kind, TxKind::Blob { .. })) {
                tx.kind = TxKind::DynamicFee;
            }
            // On each branch it is deployed anew.
            self.packer.add_case(&mut block, self.blocks.len() as u32, &case);
        }
        Block { delay: timestamp.saturating_sub(parent.timestamp), ..self.packer.close(block) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloy_eips::eip4844::kzg_to_versioned_hash;
    use dissent_chain::Fork;

    #[test]
    fn a_payload_holds_the_blobs_the_requests_and_the_case_that_it_is_asked_for() {
        let blob_hashes =
            Vec::from_iter([7, 8].repeat(4).iter().map(|&it| kzg_to_versioned_hash(&[it; 48])));
        let [plain, with_case] = [false, true].map(|has_cases| {
            let mut payloads = Payloads::new(ForkSchedule::fixed(Fork::Osaka), has_cases);
            let terms = json!({
                "timestamp": 1 << 30, "prev_randao": B256::ZERO, "withdrawals": [],
                "beacon_root": B256::ZERO, "blob_hashes": blob_hashes,
            });
            let request = json!({
                "parent": payloads.describe()["hash"], "terms": terms, "case": 1, "has_wrong_state_root": false,
                "calls": [{ "contract": "withdrawals", "data": Bytes::from([1; 56]), "gwei": 0 }],
            });
            payloads.seal(serde_json::from_value(request).unwrap()).unwrap()
        });
        assert_eq!(plain.blob_hashes, blob_hashes);
        assert!(plain.requests[0].ends_with(&[1; 56]), "{:?}", plain.requests);
        assert!(with_case.transactions.len() > plain.transactions.len());
    }
}
