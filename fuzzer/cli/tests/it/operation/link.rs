//! The link between machines, when strangers connect to it and when it breaks.

use crate::operation::loopback::{OWN_NETWORK, SET_UP, if_it_can_have_own_network};
use crate::operation::scale::{corpus, free_port, start, stop};
use crate::support::{NO_FINDING, Ran, Sandbox, count, eventually, signal};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

const SECRET: &str = "a-secret-for-one-campaign";

fn connect(port: u16) -> TcpStream {
    TcpStream::connect(("127.0.0.1", port)).unwrap()
}

fn shares_with(sandbox: &Sandbox, from: &str, to: &str) {
    let entries = corpus(sandbox, from);
    eventually(&format!("{to} has the corpus of {from}"), || {
        corpus(sandbox, to).is_superset(&entries)
    });
}

fn machines(campaign: Child) -> Vec<serde_json::Value> {
    let report: serde_json::Value = serde_json::from_str(&stop(campaign).stdout).unwrap();
    report["machines"].as_object().unwrap().values().cloned().collect()
}

#[test]
fn the_port_survives_strangers_and_tells_them_nothing() {
    let (sandbox, port) = (Sandbox::with_copy(), free_port());
    let hub = start(&sandbox, &format!("{NO_FINDING} --seed 1 --listen {port}"), "hub");
    let greeted_garbage = [&b"dissent link 1\n"[..], &[0xff; 4096]].concat();
    let strangers: [&[u8]; 5] =
        [b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", &[0xff; 4], &[0; 3], b"", &greeted_garbage];
    for bytes in strangers {
        let (mut stranger, mut told) = (connect(port), Vec::new());
        stranger.write_all(bytes).and_then(|()| stranger.shutdown(Shutdown::Write)).ok();
        stranger.read_to_end(&mut told).ok();
        assert!(told.len() < 100, "{told:?}");
    }
    let _idle: Vec<_> = (0..200).map(|_| connect(port)).collect();
    let joiner = start(&sandbox, &format!("{NO_FINDING} --seed 2 --join {port}"), "joiner");
    shares_with(&sandbox, "hub", "joiner");
    shares_with(&sandbox, "joiner", "hub");
    stop(joiner);
    let [joiner] = &machines(hub)[..] else { panic!("a stranger was taken for a machine") };
    assert!(count(&joiner["entries"]) > 0 && count(&joiner["lost"]) == 0, "{joiner}");
}

#[test]
fn off_loopback_only_a_machine_with_the_secret_joins() {
    let Some(sandbox) = if_it_can_have_own_network(Sandbox::with_copy()) else { return };
    let run = |line: &str| {
        let fuzz = format!(r#"fuzz() {{ "$DISSENT" {NO_FINDING} --seed 1 "$@"; }}"#);
        sandbox.shell(&OWN_NETWORK, &format!("{SET_UP}; {fuzz}; {line}"))
    };
    for link in ["--listen 192.0.2.1:7700", "--listen 0.0.0.0:7700", "--join 192.0.2.1:7700"] {
        run(&format!("fuzz --cases 1 {link}")).fails(2, &["needs a secret", "--secret-file"]);
    }
    run("DISSENT_SECRET= fuzz --listen 192.0.2.1:7700").fails(2, &["fewer than 16"]);

    sandbox.write("secret", &format!("{SECRET}\n"));
    let joining = |joiner: &str| -> Ran {
        run(&format!(
            r#"rm -rf hub
            "$DISSENT" {NO_FINDING} --listen 0.0.0.0:7700 --secret-file secret --out hub >hub.json 2>hub.log &
            until [ -d hub/corpus ]; do kill -0 $! || exit 9; sleep 0.1; done
            {joiner} --cases 5 --out joiner; status=$?
            kill $!; wait; exit $status"#
        ))
    };
    let wrong = format!("DISSENT_SECRET=not-{SECRET} fuzz --join 192.0.2.1:7700");
    for joiner in [&wrong, "fuzz --join 7700"] {
        joining(joiner).fails(3, &["cannot join", "same secret"]);
        let machines = &sandbox.read_json("hub.json")["machines"];
        assert!(machines.as_object().is_none_or(|machines| machines.is_empty()), "{machines}");
    }
    joining(&format!("DISSENT_SECRET={SECRET} fuzz --join 192.0.2.1:7700")).exits(0);
    assert_eq!(sandbox.read_json("hub.json")["machines"].as_object().unwrap().len(), 1);
}

/// Passes connections on to a port, while it has a list to keep them in.
struct Relay {
    port: u16,
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let open = Arc::new(Mutex::new(Some(Vec::new())));
        let relay = Self { port, open: open.clone() };
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Some(open) = &mut *open.lock().unwrap() else { continue };
                let far = connect(target);
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let [mut from, mut to] = [from, to].map(|end| end.try_clone().unwrap());
                    thread::spawn(move || io::copy(&mut from, &mut to));
                }
                open.extend([near, far]);
            }
        });
        relay
    }

    fn cut(&self) {
        let open = self.open.lock().unwrap().take();
        open.iter().flatten().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    fn mend(&self) {
        *self.open.lock().unwrap() = Some(Vec::new());
    }
}

