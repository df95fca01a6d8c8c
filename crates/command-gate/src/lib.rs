//! Judges an agent's tool calls: allow, ask or block.
//!
//! A line goes through two passes, and the stricter answer wins. `scan` reads
//! any shell text loosely and can only object. `allow` reads it with the strict
//! lexer, and is the only source of an allow.

mod allow;
mod decision;
pub mod describe;
mod gate;
pub mod hook;
mod paths;
mod places;
mod rules;
mod scan;
mod script;
pub mod selftest;
pub mod setup;
pub mod ssh;
mod tools;

pub use decision::{Decision, Verdict};
pub use gate::Gate;
pub use rules::Rules;

pub const TOOL: &str = "command-gate";
pub const DEFAULT_RULES: &str = "/etc/operator/gate.toml";
/// In a folder of its own, so that a container can be given this log and no other.
pub const DEFAULT_LOG: &str = "/var/log/operator/gate/gate.jsonl";
/// Always blocked, and harmless if it runs: `echo` of this word shows whether the hook is live.
pub const CANARY: &str = "command-gate-canary";
