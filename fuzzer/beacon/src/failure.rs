//! Why a script stops before its end, and who is to blame for it.

use crate::api::InternalError;
use crate::devnet::Devnet;
use crate::{LANE, api, properties};
use dissent_adapter::Fault;
use dissent_devnet::Wait;
use dissent_oracle::{Cause, Check, Dispute, Fact, Facts, Kind, Side, Spot};
use std::fmt;
use std::time::Duration;

pub(crate) enum Trouble {
    /// The node is fit for more.
    Slip(Check, Box<Dispute>),
    Breach(Box<Dispute>),
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

pub(crate) type Outcome<T = ()> = Result<T, Trouble>;

/// A node let a deadline pass.
#[derive(Debug)]
pub(crate) struct Silence;

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Fault::Hung.fmt(f)
    }
}

impl std::error::Error for Silence {}

impl Devnet {
    /// The node against the specification.
    pub(crate) fn dispute(&self, cause: Cause, does: String, should: String) -> Box<Dispute> {
        let side = |client: &String, words, breaks_rule| Side {
            clients: [(client.clone(), words)].into(),
            breaks_rule,
        };
        Box::new(Dispute {
            kind: Kind::Divergence,
            lane: LANE.into(),
            place: format!("slot {} of the devnet", self.view.slot),
            cause,
            sides: vec![side(&self.spec_name, should, false), side(&self.name, does, true)],
            facts: self.facts(),
            spot: Spot::default(),
        })
    }

    pub(crate) fn breach(&self, cause: Cause, does: String, should: String) -> Trouble {
        Trouble::Breach(self.dispute(cause, does, should))
    }

    /// A wrong reaction to the message of this name.
    pub(crate) fn slip(&self, check: Check, message: &str, mut dispute: Box<Dispute>) -> Trouble {
        dispute.facts.insert(Fact::Forgery, message.into());
        dispute.place += &format!(", on the message {message}");
        Trouble::Slip(check, dispute)
    }

    fn facts(&self) -> Facts {
        [(Fact::Fork, self.fork.into())].into()
    }

    fn failure(&self, kind: Kind, client: &str, words: String) -> Trouble {
        Trouble::Breach(Dispute::failure(kind, LANE, client, words, self.facts()).into())
    }

    /// Neither node has died or logged a panic. The beacon node may not outlive its execution node,
    /// so that one is asked first.
    pub(crate) fn both_live(&mut self) -> Outcome {
        if let Some(death) = self.engine.death(Duration::ZERO) {
            return Err(self.failure(Kind::Crash, &self.engine_name, death));
        }
        let death = self.node.death(Duration::ZERO);
        death.map_or(Ok(()), |death| Err(self.failure(Kind::Crash, &self.name, death)))
    }

    /// Either node's death or silence is behind most errors, and explains what else seems wrong.
    pub(crate) fn diagnose(&mut self, trouble: Trouble) -> Trouble {
        let may_be_engines = match &trouble {
            Trouble::Slip(_, dispute) | Trouble::Breach(dispute) => {
                if dispute.cause.is(&properties::CRASH) {
                    return trouble;
                }
                dispute.cause.is_timeout
            }
            Trouble::Error(_) => true,
        };
        // A node's ports close before it has ended.
        let lives = match trouble {
            Trouble::Slip(..) => self.both_live(),
            _ => self.poll(Wait::Exit, |devnet| devnet.both_live().map(|()| None::<()>)).map(drop),
        };
        if let Err(death) = lives {
            return death;
        }
        if may_be_engines && !self.is_engine_paused && api::is_silent(&self.engine) {
            return self.failure(Kind::Hang, &self.engine_name, Silence.to_string());
        }
        let Trouble::Error(error) = trouble else { return trouble };
        if error.is::<Silence>() {
            self.failure(Kind::Hang, &self.name, format!("{error:#}"))
        } else if let Some(failed @ InternalError { path, .. }) = error.downcast_ref() {
            self.breach(properties::API_ERROR.about(*path), failed.to_string(), "an answer".into())
        } else {
            error.context(format!("cannot drive the {} node", self.name)).into()
        }
    }
}
