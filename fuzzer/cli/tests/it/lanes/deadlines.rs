//! Time limits follow the size of the work, and each client's manifest.

use crate::support::{Sandbox, repository};
use dissent_clients::{Attachment, Catalog, Quirks};
use dissent_process::{Limits, Wait};
use std::time::Duration;

#[test]
#[ignore = "4,200 blocks; run scripts/test --full"]
fn the_longest_scenario_is_no_hang() {
    let block =
        "[[block]]\ngap = 20\ntransactions = [{ from = 'a', to = 'counter', gas = 30000 }]\n";
    let scenario = format!(
        "version = 1\ntitle = 'The longest'\nfork = 'Osaka'\nnodes = ['n']\nsteps = [{{ give = 200 }}]\n\
         [accounts.a]\n[contracts.counter]\ncode = 'sstore(0, add(1, sload(0)))'\n\
         [expect.counter]\nstorage = {{ 0 = 200 }}\n{}",
        block.repeat(200)
    );
    let sandbox = Sandbox::new();
    sandbox.write("longest.toml", &scenario);
    assert_eq!(
        sandbox.run("replay longest.toml --clients revm,ethrex --json").json(0)["passed"],
        1
    );
}

#[test]
fn a_node_attached_as_a_client_has_its_quirks_and_timeouts_and_a_stranger_may_be_any_client() {
    let sandbox = Sandbox::new();
    sandbox.write("secret", &"1".repeat(64));
    let attachment = Attachment {
        enode: format!("enode://{}@127.0.0.1:1", "1".repeat(128)),
        engine: "127.0.0.1:2".into(),
        jwt_secret: sandbox.path("secret"),
        http: None,
    };
    let catalog = Catalog::open().unwrap();
    let [geth, ethrex, besu, stranger] = ["geth", "ethrex", "besu", "node"]
        .map(|name| catalog.attach(name, &attachment, false).unwrap());
    assert!(geth.quirks.blocking_forkchoice && stranger.quirks.blocking_forkchoice);
    let own =
        Quirks { keeps_chain_in_memory: true, max_reorg_depth: Some(96), ..Quirks::default() };
    assert_eq!(ethrex.quirks, own);
    let recovery = |client: &dissent_clients::Client| {
        client.timer(Limits::default()).budget(Wait::Recover { blocks: 1 })
    };
    assert!(recovery(&geth) >= recovery(&ethrex) + Duration::from_secs(60));
    assert_eq!(recovery(&stranger), recovery(&geth).max(recovery(&besu)));
}

#[test]
fn an_unknown_quirk_or_timeout_is_refused() {
    let manifest = std::fs::read_to_string(repository("clients/geth.toml")).unwrap();
    for (key, typo) in [("blocking_forkchoice =", "blocks_forkchoice ="), ("\npeer =", "\npeers =")]
    {
        let sandbox = Sandbox::bare();
        sandbox.write("home/manifests/geth.toml", &manifest.replace(key, typo));
        sandbox.run("clients list").fails(2, &[typo.trim_matches(['\n', ' ', '='])]);
    }
}
