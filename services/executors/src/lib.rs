//! Executors: programs that propose a call, and run it only if the gate says `proceed`.

pub mod binds;
pub mod catalog;
pub mod clearance;
pub mod exec;
pub mod hook;
pub mod paths;
