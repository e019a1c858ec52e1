//! Recovers intent from a sealed case, so that a standard fixture can seed a campaign.

use alloy_consensus::{Header, Transaction as _, TxEnvelope, TxType};
use alloy_eips::eip4844::DATA_GAS_PER_BLOB;
use alloy_eips::eip7702::SignedAuthorization;
use alloy_eips::eip7702::constants::EIP7702_DELEGATION_DESIGNATOR as DELEGATION_PREFIX;
use alloy_primitives::{Address, Bytes, U256};
use dissent_chain::case::{
    Account, AccountRef, Authorization, Block, Calldata, Code, Gas, GenesisFees, Signing,
    Statement, SystemContract, Transaction, TxKind,
};
use dissent_chain::{Blocks, Case, ChainRules, ExecuteBlock, Genesis, SealedCase, SealedTx};
use dissent_seal::{AddressBook, SENDER_BALANCE, TxFields, least_gas, system};
use std::collections::BTreeMap;

/// Accounts keep their addresses, which code may name. Those that sign become dissent's own senders,
/// with their state, and code that names them is changed to match.
pub fn lift(sealed: &SealedCase) -> Case {
    let Blocks::Execute(blocks) = sealed.at_execute_depth().0.blocks else {
        unreachable!("it is at that depth")
    };
    let genesis = &*sealed.genesis;
    let lifter = Lifter { genesis, signers: signers(&blocks) };
    let (chain_id, deposit_contract) = (genesis.chain_id, genesis.deposit_contract);
    let mut case = Case {
        rules: ChainRules { chain_id, deposit_contract },
        fees: fees(genesis, &blocks),
        ..Case::empty(genesis.schedule.clone())
    };
    genesis.alloc.keys().for_each(|&address| lifter.add_account(&mut case, address));
    for (nth, block) in blocks.iter().enumerate() {
        let parent =
            block.env.parent.checked_sub(1).map_or(&genesis.header, |it| &blocks[it].env.header);
        case.blocks.push(Block {
            skip: (nth - block.env.parent).try_into().unwrap_or(u8::MAX),
            ..lifter.block(block, parent)
        });
    }
    case
}

/// Each sender and authority, with the index of the key that stands in for it.
fn signers(blocks: &[ExecuteBlock]) -> BTreeMap<Address, u8> {
    let mut signers = BTreeMap::new();
    for sealed in blocks.iter().flat_map(|block| &block.transactions) {
        let tx = sealed.decode();
        let list = tx.iter().flat_map(|tx| tx.authorization_list().unwrap_or_default());
        for address in
            [sealed.sender].into_iter().chain(list.flat_map(SignedAuthorization::recover_authority))
        {
            let next = signers.len() as u8;
            signers.entry(address).or_insert(next);
        }
    }
    signers
}

/// A state test has no genesis header, so its block's stands in.
fn fees(genesis: &Genesis, blocks: &[ExecuteBlock]) -> GenesisFees {
    let header = blocks
        .first()
        .filter(|block| block.env.bare)
        .map_or(&genesis.header, |block| &block.env.header);
    GenesisFees {
        gas_limit: header.gas_limit,
        base_fee: header.base_fee_per_gas.unwrap_or(GenesisFees::default().base_fee),
        excess_blob_gas: header.excess_blob_gas.unwrap_or(0),
        blobs: (header.blob_gas_used.unwrap_or(0) / DATA_GAS_PER_BLOB) as u8,
    }
}

struct Lifter<'a> {
    genesis: &'a Genesis,
    signers: BTreeMap<Address, u8>,
}

