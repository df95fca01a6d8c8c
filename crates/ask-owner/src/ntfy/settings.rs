use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use crate::endpoint::Endpoint;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub(super) url: Endpoint,
    pub token_file: Option<PathBuf>,
    #[serde(deserialize_with = "topic")]
    pub(super) topic: String,
    #[serde(deserialize_with = "topic")]
    pub(super) reply_topic: String,
}

/// ntfy's own rule, which also makes a name safe in a path.
fn topic<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let name = String::deserialize(input)?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if !(1..=64).contains(&name.len()) || !name.chars().all(allowed) {
        return Err(de::Error::custom("a topic is 1 to 64 letters, digits, `-` and `_`"));
    }
    Ok(name)
}
