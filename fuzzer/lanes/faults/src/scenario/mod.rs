//! Scenarios: fault cases that people write, in TOML. `docs/scenarios.md` describes the format.

mod accounts;
mod blocks;
mod dry_run;
mod file;
mod names;
mod steps;

pub use file::Triggers;

use crate::setup::BEACON_ROLES;
use crate::{FaultCase, FaultSchedule};
use accounts::ExpectedValue;
use dissent_chain::{Case, ForkSchedule};
use dissent_clients::Layer;
use file::ScenarioFile;
use names::{Compiled, Names, ScenarioError, SourceText};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 20;
const MAX_NODES: usize = 6;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub about: About,
    pub input: FaultCase,
    expected: Vec<ExpectedValue>,
    block_lines: Vec<usize>,
}

/// What a scenario says of itself.
#[derive(Clone, Debug, Serialize)]
pub struct About {
    pub title: String,
    pub source: Option<String>,
    pub triggers: Option<Triggers>,
    /// A release that fails it, and one that passes.
    pub affected: Option<String>,
    pub fixed: Option<String>,
}

/// Whether a TOML file is meant as a scenario, and not as a configuration or a manifest.
pub fn is_one(text: &str) -> bool {
    let lines = || text.lines().map(str::trim_start);
    let mut opening = lines().take_while(|line| !line.starts_with('['));
    opening.any(|line| line.starts_with("title") || line.starts_with("steps"))
        || lines().any(|line| line.starts_with("[[block]]"))
}

pub fn parse(text: &str) -> Compiled<Scenario> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }
    if text.len() > MAX_BYTES {
        return Err(ScenarioError(format!("it is over {MAX_BYTES} bytes; split it")));
    }
    let invalid = |error: toml::de::Error| ScenarioError(error.to_string().trim_end().into());
    let problem = match toml::from_str(text) {
        Ok(Versioned { version: None }) => {
            format!("line 1: there is no version; begin with `version = {VERSION}`")
        }
        Ok(Versioned { version: Some(version) }) if version > VERSION => format!(
            "it has version {version}, and this dissent reads up to {VERSION}; upgrade dissent"
        ),
        Ok(_) => return compile(&toml::from_str(text).map_err(invalid)?, SourceText(text)),
        Err(error) => return Err(invalid(error)),
    };
    Err(ScenarioError(problem))
}

fn compile(file: &ScenarioFile, source: SourceText) -> Compiled<Scenario> {
    let mut names = Names::new(source, nodes(file, source)?, file.layer);
    let mut case = Case::empty(ForkSchedule::fixed(*file.fork.get_ref()));
    accounts::declare(file, &mut names, &mut case)?;
    let gaps = blocks::declare(file, &mut names, &mut case)?;
    let mut schedule = FaultSchedule {
        nodes: names.nodes.clone(),
        equivalences: true,
        reads_by_hash: file.reads_by_hash,
        ..FaultSchedule::default()
    };
    steps::declare(&file.steps, &file.waypoints, &names, &mut schedule)?;
    let head = file.head.as_ref().map(|head| names.block(head)).transpose()?;
    let ScenarioFile { title, source: link, triggers, affected, fixed, .. } = file.clone();
    let scenario = Scenario {
        about: About { title, source: link, triggers, affected, fixed },
        input: FaultCase { layer: file.layer, case, gaps, head, schedule, summary: None },
        block_lines: file.blocks.iter().map(|block| source.line(block)).collect(),
        expected: accounts::expectations(file, &names)?,
    };
    if scenario.needs_nodes() && !scenario.input.case.is_importable() {
        let problem = "steps and gaps need live nodes, which start at Paris; choose a later fork";
        return source.error_at(&file.fork, problem);
    }
    if let (Some(waypoint), true) = (file.waypoints.first(), file.steps.is_empty()) {
        return source.error_at(waypoint, "waypoints are passed during steps; add `steps`");
    }
    if file.blocks.is_empty() && file.steps.is_empty() {
        return source
            .error_at(&file.fork, "nothing happens in this scenario; add a [[block]], or steps");
    }
    Ok(scenario)
}

