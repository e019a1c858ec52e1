//! Canaries of the evm lane: revm with one price changed, and revm or ethrex with one answer spoilt.

use alloy_eips::eip7928::AccountChanges;
use alloy_evm::precompiles::{DynPrecompile, Precompile, PrecompileInput};
use alloy_primitives::{Address, B256, Bytes, U256};
use dissent_adapter::{ClientLibrary, Verdict};
use dissent_adapter_revm::{Evm, Revm, VERSION};
use dissent_chain::{
    Account, Alloc, BlockAccessList, BlockEnv, Depth, Genesis, Roots, SealedTx, Trace, TxOutcome,
};
use dissent_clients::Builtin;
use revm::bytecode::opcode::{ADD, CALL, MULMOD, RETURNDATASIZE, SELFDESTRUCT};
use revm::context_interface::cfg::gas_params::GasId;
use revm::interpreter::instructions::{arithmetic, system};
use revm::interpreter::interpreter::EthInterpreter;
use revm::interpreter::interpreter_types::ReturnData;
use revm::interpreter::{Host, Instruction, InstructionContext, InstructionExecResult};
use revm::precompile::{PrecompileOutput, PrecompileResult};
use std::sync::Arc;

/// revm, after `$change` to its EVM.
macro_rules! revm_with {
    ($name:literal, |$evm:ident| $change:expr) => {{
        fn configure(evm: Evm) -> Evm {
            let mut $evm = evm.into_inner();
            $change;
            Evm::new($evm, false)
        }
        Builtin { name: $name, version: VERSION, make: || Box::new(Revm::configured(configure)) }
    }};
}

/// revm, with each of these entries of its gas schedule one higher.
macro_rules! dearer {
    ($name:literal, $($entry:ident),+) => {
        revm_with!($name, |evm| {
            let prices = &mut evm.ctx.cfg.gas_params;
            $(prices.override_gas([(GasId::$entry(), prices.get(GasId::$entry()) + 1)]);)+
        })
    };
}

macro_rules! flawed {
    ($name:literal, $client:path, $flaw:expr) => {
        Builtin {
            name: $name,
            version: VERSION,
            make: || {
                Box::new(Flawed { client: $client(), flaw: $flaw, loads: 0, has_rejected: false })
            },
        }
    };
}

