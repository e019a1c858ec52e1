//! Visits the parts of a case, for mutators and for shrinking.

use dissent_chain::Case;
use dissent_chain::case::{Calldata, Code, Expr, Program, Statement, Target, TxKind};
use fastrand::Rng;

/// Visits a program, and then each body nested in it.
pub(crate) fn bodies(program: &mut Program, visit: &mut dyn FnMut(&mut Program)) {
    visit(program);
    for statement in program {
        if let Statement::If(_, body) | Statement::Repeat(_, body) = statement {
            bodies(body, visit);
        }
    }
}

pub(crate) fn statements(program: &mut Program, visit: &mut dyn FnMut(&mut Statement)) {
    bodies(program, &mut |body| body.iter_mut().for_each(&mut *visit));
}

/// The opcode that takes an expression, and its place among the operands.
pub(crate) type Position = (u8, usize);

pub(crate) fn expressions(program: &mut Program, visit: &mut dyn FnMut(&mut Expr, Position)) {
    fn operands(opcode: u8, exprs: &mut [Expr], visit: &mut dyn FnMut(&mut Expr, Position)) {
        for (nth, expr) in exprs.iter_mut().enumerate() {
            visit(expr, (opcode, nth));
            if let Expr::Op(inner, exprs) = expr {
                operands(*inner, exprs, visit);
            }
        }
    }
    statements(program, &mut |statement| match statement {
        Statement::Op(opcode, exprs) => operands(*opcode, exprs, visit),
        Statement::If(condition, _) => {
            operands(dissent_chain::opcode::ISZERO, std::slice::from_mut(condition), visit)
        }
        _ => {}
    });
}

pub(crate) fn targets(case: &mut Case, visit: &mut dyn FnMut(&mut Target)) {
    for program in &mut case.programs {
        expressions(program, &mut |expr, _| {
            if let Expr::Address(target) = expr {
                visit(target);
            }
        });
    }
    for account in &mut case.accounts {
        visit(&mut account.at);
        if let Code::Delegation(delegate) = &mut account.code {
            visit(delegate);
        }
    }
    for block in &mut case.blocks {
        visit(&mut block.coinbase);
        block.withdrawals.iter_mut().for_each(|(to, _)| visit(to));
        for tx in &mut block.transactions {
            tx.to
                .iter_mut()
                .chain(tx.access_list.iter_mut().map(|(target, _)| target))
                .for_each(&mut *visit);
            if let TxKind::SetCode(list) = &mut tx.kind {
                list.iter_mut()
                    .filter_map(|authorization| authorization.delegate.as_mut())
                    .for_each(&mut *visit);
            }
        }
    }
}

/// Visits every index into the case's programs.
pub(crate) fn program_references(case: &mut Case, visit: &mut dyn FnMut(&mut u8)) {
    targets(case, &mut |mut target| {
        while let Target::Created { .. } | Target::Created2 { .. } = target {
            if let Target::Created2 { init, .. } = target {
                visit(init);
            }
            let (Target::Created { by, .. } | Target::Created2 { by, .. }) = target else { return };
            target = by;
        }
    });
    for program in &mut case.programs {
        statements(program, &mut |statement| {
            if let Statement::Embed(_, index) = statement {
                visit(index);
            }
        });
        expressions(program, &mut |expr, _| {
            if let Expr::SizeOf(index) = expr {
                visit(index);
            }
        });
    }
    for account in &mut case.accounts {
        if let Code::Program(index) = &mut account.code {
            visit(index);
        }
    }
    for tx in case.blocks.iter_mut().flat_map(|block| &mut block.transactions) {
        if let Calldata::Program(index) = &mut tx.data {
            visit(index);
        }
    }
}

/// Picks one of the items that a walk will visit. Counting and changing take a walk each.
pub(crate) struct Lottery {
    remaining: Option<usize>,
}

impl Lottery {
    pub(crate) fn among(count: usize, rng: &mut Rng) -> Option<Self> {
        (count > 0).then(|| Self::nth(rng.usize(..count)))
    }

    pub(crate) fn nth(winner: usize) -> Self {
        Self { remaining: Some(winner) }
    }

    /// True for exactly one call.
    pub(crate) fn wins(&mut self) -> bool {
        let wins = self.remaining == Some(0);
        self.remaining = self.remaining.and_then(|remaining| remaining.checked_sub(1));
        wins
    }

    pub(crate) fn is_drawn(&self) -> bool {
        self.remaining.is_none()
    }
}
