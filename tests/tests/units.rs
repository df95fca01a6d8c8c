//! The systemd units and their cron equivalents. log-shipper's are tested with it.
//!
//! systemd cannot boot in a throwaway machine without making cgroups on the host. So each
//! command line runs with its unit's capabilities, read-only files and network, and its
//! system calls are traced and then held against the unit's filters.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};

use operator_leash_tests::{Machine, Outcome, Run, repository, wait_until};

const TOOLS: [&str; 4] = ["ro-menu", "key-window", "ask-owner", "command-gate"];

fn deployed(name: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(name)).unwrap()
}

fn packaged(binaries: &[&str]) -> Machine {
    let machine = Machine::boot("host", binaries);
    for name in binaries {
        machine.sh(&format!("mv /usr/local/bin/{name} /usr/bin")).succeeds();
    }
    machine
}

struct Unit<'a> {
    machine: &'a Machine,
    name: String,
    text: String,
}

impl<'a> Unit<'a> {
    fn on(machine: &'a Machine, name: &str) -> Self {
        Self { machine, name: name.into(), text: deployed(&format!("systemd/{name}.service")) }
    }

    fn values(&self, key: &str) -> Vec<&str> {
        self.text.lines().filter_map(|line| line.strip_prefix(key)?.strip_prefix('=')).collect()
    }

    fn words(&self, key: &str) -> Vec<&str> {
        self.values(key).into_iter().flat_map(str::split_whitespace).collect()
    }

    /// A script that runs `command` as nearly as can be in the unit's sandbox.
    fn confined(&self, command: &str) -> String {
        let mut writable: Vec<String> =
            self.words("ReadWritePaths").into_iter().map(Into::into).collect();
        let mut script = String::new();
        for (key, base) in [("RuntimeDirectory", "/run"), ("StateDirectory", "/var/lib")] {
            let mode = self.words(&format!("{key}Mode")).pop().unwrap_or("755");
            for path in self.words(key).iter().map(|name| format!("{base}/{name}")) {
                script += &format!("install -d -m {mode} {path}\n");
                writable.push(path);
            }
        }
        script += &format!("exec 9>>/dev/shm/{}.trace\n", self.name);
        script.extend(writable.iter().map(|path| format!("mount --bind {path} {path}\n")));
        let capabilities =
            self.words("CapabilityBoundingSet").concat().to_lowercase().replace("cap_", ",+");
        script += &format!(
            "for path in / /run /root /home /srv /var/log; do mount -o remount,bind,ro $path; done
            mount -t tmpfs tmp /tmp; umask {}; cd /
            exec env -i PATH=$PATH strace -f -qq -A -o /dev/fd/9 setpriv --no-new-privs --bounding-set -all{capabilities} {command}",
            self.words("UMask")[0]
        );
        let network = if self.words("PrivateNetwork") == ["yes"] { "--net" } else { "" };
        format!("unshare --mount {network} sh -ec {}", shell_words::quote(&script))
    }

    fn run(&self, key: &str) -> Outcome {
        let lines: Vec<_> = self.values(key).into_iter().map(|line| self.confined(line)).collect();
        assert!(!lines.is_empty());
        self.machine.sh(&lines.join("\n"))
    }

    fn start(&self, announcement: &str) {
        for line in self.values("ExecStartPre") {
            self.machine.sh(line.strip_prefix('+').unwrap()).succeeds();
        }
        let (start, said) =
            (self.confined(self.values("ExecStart")[0]), format!("/dev/shm/{}", self.name));
        self.machine.sh(&format!("{start} >{said} 2>&1 &")).succeeds();
        let speaks = format!("grep ^key-window: {said}");
        wait_until("the service speaks", || self.machine.sh(&speaks).status == Some(0));
        self.machine.sh(&format!("cat {said}")).prints(announcement);
    }

    fn allowed_calls(&self, name: &str, allowed: &mut BTreeSet<String>) {
        if allowed.insert(name.into()) && name.starts_with('@') {
            let listed =
                self.machine.command("systemd-analyze").args(["syscall-filter", name]).run();
            for line in listed.succeeds().stdout.lines().map(str::trim) {
                self.allowed_calls(line, allowed);
            }
        }
    }

    #[track_caller]
    fn assert_within_filters(&self) {
        let mut allowed = BTreeSet::new();
        self.words("SystemCallFilter")
            .iter()
            .for_each(|name| self.allowed_calls(name, &mut allowed));
        allowed.extend(self.words("RestrictAddressFamilies").into_iter().map(String::from));
        let trace = self.machine.read(&format!("/dev/shm/{}.trace", self.name));
        let calls =
            trace.lines().filter_map(|line| line.split_whitespace().nth(1)?.split_once('('));
        let used: BTreeSet<&str> = calls
            .map(|(call, first)| if call == "socket" { first.trim_end_matches(',') } else { call })
            .collect();
        assert!(used.contains("execve"));
        let outside: Vec<_> = used.into_iter().filter(|name| !allowed.contains(*name)).collect();
        assert!(outside.is_empty(), "{} would be refused {outside:?}", self.name);
    }
}

