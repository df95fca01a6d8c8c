//! What the tools know of OpenSSH: public keys, authorized_keys lines, and how
//! to call `ssh` for a key of our own.

pub mod authorized_keys;
mod client;
mod debug_log;
mod key;
mod key_file;
pub mod known_hosts;
mod login_failure;
pub mod probe;
pub mod source;
mod transfer;

pub use client::{Destination, path_option, pinned_ssh};
pub use debug_log::config_lacks;
pub use key::PublicKey;
pub use key_file::generate_key;
pub use login_failure::{LoginFailure, is_message};
#[cfg(unix)]
pub use transfer::explain_to_sftp_client;
pub use transfer::transfer_program;

/// The letters of ssh's flags that take a value.
pub const FLAGS_WITH_VALUE: &str = "bceilmopBDEFIJLOPQRSwW";

/// The path that a pattern of sshd's `AuthorizedKeysFile` stands for.
pub fn expand_key_file(pattern: &str, user: &str, uid: &str, home: &str) -> String {
    let expand = |part: &str| part.replace("%u", user).replace("%U", uid).replace("%h", home);
    let path = pattern.split("%%").map(expand).collect::<Vec<_>>().join("%");
    if path.starts_with('/') { path } else { format!("{}/{path}", home.trim_end_matches('/')) }
}

/// The line that a forced command's client asked for; empty if it asked for a shell.
pub fn requested_line() -> Vec<u8> {
    std::env::var_os("SSH_ORIGINAL_COMMAND").unwrap_or_default().into_encoded_bytes()
}

/// The client's address and port as sshd reports them to a forced command.
pub fn client_address() -> Option<(String, u16)> {
    let connection = std::env::var("SSH_CONNECTION").ok()?;
    let mut fields = connection.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}
