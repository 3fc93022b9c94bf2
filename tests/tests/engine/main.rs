//! Every test that needs no server but the simulator. One binary, because each costs a link.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod aws_faults;
mod backup_all;
mod browse;
mod certificates;
mod changes;
mod conformance;
mod damaged_stores;
mod discovery;
mod doctor;
mod downloads;
mod embedded;
mod erasure;
mod erasure_races;
mod events;
mod failed_items;
mod fakes;
mod folder_scope;
mod footprint;
mod healing;
mod job_messages;
mod large_files;
mod moving;
mod pasted;
mod protection;
mod prune;
mod recovery;
mod removal_faults;
mod replicas;
mod restore;
mod restore_choices;
mod restore_versions;
mod retention;
mod rewrap;
mod rollback;
mod roster;
mod round_trip;
mod save;
mod simulation;
mod stats;
mod throttling;
mod uploads;
mod verify;
mod versions;
