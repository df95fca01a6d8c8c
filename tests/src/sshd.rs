use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Background, Run, keygen, repository, scratch, wait_until, write};

/// A real sshd on loopback, for the caller's own account. Needs no root.
pub struct Sshd {
    _process: Background,
    folder: TempDir,
    pub port: u16,
    pub user: String,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Sshd {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// With more lines for its sshd_config.
    pub fn with_config(lines: &str) -> Self {
        let folder = scratch();
        write(folder.path().join("sshd_config.extra"), lines);
        let user = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name;
        // Another test may take the port before sshd does.
        for _ in 0..5 {
            let port = free_port();
            let script = repository().join("scripts/throwaway-sshd");
            let mut process = Command::new(script).arg(folder.path()).arg(port.to_string()).start();
            let listening = || folder.path().join("sshd.pid").exists();
            wait_until("sshd listens", || {
                listening() || process.child().try_wait().unwrap().is_some()
            });
            if listening() {
                return Self { _process: process, folder, port, user };
            }
        }
        panic!("sshd does not start: {:?}", fs::read_to_string(folder.path().join("sshd.log")));
    }

    /// A file in its folder, which also holds `authorized_keys`, `known_hosts` and `sshd.log`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `user@[127.0.0.1]:port`
    pub fn destination(&self) -> String {
        format!("{}@[127.0.0.1]:{}", self.user, self.port)
    }

    /// Makes the key `name`, and authorises it with `options`, which may be empty.
    pub fn authorize(&self, name: &str, options: &str) -> PathBuf {
        let public = keygen(&self.path(name));
        let mut file = fs::File::options().append(true).open(self.path("authorized_keys")).unwrap();
        writeln!(file, "{}", format!("{options} {public}").trim_start()).unwrap();
        self.path(name)
    }

    /// An ssh_config block in which `alias` logs in here with the key `name`.
    pub fn ssh_config(&self, alias: &str, name: &str) -> String {
        format!(
            "Host {alias}\n HostName 127.0.0.1\n Port {}\n User {}\n IdentityFile {}\n UserKnownHostsFile {}\n \
             IdentitiesOnly yes\n IdentityAgent none\n BatchMode yes\n LogLevel ERROR\n \
             KexAlgorithms curve25519-sha256\n",
            self.port,
            self.user,
            self.path(name).display(),
            self.path("known_hosts").display(),
        )
    }

    /// `ssh`, up to and including the host, logging in with the key `name`.
    pub fn ssh(&self, name: &str) -> Command {
        let config = self.path(&format!("{name}.ssh_config"));
        if !config.exists() {
            write(&config, self.ssh_config("server", name));
        }
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(config).arg("server");
        ssh
    }
}
