//! The evm lane's mutators. To add one, write a function and list it in [`MUTATORS`].
//!
//! Each takes a case, another case from the corpus and a source of randomness, and gives nothing
//! where it does not apply. None has to keep a case valid or small: the sealer and `fit` do that.

mod blocks;
mod code;
#[cfg(test)]
mod tests;
mod transactions;

use dissent_chain::Case;
use dissent_util::Mutator;

macro_rules! mutators {
    ($($weight:literal $module:ident::$name:ident,)*) => {
        &[$(Mutator { name: stringify!($name), weight: $weight, apply: $module::$name },)*]
    };
}

pub static MUTATORS: &[Mutator<Case>] = mutators![
    24 code::insert_snippet,
    14 code::remove_statement,
    6 code::move_statement,
    6 code::repeat_statement,
    8 code::splice_statements,
    20 code::replace_operand,
    14 code::nudge_constant,
    8 code::swap_opcode,
    10 code::edit_written_bytes,
    4 code::guard_statement,
    3 code::loop_statement,
    8 code::read_state_back,
    5 code::new_precompile_input,
    5 code::replace_exit,
    3 code::rewrite_program,
    4 code::add_contract,
    8 transactions::insert_transaction,
    12 transactions::remove_transaction,
    8 transactions::retry_transaction,
    5 transactions::move_transaction,
    3 transactions::splice_transaction,
    10 transactions::edit_transaction,
    10 transactions::tighten_gas,
    3 transactions::aim_at_limit,
    3 transactions::add_defect,
    8 transactions::remove_defect,
    10 blocks::retarget,
    3 blocks::split_block,
    6 blocks::merge_blocks,
    4 blocks::edit_block,
    1 blocks::toggle_forgery,
    4 blocks::add_account,
    5 blocks::edit_account,
    3 blocks::remove_account,
    2 blocks::change_fees,
    1 blocks::change_rules,
    6 blocks::change_amount,
];
