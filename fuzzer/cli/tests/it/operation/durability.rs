//! Nothing that was saved is lost, however a campaign ends.

use crate::support::{FIND_THE_LEAK, Sandbox, count, eventually, skip};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

fn corpus(sandbox: &Sandbox) -> BTreeSet<String> {
    ["evm", "devp2p"]
        .into_iter()
        .flat_map(|lane| sandbox.list(&format!("dissent-out/corpus/{lane}")))
        .collect()
}

/// Gives its folder.
fn find_the_leak(sandbox: &Sandbox) -> String {
    sandbox.run(FIND_THE_LEAK).json(1)["findings"][0]["path"].as_str().unwrap().into()
}

/// The next campaign then shrinks it, and writes it again.
fn mark_unshrunk(sandbox: &Sandbox, finding: &str) {
    let case = format!("{finding}/case.json");
    let text = sandbox.read(&case).replace(r#""is_shrunk": true"#, r#""is_shrunk": false"#);
    assert!(text.contains(r#""is_shrunk": false"#));
    sandbox.write(&case, &text);
}

fn kill_and_resume(rounds: u64) {
    let (sandbox, mut rng) = (Sandbox::with_canary("leaks"), Rng::with_seed(1));
    let finding = find_the_leak(&sandbox);
    let first = corpus(&sandbox).len();
    for seed in 0..rounds {
        mark_unshrunk(&sandbox, &finding);
        let before = corpus(&sandbox);
        let mut child = sandbox
            .command(&format!("fuzz --clients revm,ethrex,leaks --seed {seed}"))
            .spawn()
            .unwrap();
        if seed % 2 == 0 {
            eventually("the corpus grows", || corpus(&sandbox).len() > before.len());
        }
        thread::sleep(Duration::from_millis(rng.u64(..2_000)));
        assert!(child.try_wait().unwrap().is_none(), "round {seed} did not resume");
        child.kill().unwrap();
        child.wait().unwrap();
        eventually("every child is gone", || sandbox.processes().is_empty());
        assert!(corpus(&sandbox).is_superset(&before), "round {seed}");
        sandbox.run(&format!("replay {finding}")).exits(1);
    }
    let report = sandbox.run("fuzz --clients revm,ethrex,leaks --cases 100 --json").json(1);
    let opened =
        count(&report["lanes"]["evm"]["corpus"]) + count(&report["lanes"]["devp2p"]["corpus"]);
    assert_eq!(opened as usize, corpus(&sandbox).len());
    assert!(opened as usize > first);
    sandbox.run("report").exits(0);
}

#[test]
fn kill_9_and_resuming_lose_nothing() {
    kill_and_resume(2);
}

#[test]
#[ignore = "a long campaign; run scripts/test --full"]
fn twenty_rounds_of_kill_9_and_resuming_lose_nothing() {
    kill_and_resume(20);
}

#[test]
fn a_full_disk_ends_the_campaign_and_loses_nothing() {
    const OWN_MOUNTS: [&str; 3] = ["unshare", "--map-root-user", "--mount"];
    let sandbox = Sandbox::with_canary("leaks");
    if sandbox.shell(&OWN_MOUNTS, "mkdir disk && mount -t tmpfs none disk").status != 0 {
        return skip("a full disk, since this user cannot mount a small one");
    }
    let finding = find_the_leak(&sandbox);
    for spare_kib in [8, 700, 1_500] {
        let before = corpus(&sandbox);
        let line = format!(
            r#"mount -t tmpfs none disk && cp -r dissent-out disk && rm -r dissent-out &&
            mount -o "remount,size=$(($(du -sk disk | cut -f1) + {spare_kib}))k" disk || exit 9
            "$DISSENT" fuzz --clients revm,ethrex,leaks --out disk/dissent-out
            status=$?
            cp -r disk/dissent-out . && exit $status"#
        );
        sandbox.shell(&OWN_MOUNTS, &line).fails(3, &["space"]);
        eventually("every child is gone", || sandbox.processes().is_empty());
        assert!(corpus(&sandbox).is_superset(&before));
        sandbox.run(&format!("replay {finding}")).exits(1);
    }
    sandbox.run("fuzz --clients revm,ethrex --cases 100 --json").json_with_ethrex(&sandbox);
}

#[test]
fn a_finding_replays_from_a_copy_of_its_folder_alone() {
    let (finder, receiver) = (Sandbox::with_canary("leaks"), Sandbox::with_canary("leaks"));
    let finding = find_the_leak(&finder);
    for name in finder.list(&finding) {
        receiver.write(&format!("a copy/{name}"), &finder.read(&format!("{finding}/{name}")));
    }
    drop(finder);
    let readme = receiver.read("a copy/README.md");
    let commands: Vec<_> =
        readme.lines().filter_map(|line| line.trim().strip_prefix("dissent ")).collect();
    assert_eq!(commands.len(), 2);
    for command in commands {
        let ran = receiver.shell(&[], &format!(r#"cd 'a copy' && "$DISSENT" {command}"#));
        assert!(ran.exits(1).stdout.contains("TLOAD"), "{}", ran.stdout);
    }
}

#[test]
fn writing_a_finding_again_keeps_the_users_notes() {
    let sandbox = Sandbox::with_canary("leaks");
    let finding = find_the_leak(&sandbox);
    let [notes, fixture] =
        ["fixture-by-hand.json", "fixture.json"].map(|name| format!("{finding}/{name}"));
    mark_unshrunk(&sandbox, &finding);
    sandbox.write(&notes, "mine");
    fs::remove_file(sandbox.path(&fixture)).unwrap();
    find_the_leak(&sandbox);
    assert!(sandbox.path(&fixture).exists());
    assert_eq!(sandbox.read(&notes), "mine");
}

#[test]
#[ignore = "a long campaign; run scripts/test --full"]
fn two_campaigns_with_live_nodes_do_not_collide() {
    let sandbox = Sandbox::bare();
    let start = |out| {
        sandbox
            .command(&format!("fuzz --lane devp2p --cases 20 --seed 1 --out {out} --json"))
            .spawn()
            .unwrap()
    };
    for child in ["first", "second"].map(start) {
        let report =
            crate::support::Ran::from(child.wait_with_output().unwrap()).json_with_ethrex(&sandbox);
        assert_eq!(report["lanes"]["devp2p"]["cases"], 20);
    }
}
