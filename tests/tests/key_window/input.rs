//! Stdin is whole, or it does not reach the command.

use std::io::Write;

use operator_leash_tests::{Background, Outcome, Run};

use crate::server::{Server, WORK};

pub fn send(client: &mut Background, text: &str) {
    client.child().stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

/// Waits for the end with stdin still open.
fn wait(mut client: Background) -> Outcome {
    let _open = client.child().stdin.take();
    client.finish()
}

#[test]
#[ignore = "needs the test bed"]
fn stdin_arrives_whole_up_to_its_limit() {
    let server = Server::open("--no-approval");
    server.0.sh("head -c 64M /dev/zero | ssh rw wc -c").succeeds().prints("67108864");
    let over = server.0.sh("head -c 67108865 /dev/zero | ssh rw 'wc -c'");
    assert_eq!(over.exits(126).complains("over 64 MiB").stdout, "");
    server.ssh("wc -c").run().succeeds().prints("0");
}

#[test]
#[ignore = "needs the test bed"]
fn a_cut_connection_never_runs_half_a_line() {
    let server = Server::open("--no-approval");
    let cuts = [
        ("rw", "pkill -9 -x ssh"),
        ("rw", "pkill -x ssh"),
        ("rw", "pkill -9 -u operator-rw sshd"),
        ("rw", "pkill -u operator-rw sshd"),
        ("rw", "pkill -9 -x key-window"),
        ("shared", "pkill -9 -f '^ssh shared'"),
        ("shared", "ssh -O exit shared"),
    ];
    for (alias, cut) in cuts {
        if alias == "shared" && !server.holds("ssh -O check shared") {
            server.0.sh("ssh -MNf shared >/dev/null 2>&1").succeeds();
        }
        let mut client = server.0.command("ssh").args([alias, "sh -s"]).start();
        // More than the pipes and ssh's window hold, so the guard has begun to read.
        send(&mut client, &format!("touch half #{}", "x".repeat(8 << 20)));
        server.0.sh(cut).succeeds();
        server.wait_for_no_guard();
        assert!(!server.has_file("half"), "{cut}");
    }
    let reasons: Vec<_> = server.records("command").iter().map(|it| it["reason"].clone()).collect();
    assert_eq!(reasons, vec!["the connection was cut"; cuts.len()]);
}

#[test]
#[ignore = "needs the test bed"]
fn an_open_shell_takes_nothing_after_the_window() {
    let server = Server::open("--no-approval");
    let mut early = server.ssh("sh -s").start();
    send(&mut early, "touch early\n");
    let mut late = server.ssh("touch started; sh -s").start();
    server.wait_for_file("started");
    server.wait_for("test $(pgrep -c -x key-window-keep) -eq 2");

    server.lease("close").succeeds();
    wait(early).exits(126).complains("the window is closed");
    send(&mut late, "touch late\n");
    late.finish().exits(126).complains("the window is closed");
    assert!(!server.has_file("early") && !server.has_file("late"));
}

#[test]
#[ignore = "needs the test bed"]
fn a_silent_stdin_neither_hangs_nor_passes_for_an_empty_file() {
    let server = Server::open("--no-approval");
    let reader = server.ssh("trap '' TERM; sed '' >>draft; mv draft final").start();
    let writer = server.ssh("id -un >name; cat name").start();
    wait(server.ssh("echo hello").start()).succeeds().prints("hello");
    wait(reader).exits(126).complains("waiting for input").complains("ssh -n");
    assert!(!server.has_file("final"));
    wait(writer).succeeds().prints("operator-rw").complains("for none, use ssh -n");
}

#[test]
#[ignore = "needs the test bed"]
fn only_a_shell_that_really_runs_gets_its_input_recorded() {
    let server = Server::open("--no-approval");
    server.ssh("cat >key; grep -cE '/(bash|sh)$' /etc/passwd").run_with("SECRET").succeeds();
    server.0.sh("cat /var/log/operator/operator.jsonl").never_shows("SECRET");
    server.ssh("sh -c 'umask 077; sh'").run_with("echo script").succeeds();
    assert_eq!(server.records("command")[1]["stdin"], "echo script");
}

#[test]
#[ignore = "needs the test bed"]
fn a_pipeline_that_goes_on_in_the_next_line_needs_no_input() {
    let server = Server::open("--no-approval");
    let mut client = server.ssh("echo a |\nsort").start();
    let _open_and_silent = client.child().stdin.take();
    client.finish().succeeds().prints("a");
}

#[test]
#[ignore = "needs the test bed"]
fn late_input_is_recorded_and_delivered_whole() {
    let server = Server::open("--no-approval --log-stdin");
    let mut client = server.ssh("sed '' >>file").start();
    server.wait_for_file("file");
    send(&mut client, "slow to come");
    client.finish().succeeds();
    assert_eq!(server.0.read(&format!("{WORK}/file")), "slow to come");
    assert_eq!(server.records("stdin")[0]["stdin"], "slow to come");

    let mut client = server.ssh("sed '' >>draft; mv draft final").start();
    server.wait_for_file("draft");
    server.0.sh("pkill -9 -x ssh").succeeds();
    client.child().wait().unwrap();
    server.wait_for_no_guard();
    assert!(!server.has_file("final"));
}

#[test]
#[ignore = "needs the test bed"]
fn text_that_holds_a_mask_is_refused_before_the_owner_is_asked() {
    const COPY: &str = "port = 5432\npassword = [masked]\n";
    let server = Server::open("--no-approval");
    server.0.write("/run/answer", "exit 0");
    server.0.write(&format!("{WORK}/conf"), "password = hunter2\n");
    server.0.sh(&format!("chown operator-rw {WORK}/conf")).succeeds();
    let is_refused = |outcome: Outcome| {
        outcome.exits(126).complains("holds [masked]").complains("change only the lines");
    };
    for approval in ["--no-approval", "--approver approver"] {
        server.0.sh(&format!("key-window install-guard {approval}")).succeeds();
        is_refused(server.ssh("cat >conf").run_with(COPY));
        // Across two reads of 64 KiB.
        is_refused(server.ssh("cat >conf").run_with("x".repeat((64 << 10) - 4) + "[masked]"));
        is_refused(server.ssh(&format!("cat >conf <<'END'\n{COPY}END")).run());
        is_refused(server.ssh("echo 'password = [masked]' >conf").run());
        assert!(server.records("ask").is_empty());

        let mut late = server.ssh("sed '' >>draft; mv draft conf").start();
        server.wait_for(&format!("rm {WORK}/draft"));
        send(&mut late, COPY);
        is_refused(late.finish());
        assert!(server.records("ask").iter().all(|ask| ask["stdin_bytes"] == 0));

        let shown = server.ssh(r"cat conf; printf '[%s]' masked").run().succeeds();
        assert_eq!(shown.stdout, "password = hunter2\n[masked]");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_masked_copy_that_comes_late_does_not_empty_the_file() {
    let server = Server::open("--no-approval");
    server.ssh("cat >conf").run_with("password=real").succeeds();
    for line in [
        "cat >conf",
        "tee conf",
        "sh -c 'dd of=conf'",
        "sed s/a/b/ >conf",
        "tr a b | tee conf",
        "cat >conf; wc <conf",
    ] {
        let copy = format!("(sleep 1; echo 'password=[masked]') | ssh rw \"{line}\"");
        server.0.sh(&copy).exits(126).complains("could overwrite a real secret");
    }
    assert_eq!(server.0.read(&format!("{WORK}/conf")), "password=real");
}
