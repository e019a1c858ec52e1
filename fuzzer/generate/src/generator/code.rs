//! Programs, a snippet at a time.

use super::operands::{ARITHMETIC, ENVIRONMENT, Operand, read};
use super::swarm::Feature;
use super::{CodeRole, Generator};
use dissent_chain::Eip;
use dissent_chain::case::{AccountRef, Expr, Program, Statement, SystemContract};
use dissent_chain::opcode::*;
use dissent_util::RngExt;

/// Digests go to slots from here up, clear of those that programs use.
const FIRST_RECORD_SLOT: u8 = 0x10;
const MAX_NESTING: u8 = 2;
pub(super) const MEMORY: [u8; 10] =
    [MSTORE, MSTORE, MSTORE8, MLOAD, MCOPY, MCOPY, KECCAK256, CALLDATACOPY, CODECOPY, EXTCODECOPY];

/// Missing operands are zero.
pub(super) fn op<const N: usize>(opcode: u8, operands: [Expr; N]) -> Statement {
    Statement::Op(opcode, operands.into())
}

/// A call with no value. Its input and its one word of output are at the start of memory.
pub(super) fn call_of(opcode: u8, gas: Expr, callee: Expr, input_size: u64) -> Statement {
    let value = matches!(opcode, CALL | CALLCODE).then(|| 0.into());
    let regions = [0, input_size, 0, 32].map(Expr::from);
    Statement::Op(opcode, [gas, callee].into_iter().chain(value).chain(regions).collect())
}

/// BLAKE2F.
pub(super) const FAILS_ON_NO_INPUT: AccountRef = AccountRef::Precompile(0x09);

/// Uses up gas in no time, since a precompile that fails keeps all of it.
pub(super) fn burn(gas: impl Into<Expr>) -> Statement {
    op(STATICCALL, [gas.into(), Expr::Address(FAILS_ON_NO_INPUT)])
}

/// Ends the frame with RETURN or REVERT, and gives the caller the digest.
pub(super) fn hand_back(opcode: u8) -> Program {
    vec![op(MSTORE, [0.into(), Expr::Digest]), op(opcode, [0.into(), 32.into()])]
}

pub(super) fn log_digest() -> Statement {
    op(LOG0 + 1, [0.into(), 0.into(), Expr::Digest])
}

/// Input of n bytes runs the nth body.
pub(super) fn by_input_size(bodies: impl IntoIterator<Item = Program>) -> Program {
    let chosen_by = |size: u64| Expr::Op(EQ, vec![read(CALLDATASIZE), size.into()]);
    (1..).zip(bodies).map(|(size, body)| Statement::If(chosen_by(size), body)).collect()
}