pub(crate) fn canaries() -> Vec<Builtin> {
    use Flaw::*;
    use dissent_adapter_ethrex::client as ethrex;
    use dissent_adapter_revm::client as revm;
    vec![
        revm_with!("sound", |evm| evm.ctx.cfg.gas_params.override_gas([])),
        dearer!("dear-value", transfer_value_cost),
        dearer!("dear-cold-account", cold_account_additional_cost),
        dearer!("dear-cold-slot", cold_storage_additional_cost, cold_storage_cost),
        dearer!("dear-memory", memory_linear_cost),
        dearer!("dear-topic", logtopic),
        dearer!("dear-code", code_deposit_cost),
        dearer!("dear-access-list", tx_access_list_address_cost),
        dearer!("dear-authorization", tx_eip7702_regular_gas),
        dearer!("dear-floor", tx_floor_cost_per_token),
        dearer!("set-code-refund", tx_eip7702_regular_refund),
        dearer!("sstore-refund", sstore_clearing_slot_refund),
        dearer!("refund-cap", max_refund_quotient),
        revm_with!("dear-selfdestruct", |evm| evm.instruction.gas_table_mut()
            [usize::from(SELFDESTRUCT)] += 1),
        revm_with!("dear-sha256", |evm| evm
            .precompiles
            .map_precompile(&Address::with_last_byte(2), dearer)),
        revm_with!("wrong-sha256", |evm| evm
            .precompiles
            .map_precompile(&Address::with_last_byte(2), reversed)),
        revm_with!("three-faults", |evm| {
            evm.instruction.gas_table_mut()[usize::from(CALL)] += 1;
            evm.instruction.instruction_table_mut()[usize::from(MULMOD)] =
                Instruction::new(arithmetic::addmod);
            evm.precompiles.map_precompile(&Address::with_last_byte(4), dearer);
        }),
        revm_with!("subtracts", |evm| {
            evm.instruction.instruction_table_mut()[usize::from(ADD)] =
                Instruction::new(arithmetic::sub)
        }),
        revm_with!("forgets-returned", |evm| {
            evm.instruction.instruction_table_mut()[usize::from(RETURNDATASIZE)] =
                Instruction::new(forgetful_size)
        }),
        flawed!(
            "always-fails",
            revm,
            Receipt(|receipt| {
                if let TxOutcome::Included { success, .. } = receipt {
                    *success = false;
                }
            })
        ),
        flawed!(
            "rejects-transactions",
            revm,
            Receipt(|receipt| *receipt = TxOutcome::Rejected("no".into()))
        ),
        flawed!("rejects-blocks", revm, Rejects),
        flawed!("wrong-logs", revm, Results(|roots| roots.logs_hash = B256::ZERO)),
        flawed!("wrong-requests", revm, Results(|roots| roots.requests.push([0, 1].into()))),
        flawed!("wrong-gas", revm, Results(|roots| roots.gas_used += 1)),
        flawed!("wrong-bloom", revm, Results(|roots| roots.bloom.0[0] ^= 1)),
        flawed!("wrong-receipts", revm, Results(|roots| roots.receipts_root = B256::ZERO)),
        flawed!(
            "wrong-access-list",
            revm,
            Results(|roots| roots.access_list = Some(BlockAccessList::new([0xc0].into())))
        ),
        flawed!(
            "forgets-reads",
            revm,
            Results(|roots| {
                edit_access_list(roots, |list| {
                    list.iter_mut().for_each(|it| it.storage_reads.clear())
                })
            })
        ),
        flawed!(
            "lists-no-idle-account",
            revm,
            Results(|roots| {
                edit_access_list(roots, |list| {
                    list.retain(|it| *it != AccountChanges::new(it.address))
                })
            })
        ),
        flawed!(
            "lists-no-opening-nonce",
            revm,
            Results(|roots| {
                edit_access_list(roots, |list| {
                    for account in list {
                        account.nonce_changes.retain(|it| it.block_access_index.0 > 0)
                    }
                })
            })
        ),
        flawed!("wrong-root", revm, Results(|roots| roots.state_root = B256::ZERO)),
        flawed!(
            "overpays",
            revm,
            Env(|env| env.withdrawals.iter_mut().for_each(|paid| paid.amount += 1))
        ),
        flawed!("never-pays", revm, Env(|env| env.withdrawals.clear())),
        flawed!("wrong-code", revm, Contract(|account| account.code = [0].into())),
        flawed!("wrong-nonce", revm, Contract(|account| account.nonce += 1)),
        flawed!(
            "wrong-storage",
            revm,
            Contract(|account| _ = account.storage.insert(U256::MAX, U256::ONE))
        ),
        flawed!("slips-once", revm, SlipsOnce),
        flawed!("imports-anything", ethrex, Accepts),
        flawed!("imports-nothing", ethrex, RejectsImports),
        flawed!("imports-wrongly", ethrex, Stored(|roots| roots.gas_used += 1)),
        flawed!("imports-until-a-rejection", ethrex, RejectionLasts),
    ]
}

fn forgetful_size<H: Host>(
    context: InstructionContext<H, EthInterpreter>,
) -> InstructionExecResult {
    let InstructionContext { interpreter, host } = context;
    system::returndatasize(InstructionContext { interpreter: &mut *interpreter, host })?;
    interpreter.return_data.clear();
    Ok(())
}

fn wrapped(
    precompile: DynPrecompile,
    call: fn(&DynPrecompile, PrecompileInput) -> PrecompileResult,
) -> DynPrecompile {
    DynPrecompile::new(precompile.precompile_id().clone(), move |input| call(&precompile, input))
}

fn dearer(precompile: DynPrecompile) -> DynPrecompile {
    wrapped(precompile, |precompile, input| {
        let output =
            precompile.call(PrecompileInput { gas: input.gas.saturating_sub(1), ..input })?;
        Ok(PrecompileOutput {
            gas_used: output.gas_used + u64::from(output.is_success()),
            ..output
        })
    })
}

