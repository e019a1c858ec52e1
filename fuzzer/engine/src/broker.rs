//! LibAFL's broker, in the supervisor. It hears launched keepers, each through shared memory that it
//! hands out beforehand. So it needs no port, and nothing else can speak to it.

use crate::launcher::Notice;
use anyhow::Result;
use libafl::Error;
use libafl_bolts::ClientId;
use libafl_bolts::llmp::{
    Flags, LlmpBroker, LlmpBrokerInner, LlmpHook, LlmpMsgHookResult, LlmpSender, LlmpSharedMap, Tag,
};
use libafl_bolts::shmem::{ShMem, ShMemDescription, ShMemId, ShMemProvider, UnixShMem};
use std::sync::mpsc::{self, Receiver, Sender};

pub(crate) const NOTICE: Tag = Tag(0xd155_0001);
/// LibAFL adds larger pages as they are needed.
const FIRST_PAGE_SIZE: usize = 1 << 20;

/// A keeper's end.
type Line = LlmpSender<UnixShMem, SharedMemory>;

pub(crate) struct Broker {
    llmp: LlmpBroker<(Inbox, ()), UnixShMem, SharedMemory>,
    received: Receiver<Notice>,
}

impl Broker {
    pub(crate) fn start() -> Result<Self> {
        let (sender, received) = mpsc::channel();
        Ok(Self { llmp: LlmpBroker::new(SharedMemory, (Inbox(sender), ()))?, received })
    }

    /// Gives what one keeper has to [`attach`] to.
    pub(crate) fn add_keeper(&mut self) -> Result<ShMemDescription> {
        let (broker, page) = (self.llmp.inner_mut(), SharedMemory.new_shmem(FIRST_PAGE_SIZE)?);
        let description = page.description();
        broker.register_client(LlmpSharedMap::new(broker.peek_next_client_id(), page));
        Ok(description)
    }

    pub(crate) fn receive(&mut self) -> Result<Vec<Notice>> {
        self.llmp.broker_once()?;
        Ok(self.received.try_iter().collect())
    }
}

pub(crate) fn attach(page: ShMemDescription) -> Result<Line> {
    Ok(Line::on_existing_shmem(SharedMemory, SharedMemory.shmem_from_description(page)?, None)?)
}

struct Inbox(Sender<Notice>);

impl LlmpHook<UnixShMem, SharedMemory> for Inbox {
    fn on_new_message(
        &mut self,
        _: &mut LlmpBrokerInner<UnixShMem, SharedMemory>,
        _: ClientId,
        _: &mut Tag,
        _: &mut Flags,
        message: &mut [u8],
        _: &mut Vec<(Tag, Flags, Vec<u8>)>,
    ) -> Result<LlmpMsgHookResult, Error> {
        let notice = serde_json::from_slice(message);
        self.0.send(notice.map_err(|error| Error::serialize(error.to_string()))?).ok();
        Ok(LlmpMsgHookResult::Handled)
    }
}

/// Pages that go with their last user. LibAFL's own outlast `kill -9`.
#[derive(Clone, Debug, Default)]
pub(crate) struct SharedMemory;

impl ShMemProvider for SharedMemory {
    type ShMem = UnixShMem;

    fn new() -> Result<Self, Error> {
        Ok(Self)
    }

    fn new_shmem(&mut self, size: usize) -> Result<UnixShMem, Error> {
        let page = UnixShMem::new(size)?;
        // SAFETY: this command reads no buffer. Linux still lets others attach the page.
        unsafe { libc::shmctl(page.id().into(), libc::IPC_RMID, std::ptr::null_mut()) };
        Ok(page)
    }

    fn shmem_from_id_and_size(&mut self, id: ShMemId, size: usize) -> Result<UnixShMem, Error> {
        UnixShMem::shmem_from_id_and_size(id, size)
    }
}
