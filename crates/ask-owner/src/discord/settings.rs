use std::fmt;
use std::num::NonZeroU64;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::endpoint::Endpoint;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub token_file: PathBuf,
    pub(super) owner: Id,
    #[serde(default = "public_api")]
    pub(super) api: Endpoint,
}

fn public_api() -> Endpoint {
    "https://discord.com/api/v10".parse().expect("this is an https URL")
}

/// The id of a user, a channel or a message. Being a number, it is safe in a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Id(NonZeroU64);

impl Id {
    pub fn just_before(self) -> u64 {
        self.0.get() - 1
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// With quotes or without.
impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let id = match Value::deserialize(input)? {
            Value::String(digits) => digits.trim().parse().ok(),
            number => number.as_u64().and_then(NonZeroU64::new),
        };
        id.map(Self).ok_or_else(|| {
            de::Error::custom(
                r#"a Discord id is a number, such as "123456789012345678", not a name"#,
            )
        })
    }
}
