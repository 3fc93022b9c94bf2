//! Runs the real jobs on fake AWS services, under one seeded scheduler. `docs/simulation.md`
//! describes it.

mod audit;
mod calendar;
pub mod fakes;
mod fault_mix;
mod gate;
pub mod history;
pub mod mail;
mod model;
mod needs;
mod readers;
mod removals;
mod rest;
mod restores;
mod scheduler;
mod sharing;
mod snapshot;
mod stage;
mod trace;

pub use gate::Reply;
pub use scheduler::{Fault, MessageFault, Simulation};
pub use stage::{Account, Deployment, Stage};
pub use trace::Trace;
