//! Encrypted, deduplicated backups of OneDrive and SharePoint files, with their version history, in your own bucket.
//!
//! Start at [`Svc`].

mod aws;
mod backup;
mod browse;
mod clock;
mod crypto;
mod doctor;
mod error;
mod graph;
mod health;
mod input;
mod jobs;
mod ledger;
mod maintain;
mod meter;
mod model;
#[cfg(test)]
mod mutants;
mod pasted;
mod queue;
mod repository;
mod restore;
mod runtime;
mod save;
mod sdk;
mod settings;
mod store;
mod util;

pub use error::{Error, ErrorKind, Result};
pub use model::*;
pub use sdk::{Drive, Files, Jobs, Site, Stack, Svc};
pub use secrecy::{ExposeSecret, SecretString};
pub use settings::Settings;

/// For this workspace's functions, tools and tests. Not part of the SDK: anything here may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::runtime::{Configured, METRICS, Wiring, handle, run_function, workflow};
    pub use crate::sdk::Overrides;
    pub use crate::settings::{InForce, Key, Keyring, LocalStore};

    macro_rules! expose {
        ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    expose!(aws, clock, crypto, jobs, ledger, queue, repository, store);
}
