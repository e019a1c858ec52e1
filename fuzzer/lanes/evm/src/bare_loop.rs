//! For `bench speed`: the clients run a campaign's sealed cases again, with nothing of dissent between.
//!
//! Rounds of it alternate with the campaign, so that a machine's changing speed weighs on both alike.
//! It has a process of its own, because clients keep caches for a whole process: in the campaign's,
//! ethrex would know each sender already.

use anyhow::{Context, Result};
use dissent_adapter::{Adapter, ClientError, Embedded, Reply, Request, semantics};
use dissent_chain::{Depth, SealedCase};
use dissent_clients::{Builtin, Client};
use dissent_diff::{ClientHandle, ComparisonSetup};
use dissent_generate::fit::fit;
use dissent_generate::generator;
use dissent_process::child::{Process, Spawn};
use dissent_seal::seal;
use dissent_util::Counters;
use fastrand::Rng;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::time::{Duration, Instant};

const ROUND: usize = 256;
const WARM_UP: usize = 1_000;

/// The campaign's end. It sends a line of clients, and then a line for each case. An empty line ends
/// a round, and is answered with counters.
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
    pub(crate) fn warm_up(
        &mut self,
        handles: &mut [ClientHandle],
        setup: &ComparisonSetup,
    ) -> Result<()> {
        let mut rng = Rng::with_seed(0);
        for _ in 0..WARM_UP {
            let mut case = generator::case(setup.fork, &mut rng);
            fit(&mut case, setup.fork);
            let Ok(sealed) = seal(&case, Depth::Execute, &mut *handles[0].adapter) else {
                continue;
            };
            handles[1..].iter_mut().for_each(|handle| drop(handle.run(&sealed.execute)));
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
    pub(crate) fn run(&mut self, clients: &[Client]) -> Result<Counters> {
        let (process, input, output) = match &mut self.running {
            Some(running) => running,
            idle => {
                let ((their_input, mut input), (output, their_output)) = (io::pipe()?, io::pipe()?);
                let command = [std::env::current_exe()?.display().to_string(), "bare-loop".into()];
                let process =
                    Spawn::new(&command)?.with_stdio(their_input, their_output).start()?;
                writeln!(input, "{}", serde_json::to_string(clients)?)?;
                idle.insert((process, input, BufReader::new(output)))
            }
        };
        self.lines.push(b'\n');
        let mut answer = String::new();
        let asked = input.write_all(&self.lines).and_then(|()| output.read_line(&mut answer));
        self.lines.clear();
        self.cases = 0;
        let counters = asked.ok().and_then(|_| serde_json::from_str(&answer).ok());
        counters.with_context(|| format!("the bare loop failed:\n{}", process.last_lines()))
    }
}

/// The other end, on standard input and output.
pub fn serve_bare_loop(builtins: &[Builtin]) -> Result<()> {
    let mut lines = io::stdin().lines();
    let clients: Vec<Client> = serde_json::from_str(&lines.next().context("no clients")??)?;
    let embed = |client: Client| {
        let builtin = builtins.iter().find(|it| Some(it.name) == client.embedded.as_deref())?;
        Some(ClientHandle { client, adapter: Box::new(Embedded::new(builtin.make)) })
    };
    let (mut handles, mut cases) =
        (clients.into_iter().filter_map(embed).collect::<Vec<_>>(), Vec::<SealedCase>::new());
    for line in lines {
        match line?.as_str() {
            "" => println!(
                "{}",
                serde_json::to_string(&round(&mut handles, &std::mem::take(&mut cases)))?
            ),
            case => cases.push(serde_json::from_str(case)?),
        }
    }
    Ok(())
}

fn round(handles: &mut [ClientHandle], cases: &[SealedCase]) -> Counters {
    let mut counters = Counters::default();
    for case in cases {
        for handle in handles.iter_mut().filter(|handle| handle.client.runs(case)) {
            let started = Instant::now();
            // The campaign has dealt with whatever this gives.
            handle.run(case).ok();
            count(&mut counters, handle, &case.depth().to_string(), started.elapsed());
        }
    }
    let executed = || cases.iter().filter(|case| case.depth() == Depth::Execute);
    // What observing costs is told from a run that is as warm as the observed one.
    for case in executed() {
        for handle in handles.iter_mut().take(1) {
            let started = Instant::now();
            handle.run(case).ok();
            count(&mut counters, handle, "again", started.elapsed());
        }
    }
    let mut features = vec![0; semantics::FEATURES];
    for case in executed() {
        semantics::record(&mut features, || {
            handles.iter_mut().for_each(|handle| time_parts(handle, case, &mut counters));
        });
    }
    counters
}

/// Runs a case as a campaign does, with its semantics observed, and times the roots apart.
fn time_parts(handle: &mut ClientHandle, case: &SealedCase, counters: &mut Counters) {
    let mut timed = RootsTimed { adapter: &mut *handle.adapter, roots: Duration::ZERO };
    let started = Instant::now();
    dissent_adapter::run(&mut timed, case).ok();
    let (whole, roots) = (started.elapsed(), timed.roots);
    count(counters, handle, "observed", whole);
    count(counters, handle, "roots", roots);
}

fn count(counters: &mut Counters, handle: &ClientHandle, what: &str, time: Duration) {
    counters.add(&["bare", &handle.client.name, what, "cases"], 1);
    counters.add(&["bare", &handle.client.name, what, "nanoseconds"], time.as_nanos() as u64);
}

struct RootsTimed<'a> {
    adapter: &'a mut dyn Adapter,
    roots: Duration,
}

impl Adapter for RootsTimed<'_> {
    fn call(&mut self, batch: &[Request]) -> Result<Vec<Reply>, ClientError> {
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
