//! What each release has stored and accepted still works. `tests/released/README.md` says how those files are made.

mod format_2;
mod interrupted;
mod messages;
mod sdk;
mod store;
mod story;

use std::path::{Path, PathBuf};

/// The directory of each release.
fn releases() -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("released").read_dir().unwrap();
    let releases: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    releases
}

/// Where to put this release's own files, if they are being made.
fn freezing_into() -> Option<PathBuf> {
    std::env::var_os("SVC_FREEZE").map(PathBuf::from)
}
