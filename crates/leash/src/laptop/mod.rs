//! The laptop: its keys, the operator's settings, its container, and the way from it to a server.

mod aliases;
pub mod container;
mod keys;
pub mod route;
pub mod set_up;

pub use aliases::{Aliases, SSH_CONFIG};
pub use keys::{GATE_RULES, KEYS_CONFIG, Laptop, destination_of, find_key};