fn reversed(precompile: DynPrecompile) -> DynPrecompile {
    wrapped(precompile, |precompile, input| {
        let output = precompile.call(input)?;
        Ok(PrecompileOutput { bytes: output.bytes.iter().rev().collect(), ..output })
    })
}

#[derive(Clone, Copy)]
enum Flaw {
    /// In each account of the pre-state that has code.
    Contract(fn(&mut Account)),
    Env(fn(&mut BlockEnv)),
    Receipt(fn(&mut TxOutcome)),
    Results(fn(&mut Roots)),
    Rejects,
    /// On one case, long after its start.
    SlipsOnce,
    Accepts,
    RejectsImports,
    Stored(fn(&mut Roots)),
    RejectionLasts,
}

struct Flawed {
    client: Box<dyn ClientLibrary>,
    flaw: Flaw,
    loads: u32,
    has_rejected: bool,
}

impl ClientLibrary for Flawed {
    fn load(&mut self, genesis: &Arc<Genesis>, depth: Depth) -> Result<B256, String> {
        (self.loads, self.has_rejected) = (self.loads + 1, false);
        let mut genesis = genesis.clone();
        if let Flaw::Contract(spoil) = self.flaw {
            let accounts = Arc::make_mut(&mut genesis).alloc.values_mut();
            accounts.filter(|account| !account.code.is_empty()).for_each(spoil);
        }
        self.client.load(&genesis, depth)
    }

    fn open(&mut self, env: &Arc<BlockEnv>) -> Result<(), String> {
        let mut env = env.clone();
        if let Flaw::Env(spoil) = self.flaw {
            spoil(Arc::make_mut(&mut env));
        }
        self.client.open(&env)
    }

    fn nonce(&mut self, address: Address) -> Result<u64, String> {
        self.client.nonce(address)
    }

    fn balance(&mut self, address: Address) -> Result<Option<U256>, String> {
        self.client.balance(address)
    }

    fn trace(&mut self, tx: &SealedTx, detailed: bool) -> Result<Trace, String> {
        self.client.trace(tx, detailed)
    }

    fn transact(&mut self, tx: &SealedTx) -> Result<TxOutcome, String> {
        let mut receipt = self.client.transact(tx)?;
        if let Flaw::Receipt(spoil) = self.flaw {
            spoil(&mut receipt);
        }
        Ok(receipt)
    }

    fn close(&mut self) -> Result<Verdict, String> {
        let mut verdict = self.client.close()?;
        match (self.flaw, &mut verdict) {
            (Flaw::Results(spoil), Ok(roots)) => spoil(roots),
            (Flaw::SlipsOnce, Ok(roots)) if self.loads == 50 => roots.gas_used += 1,
            (Flaw::Rejects, _) => verdict = Err("no".into()),
            _ => {}
        }
        Ok(verdict)
    }

    fn dump(&mut self, state: usize) -> Result<Alloc, String> {
        self.client.dump(state)
    }

    fn import(&mut self, raw: &Bytes) -> Result<Verdict, String> {
        let mut verdict = self.client.import(raw)?;
        self.has_rejected |= verdict.is_err();
        match (self.flaw, &mut verdict) {
            (Flaw::Accepts, Err(_)) => verdict = Ok(Roots::default()),
            (Flaw::RejectsImports, _) => verdict = Err("no".into()),
            (Flaw::Stored(spoil), Ok(roots)) => spoil(roots),
            (Flaw::RejectionLasts, Ok(_)) if self.has_rejected => verdict = Err("no".into()),
            _ => {}
        }
        Ok(verdict)
    }
}

fn edit_access_list(roots: &mut Roots, edit: fn(&mut Vec<AccountChanges>)) {
    if let Some(mut accounts) = roots.access_list.as_ref().and_then(|it| it.accounts()) {
        edit(&mut accounts);
        roots.access_list = Some(BlockAccessList::new(alloy_rlp::encode(accounts).into()));
    }
}
