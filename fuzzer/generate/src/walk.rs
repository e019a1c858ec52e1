//! Visits the parts of a case, for mutators and for shrinking.

use dissent_chain::Case;
use dissent_chain::case::{
    AccountRef, Calldata, Code, Expr, Program, RangeKind, Statement, TxKind,
};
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

pub fn targets(case: &mut Case, visit: &mut dyn FnMut(&mut AccountRef)) {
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
    for range in &mut case.ranges {
        if let RangeKind::Slots { of: at, .. }
        | RangeKind::Accounts { code: Code::Delegation(at) } = &mut range.kind
        {
            visit(at);
        }
    }
    for block in &mut case.blocks {
        visit(&mut block.coinbase);
        block.withdrawals.iter_mut().for_each(|(to, _)| visit(to));
        for tx in &mut block.transactions {
            tx.to.iter_mut().for_each(&mut *visit);
            tx.access_list.iter_mut().for_each(|(target, _)| visit(target));
            if let TxKind::SetCode(list) = &mut tx.kind {
                list.iter_mut().filter_map(|it| it.delegate.as_mut()).for_each(&mut *visit);
            }
        }
    }
}

/// Visits every index into the case's programs.
pub(crate) fn program_references(case: &mut Case, visit: &mut dyn FnMut(&mut u8)) {
    targets(case, &mut |mut target| {
        while let AccountRef::Created { .. } | AccountRef::Created2 { .. } = target {
            if let AccountRef::Created2 { init, .. } = target {
                visit(init);
            }
            let (AccountRef::Created { by, .. } | AccountRef::Created2 { by, .. }) = target else {
                return;
            };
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
    for range in &mut case.ranges {
        if let RangeKind::Accounts { code: Code::Program(index) } = &mut range.kind {
            visit(index);
        }
    }
    for tx in case.transactions_mut() {
        if let Calldata::Program(index) = &mut tx.data {
            visit(index);
        }
    }
}

/// Picks one of the items that a walk will visit. Counting and changing take a walk each.
pub struct NthPicker {
    remaining: Option<usize>,
}

impl NthPicker {
    pub(crate) fn among(count: usize, rng: &mut Rng) -> Option<Self> {
        (count > 0).then(|| Self::nth(rng.usize(..count)))
    }

    pub fn nth(nth: usize) -> Self {
        Self { remaining: Some(nth) }
    }

    /// True for exactly one call.
    pub fn picks(&mut self) -> bool {
        let picks = self.remaining == Some(0);
        self.remaining = self.remaining.and_then(|remaining| remaining.checked_sub(1));
        picks
    }

    pub fn has_picked(&self) -> bool {
        self.remaining.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::opcode::{ADD, ISZERO, SSTORE};
    use dissent_chain::{Fork, ForkSchedule};

    #[test]
    fn each_expression_comes_with_the_opcode_that_takes_it() {
        let store = Statement::Op(SSTORE, vec![0.into(), Expr::Op(ADD, vec![Expr::Digest])]);
        let mut positions = Vec::new();
        expressions(&mut vec![Statement::If(1.into(), vec![store])], &mut |_, at| {
            positions.push(at)
        });
        assert_eq!(positions, [(ISZERO, 0), (SSTORE, 0), (SSTORE, 1), (ADD, 0)]);
    }

    #[test]
    fn program_references_are_found_inside_nested_targets() {
        let inner = AccountRef::Created2 { by: AccountRef::Coinbase.into(), salt: 0, init: 3 };
        let address = Expr::Address(AccountRef::Created { by: inner.into(), nth: 0 });
        let program =
            vec![Statement::Embed(0, 1), Statement::Op(ADD, vec![Expr::SizeOf(2), address])];
        let mut case =
            Case { programs: vec![program], ..Case::empty(ForkSchedule::fixed(Fork::Osaka)) };
        let mut found = Vec::new();
        program_references(&mut case, &mut |index| found.push(*index));
        assert_eq!(found, [3, 1, 2]);
    }

    #[test]
    fn a_picker_picks_exactly_once() {
        let mut rng = Rng::with_seed(0);
        assert!(NthPicker::among(0, &mut rng).is_none());
        for count in 1..20 {
            let mut picker = NthPicker::among(count, &mut rng).unwrap();
            assert_eq!((0..count).filter(|_| picker.picks()).count(), 1);
            assert!(picker.has_picked() && !picker.picks());
        }
    }
}
