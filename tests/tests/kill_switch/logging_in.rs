//! Getting in, and getting root, where that takes more than a key.

use std::io::{BufRead, BufReader, Read, Write};

use operator_leash_tests::{Outcome, Run, wait_until};

use crate::bed::{Bed, CONFIG, FLAG, KEYS};

const PASSWORD: &str = r"it's a $ecret\n";

fn with_password(login: &str) -> Bed {
    let bed = Bed::new(login);
    bed.command("chpasswd").run_with(format!("admin:{PASSWORD}\n")).succeeds();
    bed
}

fn with_askpass(bed: &Bed, answer: &str, arguments: &str) -> Outcome {
    bed.write("/root/answer", format!("{answer}\n"));
    bed.write("/root/askpass", "#!/bin/sh\necho \"$1\" >>/root/prompts; cat /root/answer\n");
    bed.sh(&format!("chmod +x /root/askpass; SSH_ASKPASS=/root/askpass kill-switch --config {CONFIG} {arguments}"))
}

fn require_second_factor(bed: &Bed) {
    bed.configure_sshd(
        "KbdInteractiveAuthentication yes\nMatch User admin\n AuthenticationMethods publickey,keyboard-interactive",
    );
}

fn is_sudo_rs(bed: &Bed) -> bool {
    bed.holds("sudo --version 2>&1 | grep -q sudo-rs")
}

#[test]
#[ignore = "needs the test bed"]
fn a_sudo_password_is_asked_for_only_after_all_else_is_done() {
    let bed = with_password("admin");
    bed.allow_sudo("");
    bed.write("/root/.ssh/authorized_keys", bed.both());
    bed.switch("engage").exits(1).prints("NOT locked out: cannot become root").prints("terminal");
    assert_eq!(bed.read(KEYS), bed.owner_only());
    with_askpass(&bed, "wrong", "engage").exits(1).prints("cannot become root");
    assert_eq!(bed.read("/root/prompts"), "Your sudo password on admin: \n");

    bed.write(KEYS, bed.both());
    with_askpass(&bed, PASSWORD, "engage").succeeds().prints("locked out (2 key lines)\n");
    assert!(bed.exists(FLAG) && bed.read("/root/.ssh/authorized_keys") == bed.owner_only());
    with_askpass(&bed, PASSWORD, "restore").succeeds();
    with_askpass(&bed, PASSWORD, "drill admin").succeeds().prints("drill passed (2 key lines)");
    assert!(!bed.holds("journalctl | grep -F '$ecret'"));
}

#[test]
#[ignore = "needs the test bed"]
fn a_terminal_gets_the_prompts_after_the_other_servers() {
    let bed = with_password("admin");
    bed.allow_sudo("");
    require_second_factor(&bed);
    bed.add_host(
        "Host slow\n User root\n ProxyCommand sh -c 'sleep 1; exec busybox nc 127.0.0.1 22'",
    );
    bed.configure("[[server]]\nssh = 'admin'\n[[server]]\nssh = 'slow'");
    let engage = format!("timeout --foreground 60 kill-switch --config {CONFIG} engage");
    let mut terminal = bed.command("script").args(["-qec", &engage, "/dev/null"]).start();
    let mut screen = String::new();
    for prompt in ["Password: ", "sudo password on admin: "] {
        while !screen.ends_with(prompt) {
            let mut byte = [0];
            terminal.child().stdout.as_mut().unwrap().read_exact(&mut byte).expect(&screen);
            screen.push(byte[0].into());
        }
        assert!(screen.contains("slow: "), "{screen}");
        wait_until("echo is off", || {
            bed.holds("stty -F /proc/$(pgrep -x kill-switch)/fd/0 | grep -qw -- -echo")
        });
        writeln!(terminal.child().stdin.as_mut().unwrap(), "{PASSWORD}").unwrap();
    }
    terminal.finish().succeeds().prints("already out").never_shows("ecret");
}

#[test]
#[ignore = "needs the test bed"]
fn a_second_factor_works_through_askpass_or_a_shared_connection() {
    let bed = with_password("admin");
    bed.allow_sudo("NOPASSWD:");
    require_second_factor(&bed);
    bed.switch("engage").exits(1).prints("unreachable").prints("run this on a terminal");
    with_askpass(&bed, PASSWORD, "drill admin").succeeds();

    bed.add_host("Host admin\n ControlPath /root/admin");
    bed.ok("SSH_ASKPASS=/root/askpass SSH_ASKPASS_REQUIRE=force \
            ssh -F /root/pc/ssh_config -o BatchMode=no -fNM admin >/dev/null 2>&1");
    bed.restart_sshd();
    bed.switch("engage").succeeds().prints("locked out (1 key line)");
    assert!(bed.master_works("admin"));
}

#[test]
#[ignore = "needs the test bed"]
fn a_key_with_a_passphrase_works() {
    let bed = Bed::new("root");
    bed.ok("ssh-keygen -qp -a 1 -N 'open sesame' -f /root/pc/owner");
    with_askpass(&bed, "open sesame", "engage").succeeds().prints("locked out (1 key line)");
}

