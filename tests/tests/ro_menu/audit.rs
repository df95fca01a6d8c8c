use std::fs;

use operator_leash_tests::{Run, write};
use sha2::{Digest, Sha256};

use crate::{EVERY_MENU, Server};

#[test]
fn a_command_is_recorded_before_it_runs_and_after() {
    let server =
        Server::with_menu("[[command]]\nname = 'peek'\nrun = ['cat', 'FOLDER/audit.jsonl']");
    let seen = server.ask("sudo  peek").succeeds().stdout;
    server.ask("reboot").exits(126);

    let [before, after, refused] = &server.records()[..] else { panic!("{:?}", server.records()) };
    assert_eq!(&serde_json::from_str::<serde_json::Value>(&seen).unwrap(), before);
    for (field, value) in [
        ("tool", "ro-menu"),
        ("key", "reader"),
        ("source", "127.0.0.1"),
        ("command", "sudo  peek"),
        ("verdict", "allow"),
    ] {
        assert_eq!(before[field], value);
    }
    assert!(before["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_eq!([&after["run"], &after["status"], &after["bytes"]], [1, 0, seen.len()]);
    assert_eq!([&refused["verdict"], &refused["command"]], ["refuse", "reboot"]);
}

#[test]
fn no_log_means_no_command() {
    let server = Server::with_menu(EVERY_MENU);
    fs::create_dir(server.path("audit.jsonl")).unwrap();
    server
        .ask("echo ran-anyway")
        .exits(125)
        .complains("cannot write the audit log")
        .never_shows("ran-anyway");
}

#[test]
fn a_long_refused_line_is_logged_cut_with_its_digest() {
    let server = Server::with_menu(EVERY_MENU);
    let line = format!("echo {}", "x".repeat(100_000));
    server.ask(&line).exits(126).complains("over 8 KiB");
    assert!(server.ask(&"y".repeat(8000)).exits(126).stderr.len() < 1000);
    assert_eq!(server.records()[0]["command_sha256"], hex::encode(Sha256::digest(&line)));
    assert!(fs::metadata(server.path("audit.jsonl")).unwrap().len() < 4000);
}

#[test]
fn the_breaker_stops_a_flood_and_logs_it_once() {
    let server = Server::with_menu(&format!("{EVERY_MENU}commands_per_minute = 2"));
    server.ask("true").succeeds();
    server.ask("reboot").exits(126);
    for _ in 0..3 {
        server
            .ask("echo ran-anyway")
            .exits(126)
            .complains("more than 2 commands in a minute")
            .never_shows("ran-anyway");
    }
    let events: Vec<_> = server.records().iter().map(|record| record["event"].clone()).collect();
    assert_eq!(events, ["command", "done", "command", "breaker"]);
}

#[test]
fn the_daily_budget_stops_the_log_from_growing() {
    let server = Server::with_menu(&format!("{EVERY_MENU}log_bytes_per_day = '2KiB'"));
    let statuses: Vec<_> = (0..12).map(|_| server.ask("true").status.unwrap()).collect();
    assert_eq!((statuses[0], statuses[11]), (0, 126));
    server.ask("true").complains("today's 2 KiB of audit log are used up");
    assert!(fs::metadata(server.path("audit.jsonl")).unwrap().len() < 3500);
}

#[test]
fn callers_at_once_make_one_chain() {
    let server = Server::with_menu(EVERY_MENU);
    server.ask("true").succeeds();
    let callers: Vec<_> = (0..8).map(|_| server.command("true").start()).collect();
    callers.into_iter().for_each(|caller| drop(caller.finish().succeeds()));
    assert_eq!(server.records().len(), 18);
}

#[test]
fn commands_go_on_after_a_torn_line() {
    let server = Server::with_menu(EVERY_MENU);
    write(server.path("audit.jsonl"), "{\"seq\":1,\"ti");
    server.ask("true").succeeds();
    let log = fs::read_to_string(server.path("audit.jsonl")).unwrap();
    assert!(log.lines().nth(1).unwrap().contains("\"event\":\"torn\""), "{log}");
}
