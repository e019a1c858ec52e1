//! A client behind the adapter protocol, in a long-lived process of its own.

use crate::Timer;
use crate::conversation::Conversation;
use dissent_adapter::{Adapter, Fault, Reply, Request, wire};

/// It starts on first use, and again after a fault.
pub(crate) struct ProcessAdapter {
    command: Vec<String>,
    memory: u64,
    timer: Timer,
    running: Option<Conversation>,
}

impl ProcessAdapter {
    pub(crate) fn new(command: Vec<String>, memory: u64, timer: Timer) -> Self {
        Self { command, memory, timer, running: None }
    }

    fn start(&self) -> anyhow::Result<Conversation> {
        let mut running = Conversation::start(&self.command, self.memory, &self.timer)?;
        let hello = wire::read_frame(&mut running).map_err(|error| {
            anyhow::anyhow!("its adapter did not start: {error}\n{}", running.last_lines())
        })?;
        let ((protocol, _), expected) = (wire::decode_hello(&hello)?, wire::VERSION);
        anyhow::ensure!(
            protocol == expected,
            "its adapter speaks protocol {protocol}, not {expected}; install it again"
        );
        running.has_started();
        Ok(running)
    }
}

impl Adapter for ProcessAdapter {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, Fault> {
        let running = self.running.take().map_or_else(|| self.start(), Ok);
        let running =
            self.running.insert(running.map_err(|error| Fault::Broken(format!("{error:#}")))?);
        let is_block = |request: &&Request| matches!(request, Request::Close | Request::Import(_));
        running.expect(batch.iter().filter(is_block).count());
        let frame = wire::write_frame(running, &wire::encode_requests(batch))
            .and_then(|()| wire::read_frame(running))
            .map_err(|error| running.explain(&error));
        let replies = frame.and_then(|frame| wire::decode_replies(&frame)).and_then(|replies| {
            let whole = replies.len() == batch.len();
            if whole {
                Ok(replies)
            } else {
                Err(Fault::Broken("it left requests unanswered".into()))
            }
        });
        if replies.is_err() {
            self.running = None;
        }
        replies
    }
}
