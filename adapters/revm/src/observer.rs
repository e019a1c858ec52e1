//! Reports what revm does to [`dissent_adapter::semantics`].

use alloy_primitives::{Address, U256};
use dissent_adapter::semantics::{AccountKind, End, FeatureRecorder, Resource, Use, report};
use dissent_chain::opcode::*;
use revm::Inspector;
use revm::context::{ContextTr, JournalTr};
use revm::inspector::JournalExt;
use revm::interpreter::interpreter_types::Jumps;
use revm::interpreter::{
    CallInputs, CallOutcome, CreateInputs, CreateOutcome, InstructionResult, Interpreter,
    InterpreterResult,
};

// About how many nanoseconds each takes a client, its share of the roots included.
const STEP: u64 = 10;
const FRAME: u64 = 1_500;
const STATE_ACCESS: u64 = 1_500;
const HASHED_BYTE: u64 = 3;
const PRECOMPILE_GAS: u64 = 25;
/// One that fails has used all its gas, but has done at most the work of this much.
const FAILED_PRECOMPILE_GAS: u64 = 10_000;

const NEARLY_FULL: usize = 1_023;

/// An instruction, with the kind of the account that it names.
type Instruction = (u8, Option<AccountKind>);

#[derive(Debug, Default)]
pub struct Observer {
    /// The instruction that is running. It is the one to blame if its frame halts.
    last: Instruction,
    /// The instruction that opened each frame.
    openers: Vec<Instruction>,
    /// What has not been reported yet, in nanoseconds.
    work: u64,
}

fn kind(context: &impl ContextTr<Journal: JournalExt>, address: Address) -> AccountKind {
    let journal = context.journal_ref();
    if journal.precompile_addresses().contains(&address) {
        return AccountKind::Precompile;
    }
    match journal.evm_state().get(&address) {
        None => AccountKind::Unloaded,
        Some(account) if account.is_selfdestructed() => AccountKind::Destroyed,
        Some(account) if account.is_created() => AccountKind::Created,
        Some(account) if account.info.code.as_ref().is_some_and(|code| code.is_eip7702()) => {
            AccountKind::Delegated
        }
        Some(account) if !account.info.is_empty_code_hash() => AccountKind::Contract,
        Some(account) if account.is_empty() => AccountKind::Empty,
        Some(_) => AccountKind::Funded,
    }
}

fn used(resource: Resource, how: Use) {
    report(|recorder| recorder.used(resource, how));
}

impl Observer {
    fn open_frame(&mut self, account: AccountKind) {
        let opcode = if self.openers.is_empty() { STOP } else { self.last.0 };
        self.openers.push((opcode, Some(account)));
        self.last = (STOP, None);
    }

    fn close_frame(&mut self, result: InstructionResult) {
        let end = match result {
            _ if result.is_ok() => End::Success,
            _ if result.is_revert() => End::Revert,
            InstructionResult::OutOfGas | InstructionResult::MemoryOOG => End::OutOfGas,
            _ => End::OtherHalt,
        };
        let (depth, (last, named)) = (self.openers.len(), self.last);
        let (opener, callee) = self.openers.pop().unwrap_or_default();
        report(|recorder| {
            recorder.add_work(FRAME + std::mem::take(&mut self.work));
            recorder.instruction(last, end, depth, named);
            recorder.mark((last, result as u8));
            recorder.instruction(opener, end, depth - 1, callee);
        });
    }

    fn precompile_ended(&mut self, inputs: &CallInputs, result: &InterpreterResult) {
        let gas = if result.is_ok() { result.gas.total_gas_spent() } else { FAILED_PRECOMPILE_GAS };
        self.work += PRECOMPILE_GAS * gas;
        let sizes = [inputs.input.len(), result.output.len()].map(usize::checked_ilog2);
        let is_zero = result.output.iter().all(|&byte| byte == 0);
        report(|recorder| {
            recorder.mark((inputs.bytecode_address, result.result as u8, sizes, is_zero))
        });
    }

    #[inline(never)]
    fn touch_state(
        &mut self,
        interpreter: &Interpreter,
        context: &impl ContextTr<Journal: JournalExt>,
    ) {
        let (opcode, own) = (self.last.0, interpreter.input.target_address);
        let operand = interpreter.stack.peek(0).unwrap_or(U256::ZERO);
        self.work += STATE_ACCESS;
        let how = match opcode {
            SSTORE | TSTORE if interpreter.stack.peek(1) == Ok(U256::ZERO) => Use::Destroy,
            SSTORE | TSTORE => Use::Write,
            _ => Use::Read,
        };
        match opcode {
            SLOAD | SSTORE => used(Resource::Slot(own, operand), how),
            TLOAD | TSTORE => used(Resource::Transient(own, operand), how),
            _ => {
                let named = Address::from_word(operand.into());
                let account =
                    Some(if named == own { AccountKind::Own } else { kind(context, named) });
                self.last.1 = account;
                report(|recorder| {
                    recorder.instruction(opcode, End::Success, self.openers.len(), account)
                });
                if opcode == SELFDESTRUCT {
                    used(Resource::Account(own), Use::Destroy);
                }
                used(Resource::Account(named), if opcode == SELFDESTRUCT { Use::Pay } else { how });
            }
        }
    }
}

impl<Context: ContextTr<Journal: JournalExt>> Inspector<Context> for Observer {
    #[inline]
    fn step(&mut self, interpreter: &mut Interpreter, context: &mut Context) {
        self.last = (interpreter.bytecode.opcode(), None);
        self.work += STEP;
        if interpreter.stack.len() >= NEARLY_FULL && self.last.0 != POP {
            report(|recorder| recorder.mark((self.last.0, interpreter.stack.len())));
        }
        if self.last.0 == KECCAK256 {
            self.work += HASHED_BYTE * interpreter.memory.len() as u64;
        }
        if let SLOAD | SSTORE | TLOAD | TSTORE | BALANCE | EXTCODESIZE | EXTCODECOPY | EXTCODEHASH
        | SELFDESTRUCT = self.last.0
        {
            self.touch_state(interpreter, context);
        }
    }

    fn call(&mut self, context: &mut Context, inputs: &mut CallInputs) -> Option<CallOutcome> {
        self.open_frame(kind(context, inputs.bytecode_address));
        let how = if inputs.transfers_value() { Use::Pay } else { Use::Call };
        used(Resource::Account(inputs.target_address), how);
        None
    }

    fn call_end(&mut self, _: &mut Context, inputs: &CallInputs, outcome: &mut CallOutcome) {
        if self.openers.last().is_some_and(|opener| opener.1 == Some(AccountKind::Precompile)) {
            self.precompile_ended(inputs, &outcome.result);
        }
        self.close_frame(outcome.result.result);
    }

    fn create(&mut self, _: &mut Context, _: &mut CreateInputs) -> Option<CreateOutcome> {
        if self.openers.is_empty() {
            report(FeatureRecorder::transaction_creates);
        }
        self.open_frame(AccountKind::Unloaded);
        None
    }

    fn create_end(&mut self, _: &mut Context, _: &CreateInputs, outcome: &mut CreateOutcome) {
        self.close_frame(outcome.result.result);
        outcome
            .address
            .into_iter()
            .for_each(|address| used(Resource::Account(address), Use::Create));
    }
}
