//! Encrypted, deduplicated backups of OneDrive and SharePoint files.

mod error;

#[doc(hidden)]
pub mod aws;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod ledger;
#[doc(hidden)]
pub mod queue;
#[doc(hidden)]
pub mod store;

pub use error::{Error, ErrorKind, Result};

mod model;
mod settings;

pub use model::*;
pub use secrecy::{ExposeSecret, SecretString};
pub use settings::Settings;
