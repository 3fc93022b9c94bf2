//! The real `svc` binary against the Graph simulator. One test binary, so that it is linked once.

mod backup;
mod bad_input;
mod browse;
// Elsewhere it would reach the real keyring.
#[cfg(target_os = "linux")]
mod config;
mod demo;
mod doctor;
mod harness;
mod incidents;
mod job_files;
mod jobs;
// Its examples of `svc config` would reach the real keyring too.
#[cfg(target_os = "linux")]
mod mail;
mod mail_tenant;
mod manual;
mod protection;
mod questions;
mod released;
mod replicas;
mod report;
mod restore;
#[cfg(unix)]
mod stopping;
mod tenants;
mod transfer_hosts;
mod upkeep;
mod usage;
mod whole_tenant;
