//! key-window against real sshd, ssh-agent, sudo and dpkg.

mod approval;
mod grace;
mod guard;
mod input;
mod install;
mod server;
