//! LibAFL's broker, in the supervisor. It hears launched keepers, and the brokers of other machines.

use anyhow::{Context, Result, anyhow};
use dissent_oracle::bad_input;
use libafl::Error;
use libafl_bolts::ClientId;
use libafl_bolts::llmp::{
    Flags, Listener, LlmpBroker, LlmpBrokerInner, LlmpHook, LlmpMsgHookResult, Tag,
};
use libafl_bolts::shmem::{ShMem, ShMemId, ShMemProvider, UnixShMem};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc::{self, Receiver, Sender};

/// From a keeper to its own supervisor.
pub(crate) const NOTICE: Tag = Tag(0xd155_0001);
/// From a machine to those that it is connected to.
pub(crate) const BEAT: Tag = Tag(0xd155_0002);
/// From a machine to all others.
pub(crate) const PARCEL: Tag = Tag(0xd155_0003);

/// A connection gives up if the broker falls three pages behind, and a machine that joins late gets
/// the whole corpus at once. Only what is written takes memory.
type Pages = SharedMemory<{ 64 << 20 }>;

/// How this machine meets others. They form a star around the one that listens.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    Listen(SocketAddr),
    Join(SocketAddr),
}

pub(crate) struct Broker {
    llmp: LlmpBroker<(Inbox, ()), UnixShMem, Pages>,
    received: Receiver<(Tag, Vec<u8>)>,
    /// On loopback, for this machine's keepers.
    pub(crate) port: u16,
}

impl Broker {
    pub(crate) fn start(link: Option<Link>) -> Result<Self> {
        let (sender, received) = mpsc::channel();
        let inbox = Inbox { sender, relays: matches!(link, Some(Link::Listen(_))) };
        let mut llmp = LlmpBroker::new(Pages::default(), (inbox, ()))?;
        let local =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
        let port = local.local_addr()?.port();
        // It must come first. A connection with the broker's own number would take its messages for echoes.
        llmp.inner_mut().launch_listener(Listener::Tcp(local))?;
        match link {
            Some(Link::Listen(address)) => {
                let listener = TcpListener::bind(address).map_err(|error| {
                    bad_input(format!("cannot listen on {address}: {error}; change --listen"))
                })?;
                llmp.inner_mut().launch_listener(Listener::Tcp(listener))?;
            }
            Some(Link::Join(address)) => {
                llmp.inner_mut().connect_b2b(address).map_err(|error| {
                    let cause = match error {
                        Error::OsError(cause, ..) => cause.to_string(),
                        _ => "something else answers there".into(),
                    };
                    anyhow!(
                        "cannot join {address}: {cause}; first start a campaign there with --listen"
                    )
                })?
            }
            None => {}
        }
        Ok(Self { llmp, received, port })
    }

    pub(crate) fn receive(&mut self) -> Result<Vec<(Tag, Vec<u8>)>> {
        self.llmp.broker_once()?;
        Ok(self.received.try_iter().collect())
    }

    /// A machine that joins later gets it too.
    pub(crate) fn broadcast(&mut self, tag: Tag, message: &[u8]) -> Result<()> {
        Ok(self.llmp.inner_mut().send_buf(tag, message)?)
    }
}

struct Inbox {
    sender: Sender<(Tag, Vec<u8>)>,
    relays: bool,
}

impl LlmpHook<UnixShMem, Pages> for Inbox {
    fn on_new_message(
        &mut self,
        _: &mut LlmpBrokerInner<UnixShMem, Pages>,
        _: ClientId,
        tag: &mut Tag,
        _: &mut Flags,
        message: &mut [u8],
        _: &mut Vec<(Tag, Flags, Vec<u8>)>,
    ) -> Result<LlmpMsgHookResult, Error> {
        self.sender.send((*tag, message.into())).ok();
        let goes_on = self.relays && *tag == PARCEL;
        Ok(if goes_on { LlmpMsgHookResult::ForwardToClients } else { LlmpMsgHookResult::Handled })
    }
}

/// Pages of at least `LEAST` bytes, which go with their last user. LibAFL's own outlast `kill -9`.
#[derive(Clone, Debug, Default)]
pub(crate) struct SharedMemory<const LEAST: usize>;

impl<const LEAST: usize> ShMemProvider for SharedMemory<LEAST> {
    type ShMem = UnixShMem;

    fn new() -> Result<Self, Error> {
        Ok(Self)
    }

    fn new_shmem(&mut self, size: usize) -> Result<UnixShMem, Error> {
        let page = UnixShMem::new(size.max(LEAST))?;
        // SAFETY: this command reads no buffer. Linux still lets others attach the page.
        unsafe { libc::shmctl(page.id().into(), libc::IPC_RMID, std::ptr::null_mut()) };
        Ok(page)
    }

    fn shmem_from_id_and_size(&mut self, id: ShMemId, size: usize) -> Result<UnixShMem, Error> {
        UnixShMem::shmem_from_id_and_size(id, size)
    }
}
