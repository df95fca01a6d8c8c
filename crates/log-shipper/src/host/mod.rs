//! The log host.

pub mod config;
pub mod create;
pub mod install;
mod journal;
mod notice;
pub mod receive;
pub mod session;
pub mod state;
pub mod store;
mod stored;
pub mod watch;

pub use journal::Journal;
