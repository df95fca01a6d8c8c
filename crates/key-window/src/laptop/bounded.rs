//! Runs ssh so that a server which hangs or babbles cannot hold up the owner.

use std::io::{self, Read};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::channel;

use leash_cli::{Context, Error, Result};
use leash_config::Span;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const PATIENCE: Span = Span::seconds(30);
const MAX_BYTES: u64 = 1 << 20;

pub fn output(ssh: &mut Command, host: &str) -> Result<Output> {
    let piped = ssh.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = piped.spawn().context("cannot run ssh")?;
    let (pid, (sender, finished)) = (Pid::from_raw(child.id() as i32), channel());
    std::thread::spawn(move || sender.send(collect(child)));
    let Ok(output) = finished.recv_timeout(PATIENCE.0) else {
        // This fails only if it has just ended.
        let _ = kill(pid, Signal::SIGKILL);
        return Err(Error::new(format!("{host} did not answer within {PATIENCE}")));
    };
    Ok(output?)
}

fn collect(mut child: Child) -> io::Result<Output> {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let stderr = std::thread::spawn(|| start_of(stderr));
    let stdout = start_of(stdout);
    Ok(Output { stdout, stderr: stderr.join().unwrap_or_default(), status: child.wait()? })
}

fn start_of(pipe: Option<impl Read>) -> Vec<u8> {
    let mut bytes = Vec::new();
    // What came before an error still counts.
    let _ = pipe.map(|pipe| pipe.take(MAX_BYTES).read_to_end(&mut bytes));
    bytes
}
