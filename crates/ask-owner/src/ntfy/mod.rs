//! A notification with two buttons, each of which posts its own secret to a reply topic.
//!
//! ntfy's messages carry no sender, so a reply proves only that someone read the
//! prompt. Everything rests on nobody but the owner being able to.

mod buttons;
mod settings;

use std::sync::Arc;

use base64ct::{Base64, Encoding};
use leash_cli::{Error, Findings, Result};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Method, StatusCode};
use serde::Deserialize;

use self::buttons::{Buttons, Question};
pub use self::settings::Settings;
use crate::answer::No;
use crate::channel::{Channel, Posted, undelivered};
use crate::http::{Http, LONG_CALL_TIMEOUT, Service, read_json};
use crate::patience::Patience;
use crate::privilege::Unprivileged;
use crate::prompt::{FILE_NAME, Layout, Prompt};
use crate::secret::Secret;

/// The server takes 4,095 bytes, but phones have been seen to cut messages well short of that.
const ROOM: usize = 1000;

#[derive(Clone)]
pub struct Topics {
    settings: Settings,
    token: Option<Secret>,
    http: Http,
}

/// The server's copy of what was published. It also echoes the buttons' secrets.
#[derive(Deserialize)]
struct Published {
    time: u64,
    message: String,
    attachment: Option<Attachment>,
}

#[derive(Deserialize)]
struct Attachment {
    size: usize,
}

impl Topics {
    pub fn new(settings: Settings, token: Option<Secret>, proof: Unprivileged) -> Result<Self> {
        let secrets = token.iter().map(|token| token.expose().to_owned()).collect();
        let http = Http::new(&settings.url, Service { name: "ntfy", secrets, remedy }, proof)?;
        Ok(Self { settings, token, http })
    }

    fn request(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        let request = client.request(method, self.settings.url.join(path));
        match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        }
    }

    fn publish(&self, client: &Client, title: &str) -> RequestBuilder {
        self.request(client, Method::POST, &self.settings.topic).header("x-title", title)
    }

    /// Fails unless the server refuses the prompts both to our token and to a stranger.
    fn check_prompts_are_private(&self, patience: Patience) -> Result<(), No> {
        const STEP: &str = "check who can read the prompts";
        let topic = &self.settings.topic;
        let poll = format!("{topic}/json?poll=1&since=none");
        for (reader, with_token) in [("anyone", false), ("the stored token", true)] {
            let response = self.http.send(STEP, patience, |client| match with_token {
                true => self.request(client, Method::GET, &poll),
                false => client.get(self.settings.url.join(&poll)),
            })?;
            if response.status().is_success() {
                let error = format!("ntfy: {reader} can read {topic}, and so could forge a yes");
                return Err(No::Failed(Error::new(error).hint(format_args!(
                    "set `auth-default-access: deny-all` on the server, and give the token's \
                     user, who must not be an admin, `ntfy access USER {topic} write-only`"
                ))));
            }
            if response.status() != StatusCode::FORBIDDEN {
                return Err(self.http.refusal(STEP, response).into());
            }
        }
        Ok(())
    }

    fn check_replies_are_readable(&self, patience: Patience) -> Result<(), No> {
        let poll = format!("{}/json?poll=1&since=none", self.settings.reply_topic);
        self.http.call("read reply_topic", patience, |c| self.request(c, Method::GET, &poll))?;
        Ok(())
    }

    /// A button carries no token.
    fn check_buttons_can_reply(&self, patience: Patience) -> Result<(), No> {
        let url = self.settings.url.join(&self.settings.reply_topic);
        self.http.call("post to reply_topic as a button does", patience, |client| {
            client.post(&url).body("a check by ask-owner")
        })?;
        Ok(())
    }
}

impl Channel for Topics {
    fn examine(&self, findings: &mut Findings, patience: Patience) {
        let mut check = |passed, result: Result<(), No>| {
            findings.check(passed, result.map_err(undelivered));
        };
        check(
            "neither the stored token nor a stranger can read the prompts",
            self.check_prompts_are_private(patience),
        );
        check("the replies can be read", self.check_replies_are_readable(patience));
        check("a button can post its reply", self.check_buttons_can_reply(patience));
    }

    fn post(&self, prompt: &Prompt, patience: Patience) -> Result<Arc<dyn Posted>, No> {
        self.check_prompts_are_private(patience)?;
        self.check_replies_are_readable(patience)?;
        let buttons = Buttons::new()?;
        let actions = buttons.actions(&self.settings.url.join(&self.settings.reply_topic));
        let Layout { mut text, attachment } = prompt.fit(ROOM);
        if attachment.is_some() {
            // In a header, ntfy would turn these two characters into a new line.
            text = text.replace(r"\n", "⟨U+005C⟩n");
        }
        // A phone folds a long notification away, and still shows its buttons.
        let title = format!("Run this? Read to \"end of request {}\"", prompt.id);
        let published: Published =
            read_json(self.http.call("send the prompt", patience, |client| {
                let request = self
                    .publish(client, &title)
                    .header("x-sequence-id", &prompt.id)
                    .header("x-priority", "high")
                    .header("x-actions", &actions);
                let Some(file) = attachment else { return request.body(text.clone()) };
                request
                    .header(
                        "x-message",
                        format!("=?UTF-8?B?{}?=", Base64::encode_string(text.as_bytes())),
                    )
                    .header("x-filename", FILE_NAME)
                    .body(file.to_owned())
                    .timeout(LONG_CALL_TIMEOUT)
            })?)?;
        let whole = published.message == text
            && published.attachment.map(|file| file.size) == attachment.map(str::len);
        let (topics, id, since) = (self.clone(), prompt.id.clone(), published.time);
        Ok(Arc::new(Question { topics, id, text, whole, since, buttons }))
    }

    fn tell(&self, text: &str, patience: Patience) -> Result<(), No> {
        self.http.call("send a notice", patience, |client| {
            self.publish(client, "Operator Leash").body(text.to_owned())
        })?;
        Ok(())
    }
}

fn remedy(status: StatusCode, code: u64) -> Option<&'static str> {
    Some(match (status.as_u16(), code) {
        (401, _) => "put a token from `ntfy token add USER` in token_file",
        (403, _) => {
            "with `ntfy access`, give the token's user write-only on topic and read-only on \
             reply_topic, and everyone write-only on reply_topic"
        }
        (_, 40014) => {
            "a long request needs attachments: set attachment-cache-dir and base-url on the server"
        }
        (413, _) => "split the change into smaller commands",
        (404 | 300..=399, _) => "set url to the server's address, without a topic",
        (429, _) => "the server's limits are used up; wait, or raise its visitor limits",
        _ => return None,
    })
}
