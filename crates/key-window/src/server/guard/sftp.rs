//! sshd throws a subsystem's stderr away, so an SFTP client has to be refused in its own protocol.

use std::io::{self, Read, Write, stdin, stdout};
use std::time::Duration;

use nix::poll::PollFlags;

use super::output::is_ready;
use crate::wire::framed;

const INIT: u8 = 1;
const VERSION_3: [u8; 5] = [2, 0, 0, 0, 3];
const STATUS: u8 = 101;
const PERMISSION_DENIED: [u8; 4] = [0, 0, 0, 3];
const MAX_REQUESTS: usize = 8;

/// Does nothing unless `line` asks for SFTP.
pub fn explain(line: &[u8], refusal: &str) {
    if leash_ssh::transfer_program(&String::from_utf8_lossy(line)) == Some("sftp or scp") {
        // The client may hang up at any point.
        let _ = refuse(&refusal.replace('\n', "; "));
    }
}

/// Answers a client's first few requests with "permission denied" and `message`.
fn refuse(message: &str) -> io::Result<()> {
    for _ in 0..MAX_REQUESTS {
        // The client waits for each answer, so one read is one request.
        let mut request = [0; 8192];
        if !is_ready(stdin(), PollFlags::POLLIN, Duration::from_secs(2))
            || stdin().read(&mut request)? < 9
        {
            break;
        }
        let reply = match request[4] {
            INIT => VERSION_3.to_vec(),
            _ => {
                let (id, text, language) =
                    (&request[5..9], framed(message.as_bytes()), framed(b""));
                [&[STATUS], id, &PERMISSION_DENIED, &text, &language].concat()
            }
        };
        stdout().write_all(&framed(&reply))?;
        stdout().flush()?;
    }
    Ok(())
}
