//! Tells which node is to blame when something goes wrong on a devnet.

use crate::BeaconDevnet;
use dissent_beacon_peer::NoAnswer;
use dissent_beacon_peer::api::{self, InternalError};
use dissent_live::{Abort, Checked};
use dissent_oracle::{CRASH, FindingKind, Mismatch, Property};
use dissent_process::Wait;
use std::time::Duration;

dissent_oracle::properties! {
    API_ERROR = Property::new("beacon-api-error", "its API answers {} with an internal error");
}

fn failure(devnet: &BeaconDevnet, kind: FindingKind, client: &str, detail: String) -> Abort {
    Abort::Violation(Mismatch::failure(kind, &devnet.lane, client, detail, devnet.facts()).into())
}

/// Neither node has died or logged a panic. The beacon node may not outlive its execution node,
/// so that one is asked first.
pub fn check_both_alive(devnet: &mut BeaconDevnet) -> Checked {
    if let Some(death) = devnet.engine.death(Duration::ZERO) {
        return Err(failure(devnet, FindingKind::Crash, &devnet.engine_name, death));
    }
    let death = devnet.node.launched.death(Duration::ZERO);
    death.map_or(Ok(()), |death| Err(failure(devnet, FindingKind::Crash, &devnet.name, death)))
}

/// Either node's death or silence is behind most errors, and explains what else seems wrong.
pub fn diagnose(devnet: &mut BeaconDevnet, abort: Abort) -> Abort {
    let may_be_engines = match &abort {
        Abort::Recoverable(_, mismatch) | Abort::Violation(mismatch) => {
            if mismatch.cause.is(&CRASH) {
                return abort;
            }
            mismatch.cause.is_timeout
        }
        Abort::Inconclusive(_) => false,
        Abort::Error(_) => true,
    };
    // A node's ports close before it has ended.
    let lives = match abort {
        Abort::Recoverable(..) => check_both_alive(devnet),
        _ => devnet
            .poll(Wait::Exit, |devnet| check_both_alive(devnet).map(|()| None::<()>))
            .map(drop),
    };
    if let Err(death) = lives {
        return death;
    }
    if may_be_engines && !devnet.is_engine_paused && api::is_silent(&devnet.engine) {
        return failure(devnet, FindingKind::Hang, &devnet.engine_name, NoAnswer.to_string());
    }
    let Abort::Error(error) = abort else { return abort };
    if error.is::<NoAnswer>() {
        failure(devnet, FindingKind::Hang, &devnet.name, format!("{error:#}"))
    } else if let Some(failed @ InternalError { path, .. }) = error.downcast_ref() {
        devnet.violation(API_ERROR.about(*path), &failed.to_string(), "an answer")
    } else {
        error.context(format!("cannot drive the {} node", devnet.name)).into()
    }
}
