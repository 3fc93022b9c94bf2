//! The real `svc` binary against the Graph simulator. One test binary, so that it is linked once.

mod backup;
mod bad_input;
mod browse;
mod demo;
mod harness;
mod jobs;
mod protection;
mod replicas;
mod restore;
#[cfg(unix)]
mod stopping;
mod tenants;
mod upkeep;
mod usage;
