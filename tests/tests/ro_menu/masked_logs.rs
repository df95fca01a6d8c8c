//! No format, filter or start that the caller chooses parts a secret from the message that marks it.

use operator_leash_tests::{Machine, wait_until};

use crate::installed::{ask, installed_server};
use crate::masked_server::{SECRET, START_DOCKER};

/// Asks for each line, and reports all that show a secret or lack `wanted`.
fn assert_hidden(machine: &Machine, wanted: &str, lines: impl IntoIterator<Item = String>) {
    let answers = lines.into_iter().map(|line| (ask(machine, &line), line));
    let wrong = answers.filter_map(|(answer, line)| {
        let text = answer.stdout + &answer.stderr;
        (text.contains(SECRET) || !text.contains(wanted)).then(|| format!("$ {line}\n{text:.600}"))
    });
    let wrong: Vec<String> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn log(machine: &Machine, script: &str) {
    machine.sh(&format!("{script}\nlogger -t last done")).succeeds();
    wait_until("the journal has it", || machine.holds("journalctl -t last | grep -q done"));
}

#[test]
#[ignore = "needs the test bed"]
fn no_format_or_filter_of_the_journal_parts_a_secret_from_its_context() {
    let machine = installed_server();
    // The programs take turns, and each message comes from a process of its own.
    log(
        &machine,
        r#"say() { logger -p "$1" -t app -- "$2"; logger -t other 'in between'; }
        say user.info 'Your password is:'; say local0.err Zq7xLine1
        say user.info "$(printf '\033[1mpassword\033[0m: |')"; say local0.err '  Zq7x: (one) two three'
        say user.info 'port: 1'
        say user.info ' name | password'; say user.info '------+---------'; say local0.err ' ann  | Zq7x b'
        say user.info "PASSWORD='"; say local0.err 'Zq7x and some words'; say user.info "'"
        say local0.err 'it failed:'; say local0.err '  no such host'"#,
    );
    let formats = ["short", "short-monotonic", "cat", "verbose", "json", "json-pretty"];
    let choices = ["", "-r", "-p err", "-r -p err -g .", "--facility local0", "PRIORITY=3 -n 5"];
    let lines = formats.iter().flat_map(|format| {
        choices.map(|choice| format!("journalctl -t app -t other -o {format} {choice}"))
    });
    assert_hidden(&machine, "no such host", lines);
    let process = machine.sh("journalctl -t app -o json -g Line1 | grep -o '_PID...[0-9]*'").stdout;
    let process = process.trim_start_matches(|c: char| !c.is_ascii_digit()).trim();
    assert_hidden(&machine, "[masked]", [format!("journalctl _PID={process}")]);
    let bare = ask(&machine, "journalctl -t other -n 2 -o cat").stdout;
    assert_eq!(bare, "in between\nin between\n");
}

#[test]
#[ignore = "needs the test bed"]
fn the_format_cat_prints_what_journalctl_prints() {
    let machine = installed_server();
    log(
        &machine,
        r"printf 'MESSAGE=a:\tb\nMESSAGE=\nMESSAGE=  [c]\nSYSLOG_IDENTIFIER=app' | logger --journald
        logger -t app ''; logger -t app '[d] e: f'",
    );
    for flags in ["-t app", "-rt app --show-cursor", "-t none", "-xu ssh -n +2", "-F PRIORITY"] {
        let line = format!("journalctl -o cat {flags}");
        assert_eq!(ask(&machine, &line).stdout, machine.sh(&line).stdout, "{line}");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn what_could_be_a_value_is_masked_where_its_context_is_too_far_back() {
    let machine = installed_server();
    log(
        &machine,
        r#"(echo '<6>Your password is:'; echo '<3>Zq7xLine1'; echo '<3>it failed'
          echo 'user,password'; seq 2500 | sed 's/.*/Ann Lee,Zq7x &/'; echo the end) | systemd-cat -t table
        (echo 'password: |'; seq 2500 | sed 's/.*/  Zq7x: (&) a b/'; echo the end) | systemd-cat -t block
        until [ "$(journalctl -t table -t block | grep -c 'the end')" = 2 ]; do sleep 0.2; done"#,
    );
    let lines = ["-t table -n 5", "-t table -rn 5", "-t block -n 5", "-t block -n 5 -o json"];
    assert_hidden(&machine, "the end", lines.map(|it| format!("journalctl {it}")));
    assert_hidden(&machine, "it failed", ["journalctl -t table -p err".into()]);
}

#[test]
#[ignore = "needs the test bed"]
fn no_filter_parts_an_old_value_from_what_its_process_logged_with_it() {
    let machine = installed_server();
    log(
        &machine,
        r#"(printf '<3>%s\n' "PASSWORD='" 'Zq7x and some words' 'Zq7x and some more' "'" 'it failed'
          seq 2500 | sed 's/.*/request & was served/'; echo the end) | systemd-cat -t app
        until journalctl -t app -n 1 | grep -q 'the end'; do sleep 0.2; done"#,
    );
    let filters = ["-p err", "PRIORITY=3", "-p 3..3 _TRANSPORT=stdout"];
    let choices = ["", "-n 3", "-rn 4", "-n 3 -o json", "-n 3 --since -1h", "-n 3 -g ."];
    let lines = filters.map(|filter| choices.map(|it| format!("journalctl -t app {filter} {it}")));
    assert_hidden(&machine, "it failed", lines.concat());
}

#[test]
#[ignore = "needs the test bed"]
fn the_start_of_a_containers_log_does_not_wait_for_its_end() {
    let machine = installed_server();
    // The real docker, whose log then never ends.
    let script = r#"say 'PASSWORD="'; say 'no host "' >&2; say 'Zq7x and some words'
        say '"'; /bin/busybox seq 30000"#;
    run_container(&machine, "", script);
    machine.sh("mv /usr/bin/docker /usr/bin/real-docker").succeeds();
    machine.write(
        "/usr/bin/docker",
        "#!/bin/sh\n/usr/bin/real-docker \"$@\"\nwhile echo more; do sleep 0.1; done\n",
    );
    machine.sh("chmod 755 /usr/bin/docker").succeeds();
    let answer = ask(&machine, "docker logs app 2>&1 | head -n 6");
    answer.succeeds().prints("\n1\n2\n3\n").never_shows(SECRET);
}

#[test]
#[ignore = "needs the test bed"]
fn no_flag_or_redirect_of_a_containers_log_parts_a_secret_from_its_context() {
    let machine = installed_server();
    let script = r#"say() { echo "$1"; /bin/busybox sleep 0.2; }
        say 'password: |'; say 'an error in between' >&2; say '  Zq7x: (one) two three'
        say 'name | password'; say '-----+---------'; say 'ann | NULL'; say 'bob | Zq7x b'
        say 'environment:'; say '- A=Zq7x'; say 'routes:'; say '  a: /shop'"#;
    machine.write("/srv/app/script", script);
    machine.write(
        "/srv/app/compose.yml",
        "services:\n  web:\n    image: busybox\n    network_mode: none\n    volumes: [/srv/app:/app]\n    \
         command: [/bin/busybox, sh, /app/script]\n",
    );
    machine.sh(&format!("{START_DOCKER}\ndocker compose -f /srv/app/compose.yml up")).succeeds();
    let choices = ["", "-t", "2>&1", "-t 2>&1", "--tail 9", "--tail 5 -t", "--tail 4 2>&1"];
    assert_hidden(&machine, "  a: /shop", choices.map(|it| format!("docker logs app-web-1 {it}")));
    let choices = ["", "-t --tail 5", "--no-log-prefix --tail 4"];
    let compose = choices.map(|it| format!("docker compose -f /srv/app/compose.yml logs {it}"));
    assert_hidden(&machine, "  a: /shop", compose);
}

#[test]
#[ignore = "needs the test bed"]
fn a_quote_on_a_containers_stderr_does_not_end_a_value_on_its_stdout() {
    let machine = installed_server();
    let script = r#"say 'PASSWORD="'; say 'no host "' >&2; say 'Zq7x and some words'
        say '"'; say 'the end'"#;
    run_container(&machine, "", script);
    assert_hidden(&machine, "the end", ["docker logs app 2>&1".into()]);
}

#[test]
#[ignore = "needs the test bed"]
fn no_format_or_filter_of_dmesg_parts_a_secret_from_its_context() {
    let machine = installed_server();
    // The kernel is shared with the host, so the real dmesg reads a file.
    machine.write(
        "/srv/kernel",
        "<14>[    1.000000] password: |\n<27>[    2.000000]   Zq7x: (one) two\n\
         <86>[    3.000000] Your password is:\n<11>[    4.000000] Zq7xLine1\n\
         <3>[    5.000000] it failed:\n<3>[    6.000000]   no such disk\n",
    );
    machine.sh("mv /usr/bin/dmesg /usr/bin/real-dmesg").succeeds();
    machine.write("/usr/bin/dmesg", "#!/bin/sh\nexec /usr/bin/real-dmesg -F /srv/kernel \"$@\"\n");
    machine.sh("chmod 755 /usr/bin/dmesg; chmod 644 /srv/kernel").succeeds();
    let formats = ["", "-T", "-t", "-H", "-d", "-x", "-xT", "-xt", "--time-format iso", "-x -L"];
    let lines = formats.iter().flat_map(|it| ["", "-l err"].map(|by| format!("dmesg {it} {by}")));
    assert_hidden(&machine, "  no such disk", lines);
    ask(&machine, "dmesg -xt").prints("kern  :err   : it failed:\n");
}

#[test]
#[ignore = "needs the test bed"]
fn no_format_or_length_of_a_status_parts_a_secret_from_its_context() {
    let machine = installed_server();
    machine.write("/srv/said", "password: |\n  Zq7x: (one) two\n  Zq7x b\nroutes:\n  a: /shop\n");
    machine.sh("systemd-run -u app sh -c 'cat /srv/said; exec sleep 600'").succeeds();
    wait_until("the journal has it", || machine.holds("journalctl -u app | grep -q /shop"));
    let choices = ["", "-n 3", "-n 1", "-o cat", "-o cat -n 3"];
    assert_hidden(&machine, "  a: /shop", choices.map(|it| format!("systemctl status app {it}")));
    ask(&machine, "systemctl status app -o cat").prints("\nroutes:\n  a: /shop\n");
}

/// Runs a script in the container `app`, to its end.
fn run_container(machine: &Machine, flags: &str, script: &str) {
    let say = r#"say() { echo "$1"; /bin/busybox sleep 0.2; }"#;
    machine.write("/srv/app/script", format!("{say}\n{script}"));
    let run = format!("docker run {flags} --name app --network none -v /srv/app:/app busybox");
    machine.sh(&format!("{START_DOCKER}\n{run} /bin/busybox sh /app/script >/dev/null")).succeeds();
}

#[test]
#[ignore = "needs the test bed"]
fn no_piece_of_a_containers_long_line_shows_without_its_start() {
    let machine = installed_server();
    // Docker stores a line in pieces of 16 KiB, and the stderr comes between two of them.
    run_container(
        &machine,
        "",
        r#"printf '%16368s password="a b c Zq7x and' ''; /bin/busybox sleep 0.2; say 'no host' >&2
        say ' more" port=1'; printf '%16372s token=a1b2c3Zq7x port=2\n' ''
        printf 'token="%040000d Zq7x and so on"\n' 1; say 'the end'"#,
    );
    let choices = ["", "2>&1", "--tail 2", "--tail 3", "--tail 5", "--tail 7", "--tail 9 2>&1"];
    let lines = choices.map(|it| ["", "-t"].map(|times| format!("docker logs app {times} {it}")));
    assert_hidden(&machine, "the end", lines.concat());
    let whole = ["", "2>&1", "-t", "--tail 4"].map(|it| format!("docker logs app {it}"));
    assert_hidden(&machine, "token=\"[masked]\"", whole);
}

#[test]
#[ignore = "needs the test bed"]
fn no_piece_shows_of_a_long_line_that_docker_has_made_longer() {
    let machine = installed_server();
    // A stray byte, and each half of a character that a piece's end cuts, are stored as three bytes.
    run_container(
        &machine,
        "",
        r#"printf '\377%16371s token=a1b2c3Zq7x port=2\n' ''
        printf '%16376s token="\303\251 Zq7x and so on"\n' ''
        printf '%16376s token="[Zq7x and more] and so on"\n' ''; say 'the end'"#,
    );
    let choices = ["", "2>&1", "--tail 2", "--tail 4", "--tail 6", "--tail 6 2>&1"];
    let lines = choices.map(|it| ["", "-t"].map(|times| format!("docker logs app {times} {it}")));
    assert_hidden(&machine, "the end", lines.concat());
}

#[test]
#[ignore = "needs the test bed"]
fn a_terminal_or_a_stray_byte_does_not_part_a_containers_line_from_its_context() {
    let machine = installed_server();
    let script = r#"say 'PASSWORD="'; printf 'Zq7x and some words \1\377\n'
        say 'Zq7x and some more'; say '"'; /bin/busybox seq 2; say 'the end'"#;
    // The default driver would replace the stray byte.
    run_container(&machine, "-t --log-driver local", script);
    let choices = ["", "2>&1", "-t 2>&1", "--tail 6", "--tail 5 2>&1"];
    assert_hidden(&machine, "the end", choices.map(|it| format!("docker logs app {it}")));
    for empty in ["--tail 0", "--tail 0 2>&1", "--since 2999-01-01", "--until 2001-01-01 2>&1"] {
        assert_eq!(ask(&machine, &format!("docker logs app {empty}")).succeeds().stdout, "");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_value_that_goes_on_while_the_log_is_read_stays_hidden() {
    let machine = installed_server();
    log(&machine, r#"logger -t app "PASSWORD='"; logger -t other 'it has started'"#);
    // The real journalctl, which finds new messages only when it is run for the answer.
    machine.sh("mv /usr/bin/journalctl /usr/bin/real-journalctl").succeeds();
    machine.write(
        "/usr/bin/journalctl",
        "#!/bin/sh\ncase \"$*\" in *--lines=1002*) set -- \"$@\" --until=@$(cat /srv/then) ;; esac\n\
         exec /usr/bin/real-journalctl \"$@\"\n",
    );
    machine
        .sh("chmod 755 /usr/bin/journalctl; date +%s.%6N >/srv/then; chmod 644 /srv/then")
        .succeeds();
    machine.sh("logger -t app 'Zq7x and some words'; logger -t other 'it is ready'").succeeds();
    wait_until("the journal has it", || machine.holds("journalctl -t other | grep -q ready"));
    machine.sh("logger -t app 'Zq7x and some more'").succeeds();
    wait_until("the journal has it", || machine.holds("journalctl -t app | grep -q more"));
    assert_hidden(&machine, "[masked]", ["journalctl -t app -n 2".into()]);
    assert_hidden(&machine, "it is ready", ["journalctl -t other -n 2".into()]);
}

#[test]
#[ignore = "needs the test bed"]
fn no_other_flag_or_field_of_the_journal_parts_an_old_value_from_its_first_line() {
    let machine = installed_server();
    log(
        &machine,
        r#"noise() { (seq 2500 | sed 's/.*/request & was served/'; echo "$1") | systemd-cat -t app
            until journalctl -t app | grep -q "$1"; do sleep 0.2; done; }
        say() { printf 'SYSLOG_IDENTIFIER=app\nCODE_LINE=%s\nMESSAGE=%s' "$@" | logger --journald; }
        noise first; say 1 "PASSWORD='"; sleep 1; date +%s.%6N >/srv/then
        say 2 'Zq7x and some words'; say 3 "'"; noise second
        printf 'password: caf\351\1\n  Zq7x: (one) two\nit failed\n' | systemd-cat -t blob
        until journalctl -t blob | grep -q failed; do sleep 0.2; done"#,
    );
    let since = format!("--since @{}", machine.sh("cat /srv/then").stdout.trim());
    let choices = [
        "",
        "--no-tail",
        "--no-tail -r",
        "--no-tail -n 2503",
        "-e",
        "-n +1",
        "-n all",
        "-g words",
        "-m",
    ];
    let lines = choices.map(|it| format!("journalctl -t app {since} {it} | grep -v served"));
    let blobs = ["", "-n 2", "-r", "-a", "-o cat", "-o json", "-o verbose"];
    let blobs = blobs.map(|it| format!("journalctl -t blob {it}"));
    assert_hidden(&machine, "", lines.into_iter().chain(["journalctl CODE_LINE=2".into()]));
    assert_hidden(&machine, "it failed", blobs);
}
