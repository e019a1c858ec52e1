//! What dissent gives someone at a shell.

use crate::support::Sandbox;

#[test]
fn a_terminal_gets_tables_and_a_pipe_gets_plain_lines() {
    let sandbox = Sandbox::with_copy();
    let fuzz = r#""$DISSENT" fuzz --lane evm --clients revm,copy --seed 1 --cases 2000"#;
    let on_terminal = sandbox.shell(&[], &format!("TERM=xterm script -qec '{fuzz}' /dev/null"));
    let shown = &on_terminal.exits(0).stdout;
    assert!(shown.contains("FEATURES") && shown.contains('\u{1b}'), "{shown}");
    let piped = sandbox.shell(&[], &format!("{fuzz} 2>&1"));
    assert!(!piped.exits(0).stdout.contains(['\u{1b}', '\r']), "{}", piped.stdout);
}

#[test]
fn bash_completes_commands_and_flags_and_no_internal_one() {
    let sandbox = Sandbox::bare();
    let complete = |words: &str| {
        sandbox.write(
            "complete.sh",
            &format!(
                r#"eval "$("$DISSENT" completions bash)"
            COMP_WORDS=(dissent {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _dissent dissent "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
            ),
        );
        sandbox.shell(&[], "bash complete.sh").exits(0).stdout.trim().to_owned()
    };
    assert_eq!(
        [complete("rep"), complete("fuzz --ju"), complete("work")],
        ["replay report", "--junit", ""]
    );
}

#[test]
fn the_printed_configuration_runs_as_it_is_and_with_a_line_switched_on() {
    let sandbox = Sandbox::bare();
    let text = sandbox.run("config").exits(0).stdout.replace("# seed = 1", "seed = 7");
    sandbox.write("dissent.toml", &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(
        sandbox.run("fuzz --config dissent.toml --lane evm --cases 5 --json").json(0)["seed"],
        7
    );
}

#[test]
fn the_bundled_scenarios_are_written_out_and_a_changed_one_is_left_alone() {
    let sandbox = Sandbox::bare();
    sandbox.write("mine/mulmod-by-zero.toml", "changed");
    assert!(sandbox.run("scenarios mine").exits(0).stderr.contains("left as it is"));
    assert_eq!(sandbox.read("mine/mulmod-by-zero.toml"), "changed");
    assert_eq!(sandbox.run("replay mine/transient-storage-leaks.toml --json").json(0)["passed"], 1);
}
