//! A server that we are logged in to, and what its shell can be asked.

mod diary;
mod files;
mod frames;
mod processes;
mod shell;

use std::collections::BTreeSet;

use leash_cli::{Error, Result};

pub use files::{KeyFile, Owner, ROUNDS, Written};
pub use shell::SHELL_TITLE;

use crate::config::{Config, ServerConfig};
use crate::process::Pid;
use crate::socket::Link;
use shell::Shell;

const FUNCTIONS: &str = concat!(
    include_str!("session.sh"),
    include_str!("read.sh"),
    include_str!("write.sh"),
    include_str!("processes.sh"),
);

pub const NO_ARGUMENTS: &[&str] = &[];

pub struct Server<'a> {
    pub config: &'a ServerConfig,
    pub shell: Shell,
    pub me: Me,
}

/// Our own session.
#[derive(Debug, Default)]
pub struct Me {
    pub pid: Pid,
    /// The account that we logged in to, before any sudo.
    pub uid: u32,
    pub root: bool,
    pub link: Option<Link>,
    /// The process that accepted our connection, and its command line.
    pub daemon: Pid,
    pub daemon_title: String,
    /// Those on which it is known to listen.
    pub ports: BTreeSet<u16>,
}

/// Why there is no shell.
pub enum Failure {
    Unreachable(Error),
    NoShell(Error),
}

pub struct Flag {
    pub set: bool,
    pub leases_left: bool,
}

impl<'a> Server<'a> {
    pub fn connect(config: &Config, server: &'a ServerConfig) -> Result<Self, Failure> {
        let mut shell = Shell::start(config, server).map_err(Failure::Unreachable)?;
        // A checkout on Windows may have given the scripts CRLF.
        shell.send(&FUNCTIONS.replace('\r', ""));
        shell.send(&format!("limit={}", files::MAX_FILE_BYTES + 1));
        match greet(&mut shell) {
            Ok(me) => Ok(Self { config: server, shell, me }),
            Err(error) if shell.diary.logged_in => Err(Failure::NoShell(error.hint(
                "the login must be able to run `sh`; with `sudo = true`, also `sudo -n sh`",
            ))),
            Err(error) => Err(Failure::Unreachable(
                error.hint(format_args!("`ssh {} true` must work without a question", server.ssh)),
            )),
        }
    }

    pub fn flag(&mut self) -> Result<Flag> {
        self.call_on_flag("flag_state")
    }

    pub fn set_flag(&mut self) -> Result<Flag> {
        self.call_on_flag("set_flag")
    }

    pub fn clear_flag(&mut self) -> Result<Flag> {
        self.call_on_flag("clear_flag")
    }

    fn call_on_flag(&mut self, function: &str) -> Result<Flag> {
        let reply = self.shell.call(function, &[&self.config.flag.0, &self.config.leases.0])?;
        let ([state], _) = reply.one("flag")?;
        Ok(Flag { set: state == "set", leases_left: reply.has("leases-left") })
    }
}

fn greet(shell: &mut Shell) -> Result<Me> {
    let reply = shell.call(r#"hello "$2""#, NO_ARGUMENTS)?;
    shell.read_diary();
    let ([pid, uid, sudo_uid, link, daemon], title) = reply.one("hello")?;
    let link = Link::parse(&link);
    Ok(Me {
        pid: pid.parse()?,
        uid: sudo_uid.parse().or(uid.parse())?,
        root: uid == "0",
        link,
        ports: link.iter().map(|link| link.server_port).collect(),
        daemon: daemon.parse().unwrap_or_default(),
        daemon_title: String::from_utf8_lossy(title).trim_end().into(),
    })
}
