//! The audit log: one JSON object a line, each holding the SHA-256 of the line
//! before it. operator.jsonl(5) describes the format.

mod command;
mod log;
mod meter;
mod record;
mod tail;

pub use command::CommandFields;
pub use log::{Locked, Log};
pub use meter::{Admission, Limits};
pub use record::{GENESIS, Header, MAX_RECORD_BYTES, TORN_EVENT, digest};

pub const DEFAULT_LOG: &str = "/var/log/operator/operator.jsonl";
