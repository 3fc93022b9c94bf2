//! Every test that needs nothing but this process. One binary, because each costs a link.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod aws_faults;
mod conformance;
mod events;
mod round_trip;
