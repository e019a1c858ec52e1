//! One identity on a node's libp2p network, behind blocking calls.

pub mod codec;
mod request_codec;
pub mod server;
mod transport;

use crate::NoAnswer;
use alloy_primitives::keccak256;
use anyhow::{Result, anyhow};
use dissent_process::Deadline;
use libp2p::futures::{AsyncWriteExt, StreamExt};
use libp2p::gossipsub::{self, IdentTopic, MessageAuthenticity, MessageId, ValidationMode};
use libp2p::identity::Keypair;
use libp2p::request_response::{self, Message, ProtocolSupport};
use libp2p::swarm::{NetworkBehaviour, SwarmEvent};
use libp2p::{Multiaddr, PeerId, StreamProtocol, Swarm};
use request_codec::{RequestCodec, read_all};
use server::BeaconServer;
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
    requests: request_response::Behaviour<RequestCodec>,
}

#[derive(Default)]
struct ConnectionState {
    node: Option<PeerId>,
    /// Those that the node subscribes to.
    topics: BTreeSet<String>,
    /// Why it has ended.
    end: Option<String>,
}

/// Dropping it closes the connection.
pub struct BeaconPeer {
    pub server: Arc<BeaconServer>,
    state: watch::Receiver<ConnectionState>,
    outbox: mpsc::UnboundedSender<(String, Vec<u8>)>,
    control: libp2p_stream::Control,
    _tasks: JoinSet<()>,
}

impl BeaconPeer {
    /// Returns at once, and connects meanwhile. Each `serial` has a loopback address of its own.
    pub fn dial(node: SocketAddr, serial: u16, server: BeaconServer) -> Result<Self> {
        let _context = RUNTIME.enter();
        let from = Ipv4Addr::new(127, 1, (serial / 250) as u8, 1 + (serial % 250) as u8);
        let mut swarm = swarm(Route { from, to: node })?;
        let (control, mut tasks) = (swarm.behaviour().streams.new_control(), JoinSet::new());
        let server = Arc::new(server);
        swarm.dial(Multiaddr::from(node.ip()))?;
        let ((updates, state), (outbox, posted)) =
            (watch::channel(ConnectionState::default()), mpsc::unbounded_channel());
        tasks.spawn(drive(swarm, server.clone(), posted, updates));
        Ok(Self { server, state, outbox, control, _tasks: tasks })
    }

    pub fn has_ended(&self) -> bool {
        self.state.borrow().end.is_some()
    }

    /// Whether the node subscribes to a topic, on a connection that is open.
    pub fn is_subscribed(&self, topic: &str) -> bool {
        let state = self.state.borrow();
        state.end.is_none() && state.topics.contains(topic)
    }

    /// `data` goes as it is, so it should be snappy.
    pub fn publish(&self, topic: &str, data: Vec<u8>) {
        self.outbox.send((topic.into(), data)).ok();
    }

    /// Waits for the connection first. Gives the whole response.
    pub fn request(
        &mut self,
        protocol: (&str, u8),
        request: &[u8],
        deadline: &Deadline,
    ) -> Result<Vec<u8>> {
        let exchange = async {
            let settled = self.state.wait_for(|state| state.node.is_some() || state.end.is_some());
            let node = settled.await.map(|state| state.end.clone().map_or(Ok(state.node), Err))?;
            let node = node.map_err(|end| anyhow!(end))?.expect("it has connected");
            let protocol = StreamProtocol::try_from_owned(server::protocol_id(protocol))?;
            let mut stream = self.control.open_stream(node, protocol).await?;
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
                    Err(_) if is_last_try => return Err(NoAnswer.into()),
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
        server::PROTOCOLS.map(|protocol| (server::protocol_id(protocol), ProtocolSupport::Inbound));
    let requests = request_response::Behaviour::new(served, Default::default());
    let key = Keypair::generate_secp256k1();
    let protocols = Protocols { gossip, streams: Default::default(), requests };
    let config = libp2p::swarm::Config::with_tokio_executor().with_idle_connection_timeout(FOREVER);
    Ok(Swarm::new(route.secured(&key)?, protocols, key.public().to_peer_id(), config))
}

async fn drive(
    mut swarm: Swarm<Protocols>,
    server: Arc<BeaconServer>,
    mut posted: mpsc::UnboundedReceiver<(String, Vec<u8>)>,
    state: watch::Sender<ConnectionState>,
) {
    loop {
        tokio::select! {
            event = swarm.select_next_some() => match event {
                SwarmEvent::Behaviour(ProtocolsEvent::Requests(request_response::Event::Message {
                    message: Message::Request { request: (protocol, request), channel, .. },
                    ..
                })) => {
                    // A node may hang up on its own request.
                    let answer = server.answer(&protocol, &request);
                    swarm.behaviour_mut().requests.send_response(channel, answer).ok();
                }
                other => state.send_modify(|state| state.note(other)),
            },
            Some((topic, data)) = posted.recv() => {
                // A message that cannot be sent gets no verdict, and is counted as that.
                swarm.behaviour_mut().gossip.publish(IdentTopic::new(topic), data).ok();
            }
        }
    }
}

impl ConnectionState {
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
