//! `dissent report`, as Chromium shows it.

use crate::support::{FIND_THE_LEAK, Ran, Sandbox};

const HOSTILE: &str = "</pre></svg><script>alert(1)</script><iframe src=x></iframe>";

/// The page once it has loaded, with no network.
fn in_chromium(sandbox: &Sandbox) -> String {
    sandbox.run("report dissent-out --out page.html").exits(0);
    let flags = "--headless --no-sandbox --disable-gpu --user-data-dir=profile --host-resolver-rules='MAP * ~NOTFOUND'";
    sandbox.shell(&[], &format!("chromium {flags} --dump-dom page.html")).exits(0).stdout.clone()
}

fn section<'a>(page: &'a str, id: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!(r#"<section id="{id}">"#)).unwrap();
    rest.split_once("</section>").unwrap().0
}

#[test]
fn the_page_shows_a_campaign_and_text_from_its_files_stays_text() {
    let sandbox = Sandbox::with_canary("leaks");
    let with_geth = Sandbox::new();
    let mut live =
        with_geth.command("fuzz --lane devp2p,faults --cases 6 --seed 1 --clients geth --out");
    Ran::from(live.arg(sandbox.path("dissent-out")).output().unwrap()).exits(0);
    let report = sandbox.run(FIND_THE_LEAK).json(1);
    let id = report["findings"][0]["id"].as_str().unwrap();
    let model = sandbox.read("dissent-out/models/geth.json");
    sandbox.write(
        "dissent-out/models/other.json",
        &model.replace("kept", HOSTILE).replace("shaken", HOSTILE),
    );
    sandbox.write("dissent-out/models/other.dot", "");
    let case = format!("dissent-out/findings/{id}/case.json");
    sandbox.write(&case, &sandbox.read(&case).replace("TLOAD", HOSTILE));

    let page = in_chromium(&sandbox);
    assert!(!page.contains("<script") && !page.contains("<iframe"));
    for id in ["findings", "models"] {
        assert!(section(&page, id).contains("&lt;script&gt;alert(1)"), "{id}");
    }
    assert!(section(&page, "findings").contains("<mark>"));
    let agreement = section(&page, "agreement");
    assert_eq!(agreement.matches("Agree in evm").count(), 2, "{agreement}");
    assert_eq!(agreement.matches("Differ").count(), 4, "{agreement}");
    assert_eq!(section(&page, "progress").matches("<svg").count(), 6);
    assert_eq!(section(&page, "models").matches("data:image/svg+xml").count(), 2);
    assert!(section(&page, "faults").contains(r#"class="event"#));
}

#[test]
fn a_skipped_client_is_never_shown_as_agreeing() {
    let sandbox = Sandbox::with_only("geth");
    sandbox.run("fuzz --fork Istanbul --cases 100 --seed 1").exits(0);
    let page = in_chromium(&sandbox);
    assert!(section(&page, "runs").contains("Skipped: it does not know Istanbul"));
    assert_eq!(section(&page, "agreement").matches("Not compared").count(), 4);
}

#[test]
fn a_folder_with_no_record_of_a_run_has_a_page_and_another_folder_has_none() {
    let sandbox = Sandbox::bare();
    sandbox.run("report").fails(2, &["dissent-out", "no campaign"]);
    sandbox.run("fuzz --lane evm --cases 10 --seed 1").exits(0);
    std::fs::remove_dir_all(sandbox.path("dissent-out/runs")).unwrap();
    sandbox.run("report").exits(0);
    assert!(sandbox.read("dissent-out/report.html").contains("no record of a run"));
}

#[test]
fn a_finding_that_repeats_under_another_id_still_parts_its_clients() {
    let sandbox = Sandbox::with_canary("leaks");
    sandbox.run(FIND_THE_LEAK).exits(1);
    sandbox.run("fuzz --lane evm --clients revm,leaks --seeds none --cases 1").exits(1);
    sandbox.write("dissent-out/runs/0.json", "");
    let page = in_chromium(&sandbox);
    assert_eq!(section(&page, "agreement").matches("Differ").count(), 2);
    assert!(!page.contains("does not list it"));
}
