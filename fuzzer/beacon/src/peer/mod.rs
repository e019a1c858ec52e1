//! One identity on a node's libp2p network, behind blocking calls.

pub(crate) mod codec;
mod counter;
pub(crate) mod desk;
mod transport;

use crate::failure::Silence;
use alloy_primitives::keccak256;
use anyhow::{Result, anyhow};
use counter::{Counter, read_all};
use desk::Desk;
use dissent_devnet::Deadline;
use libp2p::futures::{AsyncWriteExt, StreamExt};
use libp2p::gossipsub::{self, IdentTopic, MessageAuthenticity, MessageId, ValidationMode};
use libp2p::request_response::{self, Message, ProtocolSupport};
use libp2p::swarm::{self, NetworkBehaviour, SwarmEvent};
use libp2p::{Multiaddr, PeerId, StreamProtocol, Swarm, identity::Keypair};
use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::runtime::{self, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use transport::Route;

const TICK: Duration = Duration::from_millis(50);
const FOREVER: Duration = Duration::from_secs(1 << 30);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    built.expect("a thread can be started")
});

#[derive(NetworkBehaviour)]
struct Protocols {
    gossip: gossipsub::Behaviour,
    /// For the peer's own requests. It drops those of a node that come too close together.
    streams: libp2p_stream::Behaviour,
    requests: request_response::Behaviour<Counter>,
}

#[derive(Default)]
struct Link {
    node: Option<PeerId>,
    /// Those that the node subscribes to.
    topics: BTreeSet<String>,
    /// Why it has ended.
    end: Option<String>,
}

/// Dropping it closes the connection.
pub(crate) struct Peer {
    pub(crate) desk: Arc<Desk>,
    link: watch::Receiver<Link>,
    outbox: mpsc::UnboundedSender<(String, Vec<u8>)>,
    control: libp2p_stream::Control,
    _tasks: JoinSet<()>,
}

impl Peer {
    /// Returns at once, and connects meanwhile. Each `serial` has a loopback address of its own.
    pub(crate) fn dial(node: SocketAddr, serial: u16, desk: Desk) -> Result<Self> {
        let _context = RUNTIME.enter();
        let from = Ipv4Addr::new(127, 1, (serial / 250) as u8, 1 + (serial % 250) as u8);
        let mut swarm = swarm(Route { from, to: node })?;
        let (control, mut tasks) = (swarm.behaviour().streams.new_control(), JoinSet::new());
        let desk = Arc::new(desk);
        swarm.dial(Multiaddr::from(node.ip()))?;
        let ((updates, link), (outbox, posted)) =
            (watch::channel(Link::default()), mpsc::unbounded_channel());
        tasks.spawn(drive(swarm, desk.clone(), posted, updates));
        Ok(Self { desk, link, outbox, control, _tasks: tasks })
    }

    pub(crate) fn end(&self) -> Option<String> {
        self.link.borrow().end.clone()
    }

    pub(crate) fn is_heard_on(&self, topic: &str) -> bool {
        let link = self.link.borrow();
        link.end.is_none() && link.topics.contains(topic)
    }

    /// `data` goes as it is, so it should be snappy.
    pub(crate) fn publish(&self, topic: &str, data: Vec<u8>) {
        self.outbox.send((topic.into(), data)).ok();
    }

    /// Waits for the connection first. Gives the whole response.
    pub(crate) fn request(
        &mut self,
        protocol: (&str, u8),
        request: &[u8],
        deadline: &Deadline,
    ) -> Result<Vec<u8>> {
        let exchange = async {
            let settled = self.link.wait_for(|link| link.node.is_some() || link.end.is_some());
            let node = settled.await.map(|link| link.end.clone().map_or(Ok(link.node), Err))?;
            let node = node.map_err(|end| anyhow!(end))?.expect("it has connected");
            let mut stream = self
                .control
                .open_stream(node, StreamProtocol::try_from_owned(desk::protocol_id(protocol))?)
                .await?;
            stream.write_all(request).await?;
            stream.close().await?;
            Ok(read_all(stream).await?)
        };
        RUNTIME.block_on(async {
            let mut exchange = std::pin::pin!(exchange);
            loop {
                let is_last_try = deadline.has_passed();
                match tokio::time::timeout(TICK, &mut exchange).await {
                    Ok(response) => return response,
                    Err(_) if is_last_try => return Err(Silence.into()),
                    Err(_) => {}
                }
            }
        })
    }
}

/// It subscribes to nothing, so it is in no mesh and owes the node no messages.
fn swarm(route: Route) -> Result<Swarm<Protocols>> {
    let config = gossipsub::ConfigBuilder::default()
        .validation_mode(ValidationMode::Anonymous)
        .message_id_fn(|message| MessageId::new(&keccak256(&message.data)[..20]))
        .max_transmit_size(codec::MAX_PAYLOAD)
        .flood_publish(true)
        .gossip_lazy(0)
        .gossip_factor(0.0)
        .build()?;
    let gossip = gossipsub::Behaviour::new(MessageAuthenticity::Anonymous, config)
        .map_err(|error| anyhow!(error))?;
    let served =
        desk::PROTOCOLS.map(|protocol| (desk::protocol_id(protocol), ProtocolSupport::Inbound));
    let requests = request_response::Behaviour::new(served, Default::default());
    let (key, protocols) = (
        Keypair::generate_secp256k1(),
        Protocols { gossip, streams: Default::default(), requests },
    );
    let config = swarm::Config::with_tokio_executor().with_idle_connection_timeout(FOREVER);
    Ok(Swarm::new(route.secured(&key)?, protocols, key.public().to_peer_id(), config))
}

async fn drive(
    mut swarm: Swarm<Protocols>,
    desk: Arc<Desk>,
    mut posted: mpsc::UnboundedReceiver<(String, Vec<u8>)>,
    link: watch::Sender<Link>,
) {
    loop {
        tokio::select! {
            event = swarm.select_next_some() => match event {
                SwarmEvent::Behaviour(ProtocolsEvent::Requests(request_response::Event::Message {
                    message: Message::Request { request: (protocol, request), channel, .. },
                    ..
                })) => {
                    // A node may hang up on its own request.
                    let answer = desk.answer(&protocol, &request);
                    swarm.behaviour_mut().requests.send_response(channel, answer).ok();
                }
                other => link.send_modify(|link| link.note(other)),
            },
            Some((topic, data)) = posted.recv() => {
                // A message that cannot be sent gets no verdict, and is counted as that.
                swarm.behaviour_mut().gossip.publish(IdentTopic::new(topic), data).ok();
            }
        }
    }
}

impl Link {
    fn note(&mut self, event: SwarmEvent<ProtocolsEvent>) {
        use gossipsub::Event::{Subscribed, Unsubscribed};
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, .. } => self.node = Some(peer_id),
            SwarmEvent::ConnectionClosed { .. } => {
                self.end = Some("it closed the connection".into())
            }
            SwarmEvent::OutgoingConnectionError { error, .. } => self.end = Some(error.to_string()),
            SwarmEvent::Behaviour(ProtocolsEvent::Gossip(Subscribed { topic, .. })) => {
                self.topics.insert(topic.into_string());
            }
            SwarmEvent::Behaviour(ProtocolsEvent::Gossip(Unsubscribed { topic, .. })) => {
                self.topics.remove(topic.as_str());
            }
            _ => {}
        }
    }
}
