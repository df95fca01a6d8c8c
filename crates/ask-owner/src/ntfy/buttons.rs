//! The buttons' secrets, and the wait for one of them to come back.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use leash_cli::{Error, Result};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::Topics;
use crate::answer::{Answer, No, Yes};
use crate::channel::Posted;
use crate::http::LONG_CALL_TIMEOUT;
use crate::patience::Patience;
use crate::secret::Secret;

/// Anyone can post replies. Ours are far shorter than this.
const MAX_LINE_BYTES: u64 = 64 << 10;
const RECONNECT: Duration = Duration::from_secs(1);

/// They exist only in this process and on the phone, and so are good for one request.
pub struct Buttons {
    approve: Secret,
    deny: Secret,
}

impl Buttons {
    pub fn new() -> Result<Self> {
        Ok(Self { approve: Secret::random()?, deny: Secret::random()? })
    }

    pub fn actions(&self, url: &str) -> String {
        let button = |label, secret: &Secret| json!({ "action": "http", "label": label, "url": url, "body": secret.expose() });
        json!([button("Approve once", &self.approve), button("Deny", &self.deny)]).to_string()
    }
}

pub struct Question {
    pub topics: Topics,
    pub id: String,
    pub text: String,
    /// Whether the server kept the prompt as it was sent.
    pub whole: bool,
    /// When it was published, by the server's clock.
    pub since: u64,
    pub buttons: Buttons,
}

#[derive(Deserialize)]
struct Reply {
    id: String,
    event: String,
    message: String,
}

impl Question {
    fn owner(&self) -> String {
        format!("ntfy:{}", self.topics.settings.topic)
    }

    /// The reply topic's messages. `poll` ends with those that are there already.
    fn replies(
        &self,
        since: &str,
        poll: bool,
        patience: Patience,
    ) -> Result<impl Iterator<Item = Reply> + use<>, No> {
        let path = format!("{}/json", self.topics.settings.reply_topic);
        let query = [("since", since), ("poll", if poll { "1" } else { "0" })];
        let mut stream =
            BufReader::new(self.topics.http.call("read replies", patience, |client| {
                self.topics
                    .request(client, Method::GET, &path)
                    .query(&query)
                    .timeout(LONG_CALL_TIMEOUT)
            })?);
        let lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            let read = stream.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            read.is_ok_and(|count| count > 0).then_some(line)
        });
        let replies = lines.filter_map(|line| serde_json::from_slice::<Reply>(&line).ok());
        Ok(replies.filter(|reply| reply.event == "message"))
    }

    fn not_denied_by(&self, reply: &Reply) -> Result<(), No> {
        if reply.message == self.buttons.deny.expose() {
            return Err(No::Denied { by: self.owner() });
        }
        Ok(())
    }

    /// The rules may have been loosened since the prompt went out, and a denial may be just behind.
    fn confirm(&self, approval: &Reply, patience: Patience) -> Answer {
        self.topics.check_prompts_are_private(patience)?;
        self.replies(&approval.id, true, patience)?.try_for_each(|r| self.not_denied_by(&r))?;
        Ok(Yes { by: self.owner() })
    }
}

impl Posted for Question {
    fn watch(&self, patience: Patience) -> Answer {
        if !self.whole {
            let error = Error::new("ntfy changed the prompt's text, so it is void");
            return Err(error.hint("leave message-size-limit on the server at 4K").into());
        }
        let mut since = self.since.to_string();
        loop {
            for reply in self.replies(&since, false, patience)? {
                self.not_denied_by(&reply)?;
                if reply.message == self.buttons.approve.expose() {
                    return self.confirm(&reply, patience);
                }
                since = reply.id;
            }
            patience.sleep(RECONNECT)?;
        }
    }

    /// A message with the same sequence id replaces the prompt, and has no buttons.
    fn close(&self, outcome: &str, patience: Patience) -> Result<(), No> {
        self.topics.http.call("update the prompt", patience, |client| {
            let request = self.topics.publish(client, outcome).header("x-sequence-id", &self.id);
            request.header("x-priority", "low").body(self.text.clone())
        })?;
        Ok(())
    }
}