#[test]
#[ignore = "needs the test bed"]
fn hardened_sudoers_give_root_or_sudos_own_reason() {
    let bed = with_password("admin");
    // sudo-rs has only this one of these settings.
    let settings = if is_sudo_rs(&bed) {
        "use_pty"
    } else {
        "use_pty, requiretty, log_input, log_output, umask=077"
    };
    bed.write("/etc/sudoers.d/00-site", format!("Defaults {settings}\n"));
    for tags in ["NOPASSWD:", ""] {
        bed.allow_sudo(tags);
        with_askpass(&bed, PASSWORD, "engage").succeeds().prints("locked out (1 key line)\n");
        assert_eq!(bed.ok(&format!("stat -c %a {FLAG}")), "644\n");
        with_askpass(&bed, PASSWORD, "restore").succeeds();
    }
    if !is_sudo_rs(&bed) {
        bed.allow_sudo("NOPASSWD: NOEXEC:");
        bed.switch("engage").exits(1).prints("cannot become root: sh: 1: id: Permission denied");
        bed.allow_sudo("NOPASSWD:");
        bed.ok("rm /usr/bin/script");
        bed.switch("engage")
            .exits(1)
            .prints("cannot become root: sudo: sorry, you must have a tty");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn what_pam_prints_under_sudo_is_passed_over() {
    let bed = with_password("admin");
    // As `pam_lastlog showfailed` does, this prints although sudo asks PAM for silence.
    bed.ok("echo 'session optional pam_exec.so stdout /bin/cat /etc/greeting' >>/etc/pam.d/sudo");
    bed.write("/etc/greeting", "\nLast login: yesterday\n");
    if !is_sudo_rs(&bed) {
        bed.write("/etc/sudoers.d/00-site", "Defaults log_input, log_output\n");
    }
    for tags in ["NOPASSWD:", ""] {
        bed.allow_sudo(tags);
        with_askpass(&bed, PASSWORD, "engage").succeeds().prints("locked out (1 key line)\n");
        assert!(bed.exists(FLAG));
        with_askpass(&bed, PASSWORD, "restore").succeeds();
    }
}

#[test]
#[ignore = "needs the test bed"]
fn engage_keeps_trying_while_sshd_turns_connections_away() {
    let bed = Bed::new("root");
    bed.configure_sshd("MaxStartups 1");
    let mut idle = bed.command("busybox").args(["nc", "127.0.0.1", "22"]).start();
    BufReader::new(idle.child().stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let mut engage = bed.command("kill-switch").args(["--config", CONFIG, "engage"]).start();
    let said = BufReader::new(engage.child().stderr.as_mut().unwrap()).lines().next();
    assert!(said.unwrap().unwrap().contains("sshd is busy, or has a penalty"));
    bed.ok("pkill -x busybox");
    engage.finish().succeeds().prints("locked out");

    if bed.holds("sshd -T | grep -qi persourcepenalties") {
        bed.configure_sshd("PerSourcePenalties authfail:4s min:1s");
        bed.ssh("op-admin true").exits(255).complains("Permission denied");
        wait_until("the penalty is in force", || {
            !bed.holds("ssh -F /root/pc/ssh_config root true")
        });
        bed.switch("engage").succeeds().complains("trying again");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn many_servers_behind_one_jump_host_do_not_set_off_its_defences() {
    let bed = Bed::new("root");
    bed.start_dropbear();
    bed.configure_sshd("MaxStartups 2");
    bed.add_host("Host far*\n Port 2222\n ProxyJump admin");
    bed.configure(&(0..4).map(|n| format!("[[server]]\nssh = 'far{n}'\n")).collect::<String>());
    bed.switch("status").succeeds().never_shows("trying again");

    bed.write(KEYS, "");
    bed.switch("engage").exits(1).complains("4 of 4 servers NOT confirmed");
    let failures = || bed.sh("journalctl | grep -c 'authenticating user admin'").stdout;
    wait_until("sshd has logged the failure", || failures() != "0\n");
    assert_eq!(failures(), "1\n");

    bed.add_host("Host far*\n ProxyCommand ssh -v -F /root/pc/ssh_config -W %h:%p admin");
    bed.switch("engage").exits(1).complains("4 of 4 servers NOT confirmed");
    wait_until("sshd has logged the failure", || failures() != "1\n");
    assert_eq!(failures(), "2\n");
}

#[test]
#[ignore = "needs the test bed"]
fn a_dead_jump_host_costs_no_server_that_has_another() {
    let bed = Bed::new("root");
    bed.add_host("Host gate.dead*\n Port 9\nHost gate.*\n User admin");
    bed.add_host("Host dead* far\n User root\n ProxyJump gate.%n");
    let servers = ["dead0", "dead1", "far", "dead2", "dead3"];
    bed.configure(&servers.map(|it| format!("[[server]]\nssh = '{it}'\n")).concat());
    bed.switch("engage").exits(1).prints("far: locked out");
}
