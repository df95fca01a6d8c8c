use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::Command;

use tempfile::TempDir;

use crate::{Background, Outcome, Run, binary, repository, scratch, tools, wait_until};

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Makes the OpenSSH under the prefix `$0` the machine's own. It has no PAM or GSSAPI.
const OTHER_OPENSSH: &str = r#"
    mount --bind /etc/ssh "$0/etc"
    sed -i '/UsePAM\|GSSAPI/d' /etc/ssh/sshd_config /etc/ssh/ssh_config
    ln -s "$0"/bin/ssh "$0"/bin/ssh-* "$0"/bin/scp "$0"/bin/sftp /usr/local/bin
    ln -s "$0/bin/sshd" /usr/local/sbin
"#;

const OTHER_SUDO: &str =
    r#"install -m 4755 "$0/bin/sudo" /usr/bin; install "$0/bin/visudo" /usr/sbin"#;

/// A throwaway machine with real accounts, port 22 and the default paths.
/// Dropping it ends every process in it.
pub struct Machine {
    _init: Background,
    _mount_point: TempDir,
    pid: String,
    pub name: String,
}

impl Machine {
    /// Boots a machine with these binaries of ours in /usr/local/bin.
    /// `LEASH_OPENSSH` and `LEASH_SUDO` name the prefixes of builds to use in place of the system's.
    pub fn boot(name: &str, binaries: &[&str]) -> Self {
        let mount_point = scratch();
        let mut script = Command::new(repository().join("scripts/throwaway-machine"));
        let mut init =
            script.arg(name).arg(mount_point.path()).args(tools().exists().then(tools)).start();
        let mut pid = String::new();
        BufReader::new(init.child().stdout.as_mut().unwrap()).read_line(&mut pid).unwrap();
        if pid.is_empty() {
            panic!("cannot boot a machine (this needs root): {}", init.finish().stderr);
        }
        let machine = Self {
            _init: init,
            _mount_point: mount_point,
            pid: pid.trim().into(),
            name: name.into(),
        };
        if let Some(prefix) = std::env::var_os("LEASH_OPENSSH") {
            machine.script(OTHER_OPENSSH).arg(prefix).run().succeeds();
        }
        if let Some(prefix) = std::env::var_os("LEASH_SUDO") {
            machine.script(OTHER_SUDO).arg(prefix).run().succeeds();
        }
        for name in binaries {
            let mut install = machine.command("install");
            install.args(["-m", "755", "/dev/stdin", &format!("/usr/local/bin/{name}")]);
            install.run_with(std::fs::read(binary(name)).unwrap()).succeeds();
        }
        machine
    }

    /// A program to run inside, as root.
    pub fn command(&self, program: &str) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.env_clear().env("PATH", SYSTEM_PATH).env("HOME", "/root").env("LANG", "C.UTF-8");
        nsenter.args([
            "--target", &self.pid, "--mount", "--pid", "--net", "--uts", "--ipc", "--", program,
        ]);
        nsenter
    }

    /// A script for `sh -e`, to run inside as root.
    pub fn script(&self, script: &str) -> Command {
        let mut sh = self.command("sh");
        sh.args(["-ec", script]);
        sh
    }

    pub fn sh(&self, script: &str) -> Outcome {
        self.script(script).run()
    }

    /// Writes a file of root's, with mode 644, and makes its folders.
    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.script(r#"umask 022; mkdir -p "${0%/*}/"; cat >"$0""#)
            .arg(path)
            .run_with(content)
            .succeeds();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.command("cat").arg(path).run().succeeds().stdout
    }

    /// Makes an Ed25519 key whose comment is its file's name, and returns the public line.
    #[track_caller]
    pub fn keygen(&self, path: &str) -> String {
        let script = r#"mkdir -p "${0%/*}/"; ssh-keygen -q -t ed25519 -N '' -C "${0##*/}" -f "$0"; cat "$0.pub""#;
        self.script(script).arg(path).run().succeeds().stdout.trim_end().to_owned()
    }

    /// The known_hosts line under which clients reach this machine as `host`.
    pub fn known_hosts_line(&self, host: &str) -> String {
        format!("{host} {}\n", self.read("/etc/ssh/ssh_host_ed25519_key.pub").trim_end())
    }

    /// Starts sshd on port 22 with the distribution's sshd_config, logging to
    /// /var/log/auth.log, and lets every account here trust `localhost`.
    #[track_caller]
    pub fn start_sshd(&self) {
        self.write("/etc/ssh/ssh_known_hosts", self.known_hosts_line("localhost,127.0.0.1"));
        self.write("/root/.ssh/known_hosts", self.known_hosts_line("localhost,127.0.0.1"));
        // The post-quantum default costs each test login a tenth of a second.
        self.write("/etc/ssh/sshd_config.d/99-test.conf", "KexAlgorithms curve25519-sha256\n");
        self.sh(r#""$(command -v sshd)" -o PidFile=/run/sshd.pid -E /var/log/auth.log"#).succeeds();
        wait_until("sshd listens", || self.sh("test -s /run/sshd.pid").status == Some(0));
    }

    /// The records of the default audit log, with its chain checked.
    #[track_caller]
    pub fn audit_records(&self) -> Vec<serde_json::Value> {
        crate::audit_records(&self.read("/var/log/operator/operator.jsonl"))
    }
}

/// A private network between machines, with no way out.
pub struct Lan {
    switch: Machine,
    joined: Cell<u8>,
}

impl Default for Lan {
    fn default() -> Self {
        let switch = Machine::boot("switch", &[]);
        switch.sh("ip link add lan up type bridge").succeeds();
        Self { switch, joined: Cell::new(0) }
    }
}

impl Lan {
    /// Gives a machine an eth0, and returns its address: 192.0.2.1, then .2, and so on.
    pub fn join(&self, machine: &Machine) -> String {
        let number = self.joined.get() + 1;
        self.joined.set(number);
        let mut cable = Command::new("nsenter");
        cable.args([
            "--target",
            &self.switch.pid,
            "--net",
            "ip",
            "link",
            "add",
            &format!("port{number}"),
        ]);
        cable.args([
            "up",
            "master",
            "lan",
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            &machine.pid,
        ]);
        cable.run().succeeds();
        let address = format!("192.0.2.{number}");
        machine
            .sh(&format!("ip address add {address}/24 dev eth0; ip link set eth0 up"))
            .succeeds();
        address
    }
}
