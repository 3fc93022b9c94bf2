//! The synchronous handles through which a program sets up, changes and inspects the simulator.
//!
//! It may import every other module of the crate.

mod calendar;
mod directory;
mod drive;
mod mail_folders;
mod mailbox;
mod sharing;
mod simulator;

pub use directory::{Site, Tenant, User};
pub use drive::{Drive, Entry, EntryKind};
pub use mailbox::Mailbox;
pub use sharing::{Group, ReaderHistory};
pub use simulator::{Rule, Simulator};