fn nodes(file: &ScenarioFile, source: SourceText) -> Compiled<Vec<String>> {
    let Some(nodes) = &file.nodes else {
        let roles: &[&str] = if file.layer == Layer::Consensus { &BEACON_ROLES } else { &["node"] };
        return Ok(roles.iter().map(ToString::to_string).collect());
    };
    let listed = nodes.get_ref();
    let is_taken =
        |(nth, name): (usize, &String)| name == names::PEER || listed[..nth].contains(name);
    let problem = if file.layer == Layer::Consensus {
        r#"the consensus layer has "node" and its "engine"; leave `nodes` out"#
    } else if listed.iter().enumerate().any(is_taken) {
        r#"give each node a name of its own, other than "peer""#
    } else if !(1..=MAX_NODES).contains(&listed.len()) {
        &format!("name from 1 to {MAX_NODES} nodes")
    } else {
        return Ok(listed.clone());
    };
    source.error_at(nodes, problem)
}

impl Scenario {
    /// Otherwise the clients' libraries can run it.
    pub fn needs_nodes(&self) -> bool {
        let FaultCase { layer, gaps, schedule, .. } = &self.input;
        *layer == Layer::Consensus || !schedule.steps.is_empty() || gaps.iter().any(|&gap| gap > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    const EXAMPLE: &str = r#"version = 1
title = "An example"
fork = "osaka"
nodes = ["a", "b"]
steps = [
    { give = "one" },
    { partition = ["a"] },
    { drop = "BlockBodies", from = "peer", to = "b", times = 1 },
    { sync = "two", to = "b", kill_after = "2ms" },
    { expect = { node = "a", head = "one" } },
]
waypoints = [{ saw = "killed" }]
[accounts.alice]
[contracts.vault]
code = """
sstore(0, caller())
stop()
"""
[[block]]
name = "one"
transactions = [{ from = "alice", to = "vault", value = "2 ether", data = "0xAB" }]
[[block]]
name = "two"
forge = "state-root"
[expect.vault]
storage = { 0 = "alice" }
"#;

    #[test]
    fn a_step_for_no_node_in_particular_is_one_for_each() {
        let schedule = parse(EXAMPLE).unwrap().input.schedule;
        assert_eq!(schedule.lines, [6, 6, 7, 8, 9, 10, 12]);
        assert_eq!(
            parse(&EXAMPLE.replace('\n', "\r\n")).unwrap().input.schedule.lines,
            schedule.lines
        );
    }

    #[test]
    fn a_manifest_is_not_taken_for_a_scenario() {
        assert!(is_one(EXAMPLE));
        assert!(!is_one("version = \"1.0.0\"\n[build.install]\nsteps = []"));
    }

    #[test]
    fn a_mistake_names_its_line_and_the_remedy() {
        for (right, wrong, words) in [
            (
                "give = \"one\"",
                "give = \"uno\"",
                "line 6: there is no block \"uno\"; choose from genesis, one, two",
            ),
            ("{ give", "{ gift", "line 6"),
            ("{ give = \"one\"", "{ kill = \"a\", give = \"one\"", "line 6: a step does one thing"),
            ("[\"a\"] }", "[\"a\"], times = 2 }", "line 7: `times` does not go with `partition`"),
            (
                "BlockBodies",
                "Bodies",
                "line 8: there is no message \"Bodies\"; choose from GetBlockHeaders",
            ),
            ("[\"a\"] }", "[] }", "line 7: the list is empty"),
            (
                "head = \"one\"",
                "is = \"finalizing\"",
                "line 10: no node of this layer can meet this",
            ),
            ("2ms", "soon", "line 9: give a time such as"),
            ("stop()", "stop(1)", "line 17: stop takes 0 operands"),
            ("2 ether", "2 euros", "line 21: "),
            ("state-root", "root", "line 24: there is no forgery \"root\"; choose from"),
            ("osaka", "London", "line 24: blocks are forged from Paris on"),
            ("version = 1", "version = 2", "upgrade dissent"),
        ] {
            let error = parse(&EXAMPLE.replace(right, wrong)).unwrap_err().to_string();
            assert!(error.contains(words), "{wrong}: {error}");
        }
        let unforged = EXAMPLE.replace("forge = \"state-root\"\n", "");
        let error = parse(&unforged.replace("osaka", "London")).unwrap_err().to_string();
        assert!(error.contains("line 3: steps and gaps need live nodes"), "{error}");
    }

    #[test]
    fn any_damage_gives_a_scenario_or_a_mistake_with_a_line() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..1_000 {
            let mut text = EXAMPLE.as_bytes().to_vec();
            let (from, to) = (rng.usize(12..text.len()), rng.usize(12..text.len()));
            text[to] = text[from];
            if let Err(error_at) = parse(&String::from_utf8(text).unwrap()) {
                assert!(error_at.to_string().contains("line "), "{error_at}");
            }
        }
    }
}