/// The tool's nightly check passes, by timer and by cron, and fails once `damage` is done.
#[track_caller]
fn check_notices(machine: &Machine, tool: &str, damage: &str) {
    let unit = Unit::on(machine, &format!("{tool}-check"));
    let table = deployed(&format!("cron/{tool}-check"));
    let lines: Vec<_> =
        table.lines().filter_map(|line| Some(line.split_once(" * root ")?.1)).collect();
    assert_eq!(lines.len(), unit.values("ExecStart").len());
    let cron = || {
        let mut sh = machine.command("env");
        sh.args(["-i", "HOME=/root", "PATH=/usr/bin:/bin", "sh", "-ec", &lines.join("\n")]).run()
    };
    machine.command("test").arg("-e").args(unit.values("ConditionPathExists")).run().succeeds();
    unit.run("ExecStart").succeeds();
    unit.assert_within_filters();
    let quiet = cron().succeeds();
    assert_eq!(quiet.stdout + &quiet.stderr, "");

    machine.sh(damage).succeeds();
    unit.run("ExecStart").exits(1);
    assert_ne!(cron().exits(1).stdout, "");
}

#[test]
#[ignore = "needs root"]
fn the_units_pass_systemds_own_check() {
    let machine = packaged(&TOOLS);
    let checks = TOOLS.map(|tool| ["service", "timer"].map(|kind| format!("{tool}-check.{kind}")));
    let services = ["key-window.service".to_owned(), "key-window-network.service".to_owned()];
    for file in checks.iter().flatten().chain(&services) {
        machine.write(&format!("/srv/{file}"), deployed(&format!("systemd/{file}")));
    }
    machine
        .write("/srv/operator-container.service", deployed("container/operator-container.service"));
    machine.write("/srv/docker.service", "[Service]\nExecStart=/usr/bin/docker\n");
    machine.sh("install /bin/true /usr/bin/docker").succeeds();
    let verified = machine.sh("systemd-analyze verify --man=no /srv/*").succeeds();
    verified.never_shows("/srv/").never_shows("key-window").never_shows("-check");
    let exposure = "cd /srv; for unit in key-window*.service *-check.service; do
        systemd-analyze security --offline=yes --threshold=30 ./$unit; done";
    machine.sh(exposure).succeeds();
}

#[test]
#[ignore = "needs root"]
fn key_windows_units_serve_the_agent_and_the_network_and_check_them() {
    let machine = packaged(&["key-window"]);
    machine.start_sshd();
    machine.write(
        "/etc/operator/keys.toml",
        "group = '10001'\n[network]\ndomains = ['api.example']\n",
    );
    let set_up = "ip address add 192.0.2.1 dev lo
        echo yes | key-window add vps-rw operator-rw@192.0.2.1 >/root/steps
        cd /root; sed -n 's/--approver.*/--no-approval/; /^  /p' steps | sh -e
        key-window network install";
    machine.sh(set_up).succeeds();
    let (agent, network) =
        (Unit::on(&machine, "key-window"), Unit::on(&machine, "key-window-network"));
    agent.start("serving");
    network.start("guarding");
    agent.run("ExecReload").succeeds();
    let work = "key-window network apply; key-window network confirm; key-window open vps-rw 5
        export SSH_AUTH_SOCK=/run/operator/agent/agent.sock
        setpriv --reuid 10001 --regid 10001 --clear-groups bash -c 'test -w $SSH_AUTH_SOCK'
        ssh-add -D || ssh-add -l
        curl -s -x 127.0.0.1:3129 https://other.example || true";
    machine.sh(work).succeeds().prints("operator-vps-rw");
    wait_until("both services have written the log", || {
        let records = machine.audit_records();
        ["refuse", "deny"].iter().all(|event| records.iter().any(|it| it["event"] == *event))
    });
    agent.assert_within_filters();
    network.assert_within_filters();
    check_notices(&machine, "key-window", ": >/etc/operator/known_hosts");
}

#[test]
#[ignore = "needs root"]
fn ro_menus_nightly_check_notices_a_copied_key() {
    let machine = packaged(&["ro-menu"]);
    machine.keygen("/srv/ro");
    machine.write("/var/log/dpkg.log", "As on any server, there is a log to search.\n");
    machine.sh("ro-menu install --key /srv/ro.pub --from 192.0.2.1; useradd -m alice").succeeds();
    let copy = "install -d -m 700 -o alice ~alice/.ssh; install -m 600 -o alice /srv/ro.pub ~alice/.ssh/authorized_keys";
    check_notices(&machine, "ro-menu", copy);
}

#[test]
#[ignore = "needs root"]
fn ask_owners_nightly_check_notices_a_bad_token() {
    let machine = packaged(&["ask-owner", "discord-stand-in"]);
    let (token, owner) = ("stand-in.token.0123456789abcdef", "123456789012345678");
    let mut discord = machine.command("discord-stand-in").args([token, owner]).start();
    let mut api = String::new();
    let mut said = BufReader::new(discord.child().stdout.take().unwrap());
    said.read_line(&mut api).unwrap();
    let config =
        format!("[discord]\ntoken_file = 'token'\nowner = '{owner}'\napi = '{}'\n", api.trim());
    machine.write("/etc/operator/ask.toml", config);
    machine
        .sh(&format!("ask-owner install; umask 077; echo {token} >/etc/operator/token"))
        .succeeds();
    check_notices(&machine, "ask-owner", "sed -i s/0123/9999/ /etc/operator/token");
}

#[test]
#[ignore = "needs root"]
fn command_gates_nightly_check_notices_a_case_that_fails() {
    let machine = packaged(&["command-gate"]);
    let rules =
        "[hosts]\nnas-ro = 'menu'\n[[case]]\nline = 'ssh nas-ro uptime'\nverdict = 'allow'\n";
    machine.write("/etc/operator/gate.toml", rules);
    check_notices(&machine, "command-gate", "sed -i s/menu/ask/ /etc/operator/gate.toml");
}
