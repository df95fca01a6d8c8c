use std::io::Write;
use std::process::{Child, Command, Output, Stdio};

/// How a command ended. The checks print everything when they fail.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Outcome {
    #[track_caller]
    fn require(self, holds: bool, expected: std::fmt::Arguments) -> Self {
        let Self { status, stdout, stderr } = &self;
        assert!(
            holds,
            "expected {expected}\nstatus: {status:?}\nstdout:\n{stdout}\nstderr:\n{stderr}"
        );
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        let failed = self.status != Some(0);
        self.require(failed, format_args!("a failure"))
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        let exited = self.status == Some(status);
        self.require(exited, format_args!("status {status}"))
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let printed = self.stdout.contains(text);
        self.require(printed, format_args!("{text:?} on stdout"))
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        let printed = self.stderr.contains(text);
        self.require(printed, format_args!("{text:?} on stderr"))
    }

    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        let shown = self.stdout.contains(text) || self.stderr.contains(text);
        self.require(!shown, format_args!("no {text:?} in the output"))
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub trait Run {
    /// Runs to the end with an empty stdin.
    fn run(&mut self) -> Outcome;
    fn run_with(&mut self, stdin: impl AsRef<[u8]>) -> Outcome;
    /// Starts with all three streams piped.
    fn start(&mut self) -> Background;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        self.stdin(Stdio::null())
            .output()
            .unwrap_or_else(|error| panic!("{self:?}: {error}"))
            .into()
    }

    fn run_with(&mut self, stdin: impl AsRef<[u8]>) -> Outcome {
        let mut running = self.start();
        let (mut pipe, bytes) = (running.child().stdin.take().unwrap(), stdin.as_ref());
        std::thread::scope(|scope| {
            // A command is free to leave its input unread.
            scope.spawn(move || pipe.write_all(bytes));
            running.finish()
        })
    }

    fn start(&mut self) -> Background {
        let child =
            self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        Background(Some(child.unwrap_or_else(|error| panic!("{self:?}: {error}"))))
    }
}

/// A running command, killed when this is dropped.
#[derive(Debug)]
pub struct Background(Option<Child>);

impl Background {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    /// Closes its stdin and waits for its end.
    pub fn finish(mut self) -> Outcome {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
