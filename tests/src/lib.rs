//! Fixtures, fakes and shared checks for the test binaries. It may import the SDK with its
//! internals, and the simulator.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

pub mod archive;
pub mod clock;
pub mod conformance;
pub mod counting_store;
pub mod documents;
pub mod foreign;
pub mod mail_state;
pub mod parsers;
pub mod protection;
pub mod receiver;
pub mod s3_proxy;
pub mod scripted_aws;
pub mod simulation;
pub mod world;
