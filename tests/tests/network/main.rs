//! The narrow network, with real nftables and Squid, between throwaway machines.

mod bed;
mod container;
mod reach;
mod trial;
