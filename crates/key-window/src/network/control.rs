//! How the owner's commands ask `network serve`: one JSON value each way, on a socket of root's.

use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leash_cli::{Context, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::RUN_FOLDER;
use super::plan::Plan;

/// Long enough for two starts of Squid.
const REPLY_PATIENCE: Duration = Duration::from_secs(90);
/// A caller that stalls must not hold up the undo.
const REQUEST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Apply { plan: Plan, seconds: u64, who: String },
    Confirm { who: String },
    Undo { who: String, reason: String },
    Status,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    #[serde(flatten)]
    pub plan: Plan,
    /// Until the undo; `None` if these rules are the confirmed ones.
    pub seconds_left: Option<u64>,
}

type Reply = Result<State, (String, Option<String>)>;

pub fn socket() -> PathBuf {
    Path::new(RUN_FOLDER).join("control.sock")
}

pub fn ask(request: &Request) -> Result<State> {
    let stream = UnixStream::connect(socket()).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => Error::new("this needs root").hint("run it with sudo"),
        _ => Error::new("`key-window network serve` is not running")
            .hint("key-window network install && systemctl enable --now key-window-network"),
    })?;
    write(&stream, request)?;
    let reply: Reply =
        read(&stream, REPLY_PATIENCE).context("`key-window network serve` does not answer")?;
    reply.map_err(|(message, hint)| Error { message, hint })
}

pub fn answer(stream: &UnixStream, handle: impl FnOnce(Request) -> Result<State>) -> Result<()> {
    let reply: Reply = (read(stream, REQUEST_PATIENCE).and_then(handle))
        .map_err(|error| (error.message, error.hint));
    stream.set_write_timeout(Some(REQUEST_PATIENCE))?;
    write(stream, &reply)
}

fn write(mut stream: &UnixStream, value: &impl Serialize) -> Result<()> {
    std::io::Write::write_all(&mut stream, &serde_json::to_vec(value)?)?;
    Ok(stream.shutdown(Shutdown::Write)?)
}

fn read<T: DeserializeOwned>(stream: &UnixStream, patience: Duration) -> Result<T> {
    stream.set_read_timeout(Some(patience))?;
    Ok(serde_json::from_reader(std::io::BufReader::new(stream))?)
}
