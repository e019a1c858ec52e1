//! A theme makes a case that dwells on one part of the state transition, which a case of everything
//! at once would seldom get far into. To add one, write a method and list it in [`THEMES`].

mod access_lists;
mod amounts;
mod blocks;
mod code;
mod conflicts;
mod delegations;
mod limits;
pub mod mined_keys;
mod mixed;
mod state_gas;
mod system;
mod tries;

pub(crate) use amounts::is_recursion;

use super::Generator;
use dissent_chain::{Case, Eip, Fork};

pub struct Theme {
    pub name: &'static str,
    /// How often it is picked. Those whose cases take long have little.
    pub(super) weight: u32,
    pub since: Fork,
    /// Those whose rules it is the main test of.
    pub eips: &'static [Eip],
    pub(super) build: fn(&mut Generator, &mut Case),
}

/// A theme's weight, its method, the EIP that it needs, and those that it tests.
macro_rules! themes {
    ($($weight:literal $name:ident $(from $needs:ident)? [$($eip:ident)*],)*) => {
        &[$(Theme {
            name: stringify!($name),
            weight: $weight,
            since: Eip::first_with(&[$(Eip::$needs)?]),
            eips: &[$(Eip::$eip),*],
            build: |generator, case| generator.$name(case),
        },)*]
    };
}

pub static THEMES: &[Theme] = themes![
    3000 mixed [ColdAccess AccessLists ReservedCodePrefix WarmCoinbase StateAccessPrices Factory],
    600 sweep [BaseFeeOpcode Push0 MemoryCopy BlobBaseFeeOpcode CountLeadingZeros SlotNumber],
    800 single_instructions [],
    150 jumps [],
    1100 journal [SmallerRefunds TransientStorage SelfDestructAtCreation TransferLogs SelfDestructWithoutBurn],
    150 short_lived_contracts [],
    600 delegations from SetCode [SetCode],
    450 precompile_calls [ModexpPrice BlsPrecompiles ModexpBounds DearerModexp P256Precompile],
    500 mined_slots [],
    150 mined_accounts [],
    100 many_slots [],
    60 many_accounts [],
    60 many_transactions [],
    100 long_lists [Withdrawals AccessListDataPrice],
    100 long_loops [],
    100 large_data [],
    15 deep_calls [],
    10 long_history [HistoryContract],
    500 fee_limits [Blobs CalldataFloor DataColumns GasCap HigherCalldataFloor],
    100 size_limits [InitCodeLimit LargerCode],
    200 system_contracts from BeaconRoots [BeaconRoots Requests],
    120 deposit_logs from DepositRequests [DepositRequests],
    80 request_queues from Requests [WithdrawalRequests ConsolidationRequests BuilderRequests],
    80 forged_blocks from Merge [Merge],
    120 moving_prices from FeeMarket [FeeMarket BlobReservePrice],
    1 largest_block from BlockSizeLimit [BlockSizeLimit],
    250 deep_stack_edges from DeepStack [DeepStack],
    900 reservoirs from StateGas [StateGas],
    600 opening_gas from IntrinsicGasByResource [IntrinsicGasByResource],
    250 block_gas from BlockGasWithoutRefunds [BlockGasWithoutRefunds],
    700 dependent_transactions from BlockAccessLists [BlockAccessLists],
    550 interrupted_accesses from BlockAccessLists [],
    30 access_list_sizes from BlockAccessLists [],
];

const fn is_tested(eip: Eip, themes: &[Theme]) -> bool {
    const fn is_among(eip: Eip, eips: &[Eip]) -> bool {
        matches!(eips, [first, rest @ ..] if *first as u16 == eip as u16 || is_among(eip, rest))
    }
    matches!(themes, [first, rest @ ..] if is_among(eip, first.eips) || is_tested(eip, rest))
}

const _: () = {
    let mut eips = Eip::ALL;
    while let [eip, rest @ ..] = eips {
        assert!(is_tested(*eip, THEMES), "each EIP of the fork table needs a theme that tests it");
        eips = rest;
    }
};
