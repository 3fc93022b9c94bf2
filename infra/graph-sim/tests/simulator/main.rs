//! The simulator as a client meets it: over HTTP.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod bandwidth;
mod binary;
mod content;
mod delta;
mod directory;
mod download;
mod faults;
mod fixture;
mod items;
mod local_directory;
mod mail;
mod permissions;
mod proxy;
mod retired_urls;
mod sharing;
mod sharing_in_delta;
mod sign_in;
mod upload;
