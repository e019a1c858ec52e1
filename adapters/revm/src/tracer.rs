//! Records a transaction's steps.

use dissent_chain::{Step, Trace};
use revm::Inspector;
use revm::context::{ContextTr, JournalTr};
use revm::inspector::JournalExt;
use revm::interpreter::interpreter_types::{Jumps, ReturnData};
use revm::interpreter::{CreateInputs, CreateOutcome, Interpreter};

#[derive(Debug, Default)]
pub struct Tracer {
    pub(crate) trace: Trace,
    detailed: bool,
}

impl Tracer {
    pub(crate) fn new(detailed: bool) -> Self {
        Self { trace: Trace::default(), detailed }
    }
}

impl<Context: ContextTr<Journal: JournalExt>> Inspector<Context> for Tracer {
    fn step(&mut self, interpreter: &mut Interpreter, context: &mut Context) {
        if self.trace.steps.len() == Trace::MAX_STEPS {
            return;
        }
        let mut step = Step {
            depth: context.journal().depth() as u32,
            pc: interpreter.bytecode.pc() as u64,
            opcode: interpreter.bytecode.opcode(),
            gas: interpreter.gas.remaining(),
            memory_size: interpreter.memory.len() as u64,
            stack: Vec::new(),
            checksums: Vec::new(),
        };
        if self.detailed {
            step.stack.extend(interpreter.stack.data().iter().rev().take(Step::STACK_ITEMS));
            step.checksums.extend(
                [&interpreter.memory.context_memory(), &interpreter.return_data.buffer()[..]]
                    .map(Step::checksum),
            );
        }
        self.trace.steps.push(step);
    }

    fn create(
        &mut self,
        context: &mut Context,
        inputs: &mut CreateInputs,
    ) -> Option<CreateOutcome> {
        // The creator is running, or sent the transaction, so it is already loaded.
        let creator = context.journal().evm_state().get(&inputs.caller())?;
        // `created_address` caches its answer for revm to use, so ask a copy.
        self.trace.creations.push(inputs.clone().created_address(creator.info.nonce));
        None
    }
}
