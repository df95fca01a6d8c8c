//! Masks the values in a log that only an earlier message marks as secret.
//!
//! A service that prints a YAML block makes one message of each line. The log's reader puts a time
//! before each, mixes them with those of other services, reverses them or leaves some out. So `entry`
//! finds each message, and `senders` masks those of one sender as one text. The result is still to
//! go through a [`Masker`](crate::Masker).

mod byte_arrays;
mod entry;
mod file;
mod known;
mod lone_values;
mod messages;
pub(crate) mod prefix;
mod senders;

pub use entry::{Entries, Entry, Format};
pub use file::LogFile;
pub use known::{Known, Note};
pub use lone_values::is_record;
pub use messages::{Layout, Messages};
pub use senders::{Line, Omissions, Review, Senders};
