//! What the tools know of OpenSSH: public keys, authorized_keys lines, and how
//! to call `ssh` for a key of our own.

pub mod authorized_keys;
mod client;
mod key;

pub use client::{Destination, pinned_ssh};
pub use key::PublicKey;

/// The client's address and port as sshd reports them to a forced command.
pub fn client_address() -> Option<(String, u16)> {
    let connection = std::env::var("SSH_CONNECTION").ok()?;
    let mut fields = connection.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

/// The file transfer program that a forced command's line comes from, if any.
pub fn transfer_program(line: &str) -> Option<&'static str> {
    let mut words = line.split_ascii_whitespace();
    match words.next()?.rsplit('/').next()? {
        "internal-sftp" | "sftp-server" => Some("sftp or scp"),
        "scp" if words.any(|word| matches!(word, "-t" | "-f")) => Some("scp"),
        "rsync" if words.any(|word| word == "--server") => Some("rsync"),
        _ => None,
    }
}
