//! What the tests share: a sandbox to run dissent in, and ways to read what it printed.

use dissent_adapter::{Adapter, Embedded};
use dissent_chain::{Case, Fork};
use dissent_clients::Catalog;
use dissent_oracle::Reproducer;
use dissent_process::Limits;
use fastrand::Rng;
use serde_json::Value;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub(crate) const THREE_CLIENTS: &str = "revm,ethrex,geth";

/// With the canary `leaks`, a campaign that has one finding within seconds. A copy of revm gives the
/// third vote, since a real client's own bugs would add findings now and then.
pub(crate) const FIND_THE_LEAK: &str = "fuzz --lane evm --clients revm,copy,leaks --seeds none --seed 1 --cases 1500 --fail-fast --json";

/// A campaign on revm and a copy of it, for tests whose cases depend on timing: two clients that
/// really differ would give a finding now and then.
pub(crate) const NO_FINDING: &str = "fuzz --lane evm --seeds none --json --clients revm,copy";

/// A folder to run dissent in.
pub(crate) struct Sandbox {
    folder: TempDir,
    program: PathBuf,
    own_home: bool,
}

pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Drop for Sandbox {
    /// A live campaign may never repeat the finding that failed its test.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("The test's folder is kept: {}", self.folder.path().display());
        }
    }
}

