//! The life of a prompt, whichever service carries it.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use leash_cli::{Error, Findings, Result, print_error};

use crate::answer::{Answer, No, headline};
use crate::patience::{Patience, TICK};
use crate::privilege::Unprivileged;
use crate::prompt::Prompt;
use crate::secret::Secret;
use crate::{TOOL, discord, ntfy};

/// A prompt that is already on the phone outlives a short outage.
const OUTAGE: Duration = Duration::from_secs(60);
/// Showing the outcome must not hold up an answer, which takes effect within 3 s,
const CLOSE_ANSWERED: Duration = Duration::from_millis(1500);
/// nor outlast the 5 s that the guard allows after it withdraws.
const CLOSE_UNANSWERED: Duration = Duration::from_secs(4);

/// A channel's settings and token, read while that was still allowed.
pub enum Destination {
    Discord(discord::Settings, Secret),
    Ntfy(ntfy::Settings, Option<Secret>),
}

impl Destination {
    pub fn connect(self, proof: Unprivileged) -> Result<Box<dyn Channel>> {
        Ok(match self {
            Self::Discord(settings, token) => Box::new(discord::Bot::new(settings, token, proof)?),
            Self::Ntfy(settings, token) => Box::new(ntfy::Topics::new(settings, token, proof)?),
        })
    }
}

pub trait Channel {
    /// Checks live what can be checked without disturbing the owner.
    fn examine(&self, findings: &mut Findings, patience: Patience);
    fn post(&self, prompt: &Prompt, patience: Patience) -> Result<Arc<dyn Posted>, No>;
    /// `text` has been spelt out, and fits in a message.
    fn tell(&self, text: &str, patience: Patience) -> Result<(), No>;
}

/// A prompt on the owner's phone.
pub trait Posted: Send + Sync {
    fn watch(&self, patience: Patience) -> Answer;
    /// Puts `outcome` in place of the question.
    fn close(&self, outcome: &str, patience: Patience) -> Result<(), No>;
}

impl dyn Channel {
    pub fn ask(&self, prompt: &Prompt, patience: Patience) -> Answer {
        let posted = self.post(prompt, patience).map_err(|no| match no {
            No::Timeout => No::Failed(undelivered(no)),
            other => other,
        })?;
        let answer = await_answer(Arc::clone(&posted), patience);
        let limit = match answer {
            Ok(_) | Err(No::Denied { .. }) => CLOSE_ANSWERED,
            Err(_) => CLOSE_UNANSWERED,
        };
        if let Err(no) = posted.close(headline(&answer), Patience::at_most(limit)) {
            let warning = undelivered(no).within("the prompt does not show its outcome");
            print_error(warning.render(TOOL, "warning"));
        }
        answer
    }
}

/// Watches from another thread, so that a hung connection cannot hold up a withdrawal.
fn await_answer(posted: Arc<dyn Posted>, patience: Patience) -> Answer {
    let (sender, answers) = mpsc::channel();
    thread::spawn(move || sender.send(posted.watch(patience.through_outages_of(OUTAGE))));
    loop {
        match answers.recv_timeout(patience.left()?.min(TICK)) {
            Ok(Ok(yes)) => return patience.left().map(|_| yes),
            Ok(no) => return no,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new("the wait for an answer broke off").into());
            }
        }
    }
}

/// Why something was not sent. Here, running out of time is the service's doing and not the owner's.
pub fn undelivered(no: No) -> Error {
    match no {
        No::Timeout => Error::new("the service was too slow, or asked for too long a pause"),
        other => other.into_error(),
    }
}
