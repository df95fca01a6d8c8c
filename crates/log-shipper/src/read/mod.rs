//! Reading audit logs, on any machine.

mod chains;
mod record;
pub mod show;
pub mod summary;
pub mod verify;
