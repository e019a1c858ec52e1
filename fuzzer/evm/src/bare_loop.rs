//! For `bench speed`: the clients run a campaign's sealed cases again, with nothing of dissent between.
//!
//! Rounds of it alternate with the campaign, so that a machine's changing speed weighs on both alike.
//! It has a process of its own, because clients keep caches for a whole process: in the campaign's,
//! ethrex would know each sender already.

use crate::panel::Member;
use crate::{Setup, fit, generate};
use anyhow::{Context, Result};
use dissent_adapter::{Adapter, Embedded, Fault, Reply, Request, semantics};
use dissent_chain::{Depth, SealedCase};
use dissent_devnet::process::{Process, Spawn};
use dissent_devnet::{Builtin, Client};
use dissent_oracle::Tally;
use dissent_seal::seal;
use fastrand::Rng;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::time::{Duration, Instant};

const ROUND: usize = 256;
const WARM_UP: usize = 1_000;

/// The campaign's end. It sends a line of clients, and then a line for each case. An empty line ends
/// a round, and is answered with a tally.
#[derive(Default)]
pub(crate) struct BareLoop {
    running: Option<(Process, PipeWriter, BufReader<PipeReader>)>,
    lines: Vec<u8>,
    cases: usize,
}

impl BareLoop {
    pub(crate) fn note(&mut self, case: &SealedCase) -> Result<()> {
        serde_json::to_writer(&mut self.lines, case)?;
        self.lines.push(b'\n');
        self.cases += 1;
        Ok(())
    }

    /// Both sides first run other cases, so that neither is timed while it loads such things as a KZG setup.
    pub(crate) fn warm_up(&mut self, members: &mut [Member], setup: &Setup) -> Result<()> {
        let mut rng = Rng::with_seed(0);
        for _ in 0..WARM_UP {
            let mut case = generate::case(setup.fork, &mut rng);
            fit(&mut case, setup.fork);
            let Ok(sealed) = seal(&case, Depth::Execute, &mut *members[0].adapter) else {
                continue;
            };
            members[1..].iter_mut().for_each(|member| drop(member.run(&sealed.execute)));
            self.note(&sealed.execute)?;
        }
        self.run(&setup.clients).map(drop)
    }

    pub(crate) fn is_cold(&self) -> bool {
        self.running.is_none()
    }

    pub(crate) fn is_due(&self) -> bool {
        self.cases >= ROUND
    }

    /// Counts under `bare.CLIENT`.
    pub(crate) fn run(&mut self, clients: &[Client]) -> Result<Tally> {
        let (process, input, output) = match &mut self.running {
            Some(running) => running,
            idle => {
                let ((their_input, mut input), (output, their_output)) = (io::pipe()?, io::pipe()?);
                let command = [std::env::current_exe()?.display().to_string(), "bare-loop".into()];
                let process = Spawn::new(&command)?.talking(their_input, their_output).start()?;
                writeln!(input, "{}", serde_json::to_string(clients)?)?;
                idle.insert((process, input, BufReader::new(output)))
            }
        };
        self.lines.push(b'\n');
        let mut answer = String::new();
        let asked = input.write_all(&self.lines).and_then(|()| output.read_line(&mut answer));
        self.lines.clear();
        self.cases = 0;
        let tally = asked.ok().and_then(|_| serde_json::from_str(&answer).ok());
        tally.with_context(|| format!("the bare loop failed:\n{}", process.last_lines()))
    }
}

/// The other end, on standard input and output.
pub fn serve_bare_loop(builtins: &[Builtin]) -> Result<()> {
    let mut lines = io::stdin().lines();
    let clients: Vec<Client> = serde_json::from_str(&lines.next().context("no clients")??)?;
    let embed = |client: Client| {
        let builtin = builtins.iter().find(|it| Some(it.name) == client.embedded.as_deref())?;
        Some(Member { client, adapter: Box::new(Embedded::new(builtin.make)) })
    };
    let (mut members, mut cases) =
        (clients.into_iter().filter_map(embed).collect::<Vec<_>>(), Vec::<SealedCase>::new());
    for line in lines {
        match line?.as_str() {
            "" => println!(
                "{}",
                serde_json::to_string(&round(&mut members, &std::mem::take(&mut cases)))?
            ),
            case => cases.push(serde_json::from_str(case)?),
        }
    }
    Ok(())
}

fn round(members: &mut [Member], cases: &[SealedCase]) -> Tally {
    let mut tally = Tally::default();
    for case in cases {
        for member in members.iter_mut().filter(|member| member.client.runs(case)) {
            let started = Instant::now();
            // The campaign has dealt with whatever this gives.
            member.run(case).ok();
            count(&mut tally, member, &case.depth().to_string(), started.elapsed());
        }
    }
    let executed = || cases.iter().filter(|case| case.depth() == Depth::Execute);
    // What observing costs is told from a run that is as warm as the observed one.
    for case in executed() {
        for member in members.iter_mut().take(1) {
            let started = Instant::now();
            member.run(case).ok();
            count(&mut tally, member, "again", started.elapsed());
        }
    }
    let mut features = vec![0; semantics::FEATURES];
    for case in executed() {
        semantics::record(&mut features, || {
            members.iter_mut().for_each(|member| take_apart(member, case, &mut tally));
        });
    }
    tally
}

/// Runs a case as a campaign does, with its semantics observed, and times the roots apart.
fn take_apart(member: &mut Member, case: &SealedCase, tally: &mut Tally) {
    let mut timed = RootsTimed { adapter: &mut *member.adapter, roots: Duration::ZERO };
    let started = Instant::now();
    dissent_adapter::run(&mut timed, case).ok();
    let (whole, roots) = (started.elapsed(), timed.roots);
    count(tally, member, "observed", whole);
    count(tally, member, "roots", roots);
}

fn count(tally: &mut Tally, member: &Member, what: &str, time: Duration) {
    tally.add(&["bare", &member.client.name, what, "cases"], 1);
    tally.add(&["bare", &member.client.name, what, "nanoseconds"], time.as_nanos() as u64);
}

struct RootsTimed<'a> {
    adapter: &'a mut dyn Adapter,
    roots: Duration,
}

impl Adapter for RootsTimed<'_> {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, Fault> {
        let has_root = |request: &Request| matches!(request, Request::Load(..) | Request::Close);
        let mut replies = Vec::with_capacity(batch.len());
        for part in batch.chunk_by(|first, second| has_root(first) == has_root(second)) {
            let started = Instant::now();
            replies.extend(self.adapter.call(part)?);
            if has_root(&part[0]) {
                self.roots += started.elapsed();
            }
        }
        Ok(replies)
    }
}