impl Lifter<'_> {
    fn reference(&self, address: Address) -> AccountRef {
        let contract = SystemContract::ALL.into_iter().find(|&it| system::address(it) == address);
        let sender = self.signers.get(&address).map(|&index| AccountRef::Sender(index));
        sender.or(contract.map(AccountRef::System)).unwrap_or(AccountRef::Literal(address))
    }

    /// With each signer's address replaced by its stand-in's.
    fn renamed(&self, bytes: &[u8]) -> Bytes {
        let mut bytes = bytes.to_vec();
        for start in 0..bytes.len().saturating_sub(19) {
            let window = &mut bytes[start..start + 20];
            if let Some(&index) = self.signers.get(&Address::from_slice(window)) {
                window.copy_from_slice(AddressBook::standard().sender(index).address.as_slice());
            }
        }
        bytes.into()
    }

    fn add_account(&self, case: &mut Case, address: Address) {
        let (account, at) = (&self.genesis.alloc[&address], self.reference(address));
        let usual = if let AccountRef::System(contract) = at {
            system::account(contract, case.schedule.last())
        } else {
            None
        };
        if usual.as_ref() == Some(account) {
            return;
        }
        let delegate =
            account.code.strip_prefix(&DELEGATION_PREFIX).and_then(|it| Address::try_from(it).ok());
        let code = match (delegate, u8::try_from(case.programs.len())) {
            (Some(delegate), _) => Code::Delegation(self.reference(delegate)),
            (None, Ok(index)) if account.code != usual.unwrap_or_default().code => {
                case.programs.push(vec![Statement::Raw(self.renamed(&account.code))]);
                Code::Program(index)
            }
            _ => Code::None,
        };
        // Mutations raise fees and gas, and a sender has to afford those too.
        let funds = if matches!(at, AccountRef::Sender(_)) && account.balance > U256::from(u32::MAX)
        {
            SENDER_BALANCE
        } else {
            U256::ZERO
        };
        let storage = account.storage.clone().into_iter().collect();
        case.accounts.push(Account {
            at,
            nonce: account.nonce,
            balance: account.balance.max(funds),
            code,
            storage,
        });
    }

    fn block(&self, ExecuteBlock { env, transactions }: &ExecuteBlock, parent: &Header) -> Block {
        Block {
            coinbase: self.reference(env.header.beneficiary),
            delay: env.header.timestamp.saturating_sub(parent.timestamp),
            transactions: transactions
                .iter()
                .filter_map(|tx| self.transaction(tx, &env.header))
                .collect(),
            withdrawals: env
                .withdrawals
                .iter()
                .map(|paid| (self.reference(paid.address), paid.amount))
                .collect(),
            ..Block::default()
        }
    }

    fn transaction(&self, sealed: &SealedTx, header: &Header) -> Option<Transaction> {
        let (tx, fork) =
            (sealed.decode()?, self.genesis.schedule.at(header.number, header.timestamp));
        let listed = tx.access_list().into_iter().flat_map(|list| list.flattened());
        let above_base =
            tx.max_fee_per_gas().saturating_sub(header.base_fee_per_gas.unwrap_or(0).into());
        let tip = u64::try_from(tx.priority_fee_or_price().min(above_base)).unwrap_or(u64::MAX);
        let (to, data) =
            (tx.to().map(|to| self.reference(to)), Calldata::Bytes(self.renamed(tx.input())));
        Some(Transaction {
            kind: self.kind(&tx),
            value: tx.value(),
            gas: Gas::Spare(tx.gas_limit().saturating_sub(least_gas(&TxFields::of(sealed)?, fork))),
            tip,
            headroom: above_base - u128::from(tip),
            access_list: listed.map(|(address, slots)| (self.reference(address), slots)).collect(),
            ..Transaction::call(self.signers[&sealed.sender], to, data, 0)
        })
    }

    fn kind(&self, tx: &TxEnvelope) -> TxKind {
        match tx.tx_type() {
            TxType::Legacy => TxKind::Legacy { protected: tx.chain_id().is_some() },
            TxType::Eip2930 => TxKind::AccessList,
            TxType::Eip1559 => TxKind::DynamicFee,
            TxType::Eip4844 => TxKind::Blob { blobs: tx.blob_count().unwrap_or(0) as u8 },
            TxType::Eip7702 => TxKind::SetCode(
                tx.authorization_list()
                    .unwrap_or_default()
                    .iter()
                    .map(|it| self.authorization(it))
                    .collect(),
            ),
        }
    }

    fn authorization(&self, signed: &SignedAuthorization) -> Authorization {
        let authority = signed.recover_authority().ok().map(|address| self.signers[&address]);
        let signing = match signed.chain_id {
            _ if authority.is_none() => Signing::ZeroSignature,
            _ if signed.nonce == u64::MAX => Signing::MaxNonce,
            U256::ZERO => Signing::AnyChain,
            id if id == U256::from(self.genesis.chain_id) => Signing::ThisChain,
            _ => Signing::OtherChain,
        };
        let delegate = Some(signed.address).filter(|it| !it.is_zero()).map(|it| self.reference(it));
        Authorization { authority: authority.unwrap_or(0), delegate, signing }
    }
}
