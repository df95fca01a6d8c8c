//! Hides secrets in a stream of text, and keeps the text around them.
//!
//! ```
//! use std::io::Write;
//! use operator_leash_mask::{Masker, Rules, Source};
//!
//! let rules = Rules::built_in();
//! let mut masker = Masker::new(&rules, Source::Text, Vec::new());
//! masker.write_all(b"login user=ann pass")?;
//! masker.write_all(b"word=hunter2 port=22\n")?;
//! let (shown, count) = masker.finish()?;
//! assert_eq!(shown, b"login user=ann password=[masked] port=22\n");
//! assert_eq!(count, 1);
//! # std::io::Result::Ok(())
//! ```
//!
//! `index` finds the words that rules start from, `scanner` applies those rules, and `value` and
//! `block` find where a secret or an environment ends. `own_patterns` then runs on each line of the result.
//! [`log`] comes before all that, for text in which a logger has put a prefix before each line.

mod bare_secret;
mod block;
mod edits;
mod example;
mod index;
pub mod log;
mod masker;
mod own;
mod own_patterns;
mod pattern;
mod prefilter;
mod rule;
mod rules;
mod scanner;
mod selftest;
mod source;
mod transcript;
mod value;

pub use bare_secret::{LONGEST_BARE_SECRET, is_bare_secret};
pub use example::Example;
pub use leash_cli::MASK;
pub use masker::Masker;
pub use own::{OwnPattern, OwnRules};
pub use prefilter::Prefilter;
pub use rules::Rules;
pub use source::Source;
pub use transcript::Transcript;