impl Sandbox {
    /// With the user's installed clients. A name with a space in it must work too.
    pub(crate) fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("dissent test ").tempdir().unwrap();
        Self { folder, program: env!("CARGO_BIN_EXE_dissent").into(), own_home: false }
    }

    /// With nothing installed.
    pub(crate) fn bare() -> Self {
        let mut sandbox = Self::new();
        sandbox.own_home = true;
        sandbox
    }

    /// With one client installed, whatever else the user has.
    pub(crate) fn with_only(client: &str) -> Self {
        Self::new().run(&format!("clients install {client}")).exits(0);
        let sandbox = Self::bare();
        sandbox.also_installed(client);
        sandbox
    }

    /// Shares the user's installed releases of a client, if there are any.
    pub(crate) fn also_installed(&self, client: &str) {
        let installed = Catalog::open().unwrap().home().join("clients").join(client);
        let link = self.path("home/clients").join(client);
        if installed.exists() && !link.exists() {
            fs::create_dir_all(self.path("home/clients")).unwrap();
            std::os::unix::fs::symlink(installed, link).unwrap();
        }
    }

    /// With one of `tests/canaries/program.rs`'s clients, and with `copy`.
    pub(crate) fn with_canary(name: &str) -> Self {
        let mut sandbox = Self::bare();
        sandbox.program.set_file_name("examples/dissent-with-canaries");
        assert!(sandbox.program.exists(), "run `cargo build --release --examples` first");
        sandbox.add_canary("copy");
        sandbox.add_canary(name);
        sandbox
    }

    /// For [`NO_FINDING`].
    pub(crate) fn with_copy() -> Self {
        Self::with_canary("copy")
    }

    pub(crate) fn add_canary(&self, name: &str) {
        // It is revm in all else, known deviations too.
        let manifest = fs::read_to_string(repository("clients/revm.toml")).unwrap();
        let manifest = manifest.replace(r#""adapter", "revm""#, &format!(r#""adapter", "{name}""#));
        self.write(&format!("home/manifests/{name}.toml"), &manifest);
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// As a corpus holds it.
    pub(crate) fn write_input<J: Reproducer>(&self, name: &str, input: &J::Input) {
        self.write(name, &serde_json::to_string(&J::INPUT.wrap(input)).unwrap());
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The names of the files in a folder, in order.
    pub(crate) fn list(&self, folder: &str) -> Vec<String> {
        let entries = dissent_util::files::visible_entries(&self.path(folder)).unwrap();
        entries.iter().map(|path| path.file_name().unwrap().display().to_string()).collect()
    }

    /// `arguments` are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.here(Command::new(&self.program));
        command.args(arguments.split(' '));
        command
    }

    fn here(&self, mut command: Command) -> Command {
        command.current_dir(self.folder.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if self.own_home {
            command.env("DISSENT_HOME", self.path("home"));
        }
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs a command line in `sh`, where `$DISSENT` is the program. `wrapper` goes before the shell.
    pub(crate) fn shell(&self, wrapper: &[&str], line: &str) -> Ran {
        let words = [wrapper, &["sh", "-c", line]].concat();
        let mut command = self.here(Command::new(words[0]));
        command.args(&words[1..]).env("DISSENT", &self.program).output().unwrap().into()
    }

    /// Fuzzes until a finding is announced that holds `wanted`, and then presses Ctrl-C.
    pub(crate) fn fuzz_until(&self, arguments: &str, wanted: &str) -> Value {
        let mut child = self
            .command(&format!("fuzz --json --seeds none --time 15m {arguments}"))
            .spawn()
            .unwrap();
        let mut progress = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let found = progress
            .by_ref()
            .inspect(|line| eprintln!("{line}"))
            .any(|line| line.starts_with("Found") && line.contains(wanted));
        signal(&child, libc::SIGINT);
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert!(found, "nothing found with {wanted:?}: {}", ran.stdout);
        ran.json(1)
    }

    /// The processes that run in this folder or under it, each with its command line.
    pub(crate) fn processes(&self) -> Vec<(PathBuf, String)> {
        let own = |process: PathBuf| {
            let here = fs::read_link(process.join("cwd")).ok()?.starts_with(self.folder.path());
            let command = fs::read_to_string(process.join("cmdline")).ok().filter(|_| here)?;
            Some((process, command.replace('\0', " ")))
        };
        fs::read_dir("/proc").unwrap().filter_map(|entry| own(entry.ok()?.path())).collect()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(&self, status: i32) -> &Self {
        assert_eq!(self.status, status, "{:.4000}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self, status: i32) -> Value {
        serde_json::from_str(&self.exits(status).stdout).unwrap()
    }

    /// Of a run that may have a finding, and exits with `clean` if it has none.
    #[track_caller]
    pub(crate) fn json_with_findings_or(&self, clean: i32) -> Value {
        self.json(if self.status == 1 { 1 } else { clean })
    }

    /// The summary of a campaign with the built-in ethrex, whose bugs may fail it. That dissent is not at
    /// fault is shown by the specification in the evm lane, and by the campaigns on Geth in the devp2p lane.
    #[track_caller]
    pub(crate) fn json_with_ethrex(&self, sandbox: &Sandbox) -> Value {
        self.json_with_ethrex_or(0, sandbox)
    }

    /// The same, where a campaign with no finding exits with `clean`.
    #[track_caller]
    pub(crate) fn json_with_ethrex_or(&self, clean: i32, sandbox: &Sandbox) -> Value {
        let report = self.json_with_findings_or(clean);
        let findings = report["findings"].as_array().unwrap();
        self.exits(if findings.is_empty() { clean } else { 1 });
        for finding in findings {
            let blames = |clients: &[&str]| finding["dissenters"] == serde_json::json!(clients);
            let is_evm = finding["lane"] == "evm";
            // With no specification installed, the campaign leaves a tie for the replay to settle.
            let is_open_tie = is_evm && sandbox.own_home && blames(&["ethrex", "revm"]);
            let is_lone_node = finding["lane"] == "devp2p" && blames(&["ethrex", "revm"]);
            assert!(blames(&["ethrex"]) || is_open_tie || is_lone_node, "{finding}");
            let folder = sandbox.path(finding["path"].as_str().unwrap());
            let replay = |judge: Sandbox, clients: &str| {
                let mut replay = judge.command(&format!("replay --json --clients {clients}"));
                Self::from(replay.arg(&folder).output().unwrap())
            };
            // Geth settles a lone node's tie, unless that node has taken the same chain in other runs.
            if is_lone_node && finding["frequency"]["shown"] == finding["frequency"]["runs"] {
                let report =
                    replay(Sandbox::with_only("geth"), "geth,ethrex").json_with_findings_or(0);
                assert_eq!(report["clients"]["geth"]["passed"], 1, "{finding}");
            }
            if is_evm {
                let clients = replay(Sandbox::new(), "eels,ethrex").json(1)["clients"].take();
                assert_eq!(
                    [&clients["eels"]["passed"], &clients["ethrex"]["failed"]],
                    [1, 1],
                    "{finding}"
                );
            }
        }
        report
    }

    #[track_caller]
    pub(crate) fn fails(&self, status: i32, words: &[&str]) {
        let error = self.exits(status).stderr.split_once("error").map_or("", |(_, error)| error);
        assert!(
            words.iter().all(|word| error.contains(word)),
            "{words:?} not all in: {}",
            self.stderr
        );
    }
}

pub(crate) fn signal(child: &Child, signal: i32) {
    // SAFETY: it takes plain values.
    unsafe { libc::kill(child.id() as i32, signal) };
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub(crate) fn revm() -> Embedded {
    Embedded::new(dissent_adapter_revm::client)
}

pub(crate) fn ethrex() -> Embedded {
    Embedded::new(dissent_adapter_ethrex::client)
}

pub(crate) fn geth() -> Box<dyn Adapter> {
    let limits = Limits { time: Duration::from_secs(120), ..Limits::default() };
    Catalog::open().unwrap().resolve("geth").unwrap().adapter(limits)
}

pub(crate) fn geth_program(name: &str) -> PathBuf {
    let catalog = Catalog::open().unwrap();
    catalog
        .home()
        .join("clients/geth")
        .join(catalog.resolve("geth").unwrap().version)
        .join("bin")
        .join(name)
}

/// Straight to the stream, since the test harness hides what a passing test prints.
pub(crate) fn skip(why: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED: {why}\n").as_bytes())
        .unwrap();
}

/// Whether the pinned Geth's own `evm` passes a fixture.
pub(crate) fn passes_in_geth(runner: &str, fixture: &Path) -> bool {
    let output = Command::new(geth_program("evm")).arg(runner).arg(fixture).output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout).unwrap()[0]["pass"] == true
}

/// Generated cases, each of which has then been through a few mutators.
pub(crate) fn cases(fork: Fork, count: usize) -> impl Iterator<Item = Case> {
    let mut rng = Rng::with_seed(fork as u64);
    (0..count).map(move |_| {
        let [mut case, donor] = [(); 2].map(|()| dissent_generate::generator::case(fork, &mut rng));
        for _ in 0..rng.usize(..6) {
            (rng.choice(dissent_generate::MUTATORS).unwrap().apply)(&mut case, &donor, &mut rng);
        }
        dissent_generate::fit::fit(&mut case, fork);
        case
    })
}

/// The local address of each of a process's IP sockets, as the kernel lists it.
pub(crate) fn local_addresses(process: &Path) -> Vec<String> {
    let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    let links: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
    let tables = ["tcp", "tcp6", "udp", "udp6"]
        .map(|name| fs::read_to_string(process.join("net").join(name)).unwrap_or_default());
    let rows = tables
        .iter()
        .flat_map(|table| table.lines().skip(1))
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| links.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| row[1].to_owned())
        .collect()
}
