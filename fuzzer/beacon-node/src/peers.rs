//! The fake peers of one node: an honest one, a hostile one, and observers of what it forwards.

use anyhow::Result;
use dissent_beacon_peer::peer::server::{self, BeaconServer};
use dissent_beacon_peer::peer::{MessageId, codec};
use dissent_beacon_peer::ranges::RangeForgery;
use dissent_beacon_peer::{BeaconBlockStore, BeaconPeer};
use dissent_clients::BeaconNode;
use dissent_process::{Timer, Wait};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

/// Nodes mute a peer after about a dozen invalid messages.
const MAX_OFFENCES: u32 = 8;
/// A node drops a peer from its meshes that has delivered nothing for about an epoch. So a new observer
/// joins this often, and the one before stays until the next.
const OBSERVER_SLOTS: u32 = 4;
const OBSERVERS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Honest,
    Hostile,
}

pub struct Peers {
    node: SocketAddr,
    timer: Timer,
    store: Arc<Mutex<BeaconBlockStore>>,
    dialled: u16,
    pub honest: Option<BeaconPeer>,
    hostile: Option<BeaconPeer>,
    /// The next hostile identity, which connects while this one is in use.
    standby: Option<BeaconPeer>,
    /// How many of the hostile identity's messages the node may have rejected.
    pub(crate) offences: u32,
    /// How many of its refused messages the node may not have looked at, for all that is known.
    pub(crate) unconfirmed_refusals: u64,
    /// Those of earlier identities, which nothing can confirm any more.
    pub(crate) lost_refusals: u64,
    /// Each with when it joined, the newest last.
    observers: VecDeque<(BeaconPeer, Instant)>,
    slot: Duration,
    reporter: mpsc::Sender<MessageId>,
    /// What the observers have been sent.
    pub(crate) forwarded: Receiver<MessageId>,
}

impl Peers {
    pub(crate) fn new(
        node: &BeaconNode,
        slot: Duration,
        store: Arc<Mutex<BeaconBlockStore>>,
    ) -> Self {
        let ((reporter, forwarded), timer) = (mpsc::channel(), node.launched.timer().clone());
        let [honest, hostile, standby] = Default::default();
        let (node, dialled, offences, observers) = (node.p2p, 0, 0, VecDeque::new());
        Self {
            node,
            timer,
            store,
            dialled,
            honest,
            hostile,
            standby,
            offences,
            unconfirmed_refusals: 0,
            lost_refusals: 0,
            observers,
            slot,
            reporter,
            forwarded,
        }
    }

    pub fn disconnect(&mut self) {
        self.drop_peer(Sender::Hostile);
        (self.honest, self.standby) = (None, None);
        self.observers.clear();
    }

    pub(crate) fn reconnect_to(&mut self, node: SocketAddr) {
        self.disconnect();
        self.node = node;
    }

