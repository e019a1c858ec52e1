use super::*;
use std::io::{Read, Write};

const SECRET: &[u8] = b"a secret for one campaign";

fn link(role: Role, address: SocketAddr) -> Link {
    Link { role, address, secret: Secret::new(SECRET).unwrap() }
}

fn until<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let mut polls = (0..10_000).inspect(|_| thread::sleep(Duration::from_millis(1)));
    polls.find_map(|_| poll()).expect("it never happened")
}

/// A joiner that has been admitted through a relay, which saw all that it sent.
struct Relayed {
    listener: Listener,
    admitted: Connection,
    joined: Connection,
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
        let mut listener = Listener::bind(link(Role::Listen, any)).unwrap();
        let relay = TcpListener::bind(any).unwrap();
        let mut dialer = Dialer::new(link(Role::Join, relay.local_addr().unwrap()));
        assert!(dialer.poll().unwrap().is_none());
        let mut from_joiner = relay.accept().unwrap().0;
        let mut to_listener = TcpStream::connect(listener.listener.local_addr().unwrap()).unwrap();
        let (mut admitted, mut handshake) = (Vec::new(), Vec::new());
        let joined = until(|| {
            admitted.extend(listener.poll());
            admitted.iter_mut().for_each(|connection| connection.flush().unwrap());
            from_joiner.write_all(&arrived(&to_listener)).unwrap();
            let sent = arrived(&from_joiner);
            to_listener.write_all(&sent).unwrap();
            handshake.extend(sent);
            dialer.poll().unwrap()
        });
        Self { listener, admitted: admitted.remove(0), joined, to_listener, from_joiner, handshake }
    }

    /// What the listener makes of these bytes in place of the frame that the joiner sent.
    fn deliver(&mut self, alter: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Result<Vec<u8>> {
        self.joined.send(b"hello");
        self.joined.flush().unwrap();
        let frame = until(|| Some(arrived(&self.from_joiner)).filter(|bytes| !bytes.is_empty()));
        self.to_listener.write_all(&alter(frame)).unwrap();
        until(|| self.admitted.receive().transpose())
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
    assert!(until(|| relayed.admitted.receive().transpose()).is_err());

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
    let mut listener = Listener::bind(link(Role::Listen, "127.0.0.1:0".parse().unwrap())).unwrap();
    let mut dialer = Dialer::new(link(Role::Join, listener.listener.local_addr().unwrap()));
    let mut admitted = until(|| dialer.poll().map(|_| listener.poll().pop()).unwrap());
    let message: Vec<_> = (0..=250).cycle().take(16 << 20).collect();
    admitted.send(&message);
    let mut joined = until(|| admitted.flush().and_then(|()| dialer.poll()).unwrap());
    assert!(until(|| admitted.flush().and_then(|()| joined.receive()).unwrap()) == message);
}
