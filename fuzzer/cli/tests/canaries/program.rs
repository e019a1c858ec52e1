//! dissent, with canaries: the real revm, each with one instruction's rule changed.

mod evm;

use dissent_adapter::ClientLibrary;
use dissent_adapter_revm::{Evm, Revm, VERSION};
use dissent_clients::Builtin;
use revm::bytecode::opcode::{MULMOD, SAR, SIGNEXTEND, TLOAD, TSTORE};
use revm::context::{ContextTr, Transaction};
use revm::interpreter::instructions::{arithmetic, bitwise, host};
use revm::interpreter::interpreter::EthInterpreter;
use revm::interpreter::{Host, Instruction, InstructionContext, InstructionExecResult};
use revm::primitives::{Address, U256};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::ExitCode;

type Context<'a, H> = InstructionContext<'a, H, EthInterpreter>;

macro_rules! canary {
    ($name:literal, $($opcode:ident => $rule:ident),*) => {{
        fn configure(evm: Evm) -> Evm {
            LEFTOVERS.take();
            let mut inner = evm.into_inner();
            $(inner.instruction.instruction_table_mut()[usize::from($opcode)] = Instruction::new($rule);)*
            Evm::new(inner, false)
        }
        fn make() -> Box<dyn ClientLibrary> {
            Box::new(Revm::configured(configure))
        }
        Builtin { name: $name, version: VERSION, make }
    }};
}

fn main() -> ExitCode {
    let canaries = [
        // No flaw at all: a partner for revm with which no campaign has a finding.
        Builtin { name: "copy", version: VERSION, make: dissent_adapter_revm::client },
        canary!("leaks", TSTORE => remembered_tstore, TLOAD => leaky_tload),
        canary!("panics", MULMOD => panicking_mulmod),
        canary!("hangs", SIGNEXTEND => endless_signextend),
        canary!("swells", SAR => swelling_sar),
    ];
    dissent::main(&[dissent::BUILTINS, &canaries, &evm::canaries()].concat())
}

/// A sender and its nonce.
type TxId = (Address, u64);

thread_local! {
    /// What the block's transactions put in transient storage, and which one did.
    static LEFTOVERS: RefCell<BTreeMap<(Address, U256), (U256, TxId)>> = RefCell::default();
}

fn operand<H>(context: &Context<H>, nth: usize) -> U256 {
    context.interpreter.stack.peek(nth).unwrap_or(U256::ONE)
}

fn slot_and_tx<H: ContextTr>(context: &Context<H>) -> ((Address, U256), TxId) {
    let tx = context.host.tx();
    ((context.interpreter.input.target_address, operand(context, 0)), (tx.caller(), tx.nonce()))
}

fn remembered_tstore<H: ContextTr>(context: Context<H>) -> InstructionExecResult {
    let ((slot, tx), value) = (slot_and_tx(&context), operand(&context, 1));
    host::tstore(context)?;
    LEFTOVERS.with_borrow_mut(|leftovers| leftovers.insert(slot, (value, tx)));
    Ok(())
}

/// Sees what an earlier transaction stored, so no single transaction can show it.
fn leaky_tload<H: ContextTr>(context: Context<H>) -> InstructionExecResult {
    let (slot, tx) = slot_and_tx(&context);
    if let Some((value, writer)) = LEFTOVERS.with_borrow(|leftovers| leftovers.get(&slot).copied())
        && writer != tx
    {
        context.host.tstore(slot.0, slot.1, value);
    }
    host::tload(context)
}

fn panicking_mulmod<H: Host>(context: Context<H>) -> InstructionExecResult {
    assert!(!operand(&context, 2).is_zero(), "the modulus is zero");
    arithmetic::mulmod(context)
}

fn endless_signextend<H: Host>(context: Context<H>) -> InstructionExecResult {
    while operand(&context, 0) == U256::from(257) {
        std::thread::park();
    }
    arithmetic::signextend(context)
}

fn swelling_sar<H: Host>(context: Context<H>) -> InstructionExecResult {
    while operand(&context, 0) == U256::from(257) {
        std::mem::forget(std::hint::black_box(Vec::<u8>::with_capacity(1 << 28)));
    }
    bitwise::sar(context)
}