#[test]
fn a_machine_that_lost_its_link_comes_back_and_each_side_gets_what_it_missed() {
    let (sandbox, port) = (Sandbox::with_copy(), free_port());
    let hub = start(&sandbox, &format!("{NO_FINDING} --seed 1 --listen {port}"), "hub");
    let relay = Relay::to(port);
    let joiner = start(&sandbox, &format!("{NO_FINDING} --seed 2 --join {}", relay.port), "joiner");
    shares_with(&sandbox, "hub", "joiner");

    relay.cut();
    let before = &corpus(&sandbox, "hub") | &corpus(&sandbox, "joiner");
    eventually("each has found more alone", || {
        let [hub, joiner] = ["hub", "joiner"].map(|out| &corpus(&sandbox, out) - &before);
        (&hub - &joiner).len() > 5 && (&joiner - &hub).len() > 5
    });
    relay.mend();
    shares_with(&sandbox, "hub", "joiner");
    shares_with(&sandbox, "joiner", "hub");
    let [joiner_seen] = &machines(hub)[..] else { panic!("it came back as another machine") };
    assert_eq!(count(&joiner_seen["lost"]), 0, "{joiner_seen}");
    stop(joiner);
}

#[test]
fn a_machine_joins_again_when_the_campaign_that_listens_starts_anew() {
    let (sandbox, port) = (Sandbox::with_copy(), free_port());
    let listen = format!("{NO_FINDING} --seed 1 --listen {port}");
    let mut first = start(&sandbox, &listen, "first");
    let joiner = start(&sandbox, &format!("{NO_FINDING} --seed 2 --join {port}"), "joiner");
    shares_with(&sandbox, "first", "joiner");
    first.kill().and_then(|()| first.wait()).unwrap();
    let second = start(&sandbox, &listen, "second");
    shares_with(&sandbox, "joiner", "second");
    let lost: u64 = machines(joiner).iter().map(|machine| count(&machine["lost"])).sum();
    assert_eq!(lost, 1);
    stop(second);
}

#[test]
fn joining_another_service_is_explained_and_sends_it_nothing() {
    for (banner, cause) in [("SSH-2.0-x\r\n", "something else answers"), ("", "does not answer")] {
        let (sandbox, service) = (Sandbox::with_copy(), TcpListener::bind("127.0.0.1:0").unwrap());
        let join = format!("{NO_FINDING} --cases 1 --join {}", service.local_addr().unwrap());
        let joiner = sandbox.command(&join).spawn().unwrap();
        let (mut stream, mut sent) = (service.accept().unwrap().0, Vec::new());
        stream.write_all(banner.as_bytes()).unwrap();
        Ran::from(joiner.wait_with_output().unwrap()).fails(3, &["cannot join", cause, "--listen"]);
        stream.read_to_end(&mut sent).unwrap();
        assert!(sent.is_empty(), "{sent:?}");
    }
}

/// Without the limit under test, it would wait for the other machine's silence, which is longer.
#[test]
fn a_signal_ends_a_campaign_whose_peer_has_stopped_reading() {
    let (sandbox, port) = (Sandbox::with_copy(), free_port());
    let mut hub = start(&sandbox, &format!("{NO_FINDING} --seed 1 --listen {port}"), "hub");
    let joiner = start(&sandbox, &format!("{NO_FINDING} --seed 2 --join {port}"), "joiner");
    shares_with(&sandbox, "joiner", "hub");
    signal(&hub, libc::SIGSTOP);
    let before = corpus(&sandbox, "joiner").len();
    eventually("something is owed", || corpus(&sandbox, "joiner").len() > before);
    let signalled = Instant::now();
    let (machines, took) = (machines(joiner), signalled.elapsed());
    hub.kill().and_then(|()| hub.wait()).unwrap();
    assert!(took < Duration::from_secs(10) && machines.len() == 1, "{took:?}");
}
