//! The synchronous handles through which a program sets up, changes and inspects the simulator.

mod directory;
mod drive;
mod simulator;

pub use directory::{Site, Tenant, User};
pub use drive::{Drive, Entry, EntryKind};
pub use simulator::{Rule, Simulator};