    pub(crate) fn dial(
        &mut self,
        forgery: Option<(&'static RangeForgery, u32)>,
    ) -> Result<BeaconPeer> {
        self.dial_with(forgery, None)
    }

    fn dial_with(
        &mut self,
        forgery: Option<(&'static RangeForgery, u32)>,
        forwarded: Option<mpsc::Sender<MessageId>>,
    ) -> Result<BeaconPeer> {
        self.dialled += 1;
        let server = BeaconServer { store: self.store.clone(), forgery, ..Default::default() };
        BeaconPeer::dial(self.node, self.dialled, server, forwarded)
    }

    /// Tells the node the truth about the chain.
    fn greet(&self, peer: &mut BeaconPeer) -> Result<()> {
        let status = self.store.lock().status;
        let (version, deadline) = (status.version(), self.timer.deadline(Wait::Rpc));
        let request = codec::encode(&status.encode(version));
        peer.request((server::STATUS, version), &request, &deadline).map(drop)
    }

    /// A node may learn that a peer keeps every column only once that has pinged it.
    pub(crate) fn greet_as_a_server(&self, peer: &mut BeaconPeer) -> Result<()> {
        self.greet(peer)?;
        let served = *peer.server.served_metadata.lock();
        if served == Some(self.sequence_number()) { Ok(()) } else { self.ping(peer) }
    }

    /// Has the honest peer ping a node that holds older metadata of it.
    pub(crate) fn announce_metadata(&mut self) {
        let Some(mut peer) = self.honest.take() else { return };
        let served = *peer.server.served_metadata.lock();
        if served.is_some_and(|it| it < self.sequence_number()) {
            self.ping(&mut peer).ok();
        }
        self.honest = Some(peer);
    }

    fn sequence_number(&self) -> u64 {
        self.store.lock().status.sequence_number()
    }

    fn ping(&self, peer: &mut BeaconPeer) -> Result<()> {
        let deadline = self.timer.deadline(Wait::Rpc);
        let request = codec::encode(&self.sequence_number().to_le_bytes());
        peer.request((server::PING, 1), &request, &deadline).map(drop)
    }

    /// Closing a connection loses what has not been written to it yet. A node that answers a ping, or
    /// hangs up, has read what came before.
    pub(crate) fn drop_hostile_once_heard(&mut self) {
        if let Some(mut peer) = self.hostile.take() {
            self.ping(&mut peer).ok();
        }
        self.drop_peer(Sender::Hostile);
    }

    /// Dials again unless the honest peer is connected.
    pub fn connect_honest(&mut self, greets: bool) -> Result<&BeaconPeer> {
        let connected = self.honest.take().filter(|peer| !peer.has_ended());
        let mut peer = connected.map_or_else(|| self.dial(None), Ok)?;
        if greets {
            // A node that is starting, or under faults, may refuse. It is then asked again.
            self.greet_as_a_server(&mut peer).ok();
        }
        Ok(self.honest.insert(peer))
    }

    pub fn get(&self, sender: Sender) -> Option<&BeaconPeer> {
        if sender == Sender::Honest { self.honest.as_ref() } else { self.hostile.as_ref() }
    }

    pub fn is_connected(&self, sender: Sender) -> bool {
        self.get(sender).is_some_and(|peer| !peer.has_ended())
    }

    pub fn drop_peer(&mut self, sender: Sender) {
        if sender == Sender::Honest {
            self.honest = None;
        } else {
            self.hostile = None;
            self.lost_refusals += std::mem::take(&mut self.unconfirmed_refusals);
        }
    }

    pub fn has_offended(&self) -> bool {
        self.hostile.is_some() && self.offences > 0
    }

    /// Whether the node may have ceased to listen to the hostile identity.
    pub(crate) fn is_hostile_spent(&self) -> bool {
        !self.is_connected(Sender::Hostile) || self.offences >= MAX_OFFENCES
    }

    /// A hostile identity that the node still listens to.
    pub fn hostile(&mut self) -> Result<&mut BeaconPeer> {
        if self.is_hostile_spent() {
            self.drop_peer(Sender::Hostile);
        }
        let peer = match self.hostile.take() {
            Some(peer) => peer,
            None => {
                let waiting = self.standby.take().filter(|peer| !peer.has_ended());
                let mut peer = waiting.map_or_else(|| self.dial(None), Ok)?;
                if self.greet(&mut peer).is_err() {
                    // The node may have dropped a standby peer that said nothing.
                    peer = self.dial(None)?;
                    self.greet(&mut peer)?;
                }
                (self.standby, self.offences) = (Some(self.dial(None)?), 0);
                peer
            }
        };
        Ok(self.hostile.insert(peer))
    }

    pub(crate) fn renew_observers(&mut self) -> Result<()> {
        self.observers.retain(|(peer, _)| !peer.has_ended());
        if self
            .observers
            .back()
            .is_none_or(|(_, joined)| joined.elapsed() > self.slot * OBSERVER_SLOTS)
        {
            let mut observer = self.dial_with(None, Some(self.reporter.clone()))?;
            self.greet(&mut observer).ok();
            self.observers.drain(..self.observers.len().saturating_sub(OBSERVERS - 1));
            self.observers.push_back((observer, Instant::now()));
        }
        Ok(())
    }

    /// Whether a message on this topic would be seen if the node forwarded it.
    pub(crate) fn observes(&self, topic: &str) -> bool {
        self.observers.iter().any(|(peer, _)| peer.is_in_mesh(topic))
    }

    pub(crate) fn take_blocks_served(&self) -> u64 {
        let observers = self.observers.iter().map(|(peer, _)| peer);
        let peers = self.honest.iter().chain(&self.hostile).chain(observers);
        peers.map(|peer| peer.server.blocks_served.swap(0, Relaxed)).sum()
    }
}
