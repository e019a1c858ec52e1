//! The roles in which dissent starts itself. They are not for users, and may change.

use super::fuzz::WorkerSetup;
use crate::Builtin;
use anyhow::Result;
use dissent_beacon::BeaconLane;
use dissent_devp2p::{Devp2pLane, Script};
use dissent_engine::worker::{self, Inflow, Sources};
use dissent_engine::{Board, Orders, Shelf};
use dissent_evm::{EvmJudge, EvmLane};
use dissent_faults::FaultLane;
use dissent_oracle::bad_input;
use fastrand::Rng;
use std::rc::Rc;

/// Seeds are many and nodes are slow, so the devp2p lane starts with only this many.
const DEVP2P_SEEDS: usize = 32;

#[derive(clap::Subcommand)]
pub(crate) enum Role {
    #[command(hide = true)]
    Worker,
    #[command(hide = true)]
    Launcher,
    #[command(hide = true)]
    BareLoop,
    #[command(hide = true)]
    Adapter { client: String },
    #[command(hide = true)]
    EthrexNode(dissent_adapter_ethrex::node::Options),
}

pub(crate) fn run(role: &Role, builtins: &[Builtin]) -> Result<()> {
    match role {
        Role::Worker => worker::main(|orders| work(&orders, builtins)),
        Role::Launcher => dissent_engine::launcher::main(),
        Role::BareLoop => dissent_evm::serve_bare_loop(builtins),
        Role::Adapter { client } => {
            let builtin = builtins.iter().find(|builtin| builtin.name == client);
            let builtin = builtin
                .ok_or_else(|| bad_input(format!("{client} is not compiled into this dissent")))?;
            Ok(dissent_adapter::serve(builtin.version, builtin.make)?)
        }
        Role::EthrexNode(options) => dissent_adapter_ethrex::node::run(options),
    }
}

fn work(orders: &Orders, builtins: &[Builtin]) -> Result<()> {
    let board = Rc::new(Board::open(&orders.board)?);
    if orders.lane != dissent_evm::LANE {
        crate::allocator::return_memory_soon();
    }
    match serde_json::from_str(orders.setup.get())? {
        WorkerSetup::Evm(setup, seeds) => {
            let setup = *setup;
            let sources = Sources { seeds: seeds.load()?.cases, inflow: Box::new(|_| None) };
            worker::run(EvmLane::new(setup, builtins, board.clone()), orders, board, sources)
        }
        WorkerSetup::Beacon(setup, seeds) => {
            let sources = Sources { seeds: seeds.load()?.beacon, inflow: Box::new(|_| None) };
            worker::run(BeaconLane::new(*setup, orders.out.models())?, orders, board, sources)
        }
        WorkerSetup::Faults(setup, seeds) => {
            let mut drills = seeds.load()?.drills;
            drills.retain(|drill| setup.lane.nodes.iter().any(|node| node.layer == drill.layer));
            let lane = FaultLane::new(
                setup.lane.clone(),
                setup.stages(),
                &orders.out.models(),
                board.clone(),
            )?;
            worker::run(lane, orders, board, Sources { seeds: drills, inflow: Box::new(|_| None) })
        }
        WorkerSetup::Devp2p(setup, seeds) => {
            let mut rng = Rng::with_seed(0);
            let seeds = seeds
                .load()?
                .cases
                .into_iter()
                .take(DEVP2P_SEEDS)
                .map(|case| dissent_devp2p::script(case, &mut rng));
            let sources = Sources { seeds: seeds.collect(), inflow: evm_corpus(orders) };
            worker::run(
                Devp2pLane::new(
                    *setup,
                    orders.out.models(),
                    orders.is_reproducible(),
                    builtins,
                    board.clone(),
                )?,
                orders,
                board,
                sources,
            )
        }
    }
}

/// Makes every other new script from a case that the evm lane found worth keeping.
fn evm_corpus(orders: &Orders) -> Inflow<Script> {
    // What that corpus holds at any moment depends on timing.
    if orders.is_reproducible() {
        return Box::new(|_| None);
    }
    let (mut shelf, mut unused) =
        (Shelf::<EvmJudge>::new(orders.out.corpus(dissent_evm::LANE)), Vec::new());
    Box::new(move |rng| {
        if unused.is_empty() || rng.u8(..32) == 0 {
            unused.extend(shelf.arrivals().ok()?);
        }
        let path = (!unused.is_empty() && rng.bool())
            .then(|| unused.swap_remove(rng.usize(..unused.len())))?;
        Some(dissent_devp2p::script(Shelf::<EvmJudge>::read(&path).ok()?, rng))
    })
}
