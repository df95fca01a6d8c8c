//! leash as an owner uses it: from a PC, on bare booted machines.

mod adoption;
mod first_steps;
mod lifecycle;
#[allow(dead_code, reason = "the MCP tests use the rest")]
#[path = "../mcp/client.rs"]
mod mcp_client;
mod owner;
#[allow(dead_code, reason = "the deployment tests use the rest")]
#[path = "../deployment/phone.rs"]
mod phone;
mod quick_start;
mod upkeep;
mod usage;
mod ways;
mod whole_system;
