//! A theme makes a case that dwells on one part of the state transition, which a case of everything
//! at once would seldom get far into. To add one, write a method and list it in [`THEMES`].

mod amounts;
mod blocks;
mod conflicts;
mod delegations;
mod exact_gas;
mod instructions;
mod journal;
mod limits;
pub mod mined_keys;
mod mixed;
mod system;
mod tries;

pub(crate) use amounts::is_recursion;

use super::Generator;
use dissent_chain::{Case, Fork};

pub struct Theme {
    pub name: &'static str,
    /// How often it is picked. Those whose cases take long have little.
    pub(super) weight: u32,
    pub(super) since: Fork,
    pub(super) build: fn(&mut Generator, &mut Case),
}

macro_rules! themes {
    ($($weight:literal $name:ident $since:ident,)*) => {
        &[$(Theme { name: stringify!($name), weight: $weight, since: Fork::$since, build: |generator, case| generator.$name(case) },)*]
    };
}

pub static THEMES: &[Theme] = themes![
    3000 mixed Istanbul,
    600 sweep Istanbul,
    800 single_instructions Istanbul,
    150 jumps Istanbul,
    1100 journal Istanbul,
    600 delegations Prague,
    450 precompile_calls Istanbul,
    500 mined_slots Istanbul,
    150 mined_accounts Istanbul,
    100 many_slots Istanbul,
    60 many_accounts Istanbul,
    60 many_transactions Istanbul,
    100 long_lists Istanbul,
    100 long_loops Istanbul,
    100 large_data Istanbul,
    15 deep_calls Istanbul,
    10 long_history Istanbul,
    500 fee_limits Istanbul,
    100 size_limits Istanbul,
    200 system_contracts Cancun,
    120 deposit_logs Prague,
    80 request_queues Prague,
    80 forged_blocks Paris,
    120 moving_prices London,
    1 largest_block Osaka,
];
