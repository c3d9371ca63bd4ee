//! End-to-end tests, which drive the real binary. They are one target so that they link once.
#![cfg(test)]

mod harness;

mod approvals;
mod audit;
mod authoring;
mod authzen;
mod cluster;
mod console;
mod deciding;
mod delegation;
#[cfg(target_os = "linux")]
mod disk;
mod durability;
mod exec;
mod export;
mod facts;
mod halts;
mod hook;
mod limits;
mod mcp;
mod notifications;
mod old_ledgers;
mod overload;
#[cfg(target_os = "linux")]
mod oversized;
mod policy;
mod protocols;
mod provenance;
mod reading_calls;
mod real_data;
mod rego;
mod retries;
mod secrets;
mod serving;
mod shadow;
mod shipped_packs;
mod tampering;
mod tokens;
mod votes;
mod wallet;