impl Generator<'_> {
    /// It leaves room for a short program within the limit of a contract's size.
    pub(crate) fn most_padding(&self) -> usize {
        self.fork.max_code_size() - 576
    }

    pub(crate) fn program(&mut self, role: CodeRole) -> Program {
        if role == CodeRole::Runtime && self.rng.one_in(40) {
            return self.shortest_code();
        }
        let snippets =
            if role == CodeRole::Init { self.rng.usize(..3) } else { self.rng.usize(1..7) };
        let mut program = self.snippets(snippets, 0);
        program.extend(if role == CodeRole::Init && !self.rng.one_in(5) {
            self.deployment()
        } else {
            self.exit()
        });
        program
    }

    /// A few bytes, the last of which may be a push that lacks its data.
    pub(super) fn shortest_code(&mut self) -> Program {
        let first = [STOP, INVALID, JUMPDEST, self.rng.u8(PUSH1..=PUSH32)][self.rng.usize(..4)];
        vec![Statement::Fill(first, self.rng.of(&[1, 1, 1, 2, 3]))]
    }

    pub(crate) fn snippets(&mut self, count: usize, nesting: u8) -> Program {
        (0..count).flat_map(|_| self.snippet(nesting)).collect()
    }

    fn snippet(&mut self, nesting: u8) -> Program {
        let nests = nesting < MAX_NESTING;
        let statement = match self.swarm.statement(self.rng) {
            Feature::Call => return self.call_with(None, None),
            Feature::Precompile => {
                let number = self.precompile();
                let input = self.precompile_input(number);
                return self.call_with(Some(AccountRef::Precompile(number)), Some((input, None)));
            }
            Feature::SystemCall => {
                let contract = self.rng.of(&SystemContract::ALL);
                let (input, value) = self.input_for(contract);
                let input = Some((input, Some(Expr::Const(value))));
                return self.call_with(Some(AccountRef::System(contract)), input);
            }
            Feature::Create => return self.creation(),
            Feature::Environment => self.op_among(&ENVIRONMENT),
            Feature::Memory => self.op_among(&MEMORY),
            Feature::Transient if self.fork.has(Eip::TransientStorage) => {
                self.op_among(&[TLOAD, TSTORE])
            }
            Feature::Storage | Feature::Transient => self.op_among(&[SLOAD, SSTORE, SSTORE]),
            Feature::AccountQuery => {
                self.op_among(&[BALANCE, EXTCODESIZE, EXTCODEHASH, EXTCODECOPY, SELFBALANCE])
            }
            Feature::Log => self.op_between(LOG0, LOG4),
            Feature::Stack if self.fork.has(Eip::DeepStack) && self.rng.bool() => self.deep_stack(),
            Feature::Stack => self.op_between(PUSH1, SWAP16),
            Feature::Junk => self.junk(),
            Feature::EarlyExit => Statement::If(self.condition(), self.exit()),
            Feature::Branch if nests => {
                Statement::If(self.condition(), self.snippets(2, nesting + 1))
            }
            Feature::Loop if nests => Statement::Repeat(
                self.rng.of(&[2, 2, 2, 3, 3, 5, 17]),
                self.snippets(1, MAX_NESTING),
            ),
            _ => self.op_among(&ARITHMETIC),
        };
        vec![statement]
    }

    pub(crate) fn op(&mut self, opcode: u8) -> Statement {
        Statement::Op(opcode, self.operands(opcode))
    }

    pub(crate) fn op_among(&mut self, opcodes: &[u8]) -> Statement {
        let opcode = self.opcode_among(opcodes);
        self.op(opcode)
    }

    pub(super) fn op_between(&mut self, first: u8, last: u8) -> Statement {
        let opcode = self.rng.u8(first..=last);
        self.op(opcode)
    }

    /// Something that differs between one call of a contract and the next.
    pub(crate) fn condition(&mut self) -> Expr {
        let bit = |word, mask: u64| Expr::Op(AND, vec![word, mask.into()]);
        let condition = match self.rng.u8(..8) {
            0 | 1 => read(CALLVALUE),
            2 => read(CALLDATASIZE),
            3 => bit(Expr::Op(CALLDATALOAD, Vec::new()), self.rng.of(&[1, 2])),
            4 => Expr::Op(EQ, vec![read(CALLER), read(ORIGIN)]),
            5 => bit(self.rng.of(&[read(NUMBER), Expr::Digest]), 1),
            _ => {
                let opcode = self.opcode_among(&[SLOAD, SLOAD, TLOAD, EXTCODESIZE]);
                Expr::Op(opcode, self.operands(opcode))
            }
        };
        if self.rng.bool() { Expr::Op(ISZERO, vec![condition]) } else { condition }
    }

    /// A call, with what it is given and a look at what came back. `input` may fix the value too.
    fn call_with(
        &mut self,
        callee: Option<AccountRef>,
        input: Option<(Vec<u8>, Option<Expr>)>,
    ) -> Program {
        let opcode = self.rng.of(&[CALL, CALL, CALL, CALL, STATICCALL, DELEGATECALL, CALLCODE]);
        let mut operands = self.operands(opcode);
        let mut snippet = Vec::new();
        if let Some(callee) = callee {
            operands[1] = Expr::Address(callee);
        }
        // The last four operands are the regions for input and output.
        let regions = operands.len() - 4;
        if let Some((input, value)) = input {
            let offset = self.offset();
            (operands[regions], operands[regions + 1]) =
                (u64::from(offset).into(), (input.len() as u64).into());
            let value = (regions > 2).then(|| value.unwrap_or(self.rng.of(&[0, 0, 0, 1]).into()));
            operands.splice(2..regions, value);
            snippet.push(Statement::Write(offset, input.into()));
        } else if self.rng.bool() {
            snippet.push(self.op(MSTORE));
        }
        snippet.push(Statement::Op(opcode, operands));
        snippet.extend(self.read_return_data());
        snippet
    }

    /// Reads the return data, sometimes after other work that must leave it alone.
    fn read_return_data(&mut self) -> Program {
        let mut snippet = Vec::new();
        if self.rng.one_in(4) {
            snippet.push(self.op_among(&[
                MSTORE,
                MSTORE,
                MSTORE8,
                MCOPY,
                CALLDATACOPY,
                MLOAD,
                BALANCE,
            ]));
        }
        match self.rng.u8(..24) {
            0 => snippet.push(self.op(RETURNDATACOPY)),
            // To the end of the return data, give or take a byte.
            18 | 19 => {
                let (start, over) = (self.rng.of(&[0, 1, 1, 32]), self.rng.u64(..2));
                let end =
                    Expr::Op(self.rng.of(&[ADD, SUB]), vec![read(RETURNDATASIZE), over.into()]);
                snippet.push(op(
                    RETURNDATACOPY,
                    [0.into(), start.into(), Expr::Op(SUB, vec![end, start.into()])],
                ));
            }
            1..14 => {
                let whole = vec![self.operand(Operand::Offset), 0.into(), read(RETURNDATASIZE)];
                snippet.push(Statement::Op(RETURNDATACOPY, whole));
            }
            14..18 => snippet.push(self.op(RETURNDATASIZE)),
            _ => {}
        }
        snippet
    }

    fn creation(&mut self) -> Program {
        let (init, offset, opcode) =
            (self.init_program(), self.offset(), self.rng.of(&[CREATE, CREATE2]));
        let mut operands = self.operands(opcode);
        operands[1] = u64::from(offset).into();
        operands[2] = if self.rng.one_in(40) {
            self.around(2 * self.fork.max_code_size())
        } else {
            Expr::SizeOf(init)
        };
        // A creation leaves its address on the stack, for a call or EXTCODEHASH to use at once.
        let users = [None, None, Some((CALL, 1)), Some((CALL, 1)), Some((EXTCODEHASH, 0))];
        let create = match self.rng.of(&users) {
            Some((user, position)) => {
                let mut uses = self.operands(user);
                uses[position] = Expr::Op(opcode, operands);
                Statement::Op(user, uses)
            }
            None => Statement::Op(opcode, operands),
        };
        [Statement::Embed(offset, init), create]
            .into_iter()
            .chain(self.read_return_data())
            .collect()
    }

    pub(super) fn around(&mut self, limit: usize) -> Expr {
        (limit as u64 - 1 + self.rng.u64(..3)).into()
    }

    fn deployment(&mut self) -> Program {
        let runtime = self.programs.saturating_sub(self.rng.of(&[1, 1, 1, 2, 3]));
        let mut ending: Program = self.rng.bool().then(|| self.record()).into_iter().collect();
        ending.push(Statement::Embed(0, runtime));
        let size = match self.rng.u8(..24) {
            0 => self.around(self.fork.max_code_size()),
            1 => self.operand(Operand::Size),
            // EIP-3541 and EIP-7702 give this first byte a meaning.
            2 => {
                let prefix = [0xef, 0x01, 0x00][..self.rng.usize(1..=3)].to_vec();
                ending.push(Statement::Write(0, prefix.into()));
                self.rng.of(&[1, 23, 24]).into()
            }
            _ => Expr::SizeOf(runtime),
        };
        ending.push(Statement::Op(RETURN, vec![0.into(), size]));
        ending
    }

    /// Ends the frame, having shown the digest in storage or in what is returned.
    pub(crate) fn exit(&mut self) -> Program {
        let digest_to_memory = Statement::Op(MSTORE, vec![0.into(), Expr::Digest]);
        let with_size =
            |opcode, size| vec![digest_to_memory, Statement::Op(opcode, vec![0.into(), size])];
        let size = if self.rng.bool() { 32.into() } else { self.operand(Operand::Size) };
        if self.swarm.has(Feature::SelfDestruct) && self.rng.one_in(3) {
            let record = self.rng.bool().then(|| self.record());
            return record.into_iter().chain([self.op(SELFDESTRUCT)]).collect();
        }
        match self.rng.u8(..32) {
            0 => vec![self.op(INVALID)],
            1..4 => with_size(REVERT, size),
            // With no write, it works under STATICCALL too.
            4..8 => with_size(RETURN, size),
            8..18 => vec![self.record(), self.op(RETURN)],
            _ => vec![self.record(), self.op(STOP)],
        }
    }

    pub(crate) fn record(&mut self) -> Statement {
        Statement::Record(FIRST_RECORD_SLOT + self.rng.u8(..2))
    }

    /// Code that takes no care of the stack, or of where it jumps.
    fn junk(&mut self) -> Statement {
        let length = self.rng.usize(1..8);
        match self.rng.u8(..6) {
            0 => self.op_among(&[JUMP, JUMPI, JUMPDEST, POP]),
            1 => self.op_between(0, u8::MAX),
            2 => Statement::Fill(POP, length as u16),
            3 => Statement::Fill(PC, STACK_LIMIT - length as u16),
            _ => Statement::Raw(self.rng.bytes(length).into()),
        }
    }
}
