//! Tests of the link, on loopback.

use super::*;
use std::io::{Read, Write};

const SECRET: &[u8] = b"a secret for one campaign";

fn link(role: LinkRole, address: SocketAddr) -> LinkConfig {
    LinkConfig { role, address, secret: Secret::new(SECRET).unwrap() }
}

fn until<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let mut polls = (0..10_000).inspect(|_| thread::sleep(Duration::from_millis(1)));
    polls.find_map(|_| poll()).expect("it never happened")
}

/// A joiner that has been accepted through a relay, which saw all that it sent.
struct Relayed {
    listener: Listener,
    accepted: SignedConnection,
    joined: SignedConnection,
    /// The relay's ends.
    to_listener: TcpStream,
    from_joiner: TcpStream,
    handshake: Vec<u8>,
}

fn arrived(mut stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.set_nonblocking(true).unwrap();
    stream.read_to_end(&mut bytes).ok();
    bytes
}

impl Relayed {
    fn new() -> Self {
        let any = "127.0.0.1:0".parse().unwrap();
        let mut listener = Listener::bind(link(LinkRole::Listen, any)).unwrap();
        let relay = TcpListener::bind(any).unwrap();
        let mut dialer = Dialer::new(link(LinkRole::Join, relay.local_addr().unwrap()));
        assert!(dialer.poll().unwrap().is_none());
        let mut from_joiner = relay.accept().unwrap().0;
        let mut to_listener = TcpStream::connect(listener.listener.local_addr().unwrap()).unwrap();
        let (mut accepted, mut handshake) = (Vec::new(), Vec::new());
        let joined = until(|| {
            accepted.extend(listener.poll());
            accepted.iter_mut().for_each(|connection| connection.stream.flush().unwrap());
            from_joiner.write_all(&arrived(&to_listener)).unwrap();
            let sent = arrived(&from_joiner);
            to_listener.write_all(&sent).unwrap();
            handshake.extend(sent);
            dialer.poll().unwrap()
        });
        Self { listener, accepted: accepted.remove(0), joined, to_listener, from_joiner, handshake }
    }

    /// What the listener makes of these bytes in place of the frame that the joiner sent.
    fn deliver(&mut self, alter: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Result<Vec<u8>> {
        self.joined.send(b"hello");
        self.joined.stream.flush().unwrap();
        let frame = until(|| Some(arrived(&self.from_joiner)).filter(|bytes| !bytes.is_empty()));
        self.to_listener.write_all(&alter(frame)).unwrap();
        until(|| self.accepted.receive().transpose())
    }
}

#[test]
fn a_handshake_holds_no_secret_and_cannot_be_replayed() {
    let Relayed { mut listener, handshake, .. } = Relayed::new();
    assert!(!handshake.windows(SECRET.len()).any(|bytes| bytes == SECRET));
    let mut again = TcpStream::connect(listener.listener.local_addr().unwrap()).unwrap();
    again.write_all(&handshake).unwrap();
    let mut answer = Vec::new();
    until(|| {
        assert!(listener.poll().is_empty());
        answer.extend(arrived(&again));
        answer.ends_with(&[0; 32]).then_some(())
    });
}

#[test]
fn a_message_that_is_altered_repeated_or_huge_is_refused() {
    let mut relayed = Relayed::new();
    assert_eq!(relayed.deliver(|frame| frame.repeat(2)).unwrap(), b"hello");
    assert!(until(|| relayed.accepted.receive().transpose()).is_err());

    let altered = Relayed::new().deliver(|mut frame| {
        frame[4] ^= 1;
        frame
    });
    assert!(altered.unwrap_err().to_string().contains("altered"));
    let huge = Relayed::new().deliver(|_| vec![0xff; 4]);
    assert!(huge.unwrap_err().to_string().contains("too large"));
}

#[test]
fn a_message_larger_than_the_kernels_buffers_arrives_whole() {
    let mut listener =
        Listener::bind(link(LinkRole::Listen, "127.0.0.1:0".parse().unwrap())).unwrap();
    let mut dialer = Dialer::new(link(LinkRole::Join, listener.listener.local_addr().unwrap()));
    let mut accepted = until(|| dialer.poll().map(|_| listener.poll().pop()).unwrap());
    let message: Vec<_> = (0..=250).cycle().take(16 << 20).collect();
    accepted.send(&message);
    let mut joined = until(|| accepted.stream.flush().and_then(|()| dialer.poll()).unwrap());
    assert!(until(|| accepted.stream.flush().and_then(|()| joined.receive()).unwrap()) == message);
}
