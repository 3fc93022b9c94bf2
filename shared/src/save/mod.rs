//! Saves a snapshot as a zip archive on this machine, or one file as it is. It is not a job: it
//! takes no lock, and only reads the store.
//!
//! It may import `repository`, `browse`, the stored types, the base modules and the progress
//! observer of `jobs`, and never calls Graph.

mod archive;
mod contents;
mod get;
mod mail;
mod names;
mod output;
mod packer;

use std::sync::atomic::{AtomicBool, Ordering};

pub use self::get::{get_to_path, get_to_writer};

use self::archive::Archive;
use self::contents::DriveContents;
use self::mail::MailContents;
use self::output::{OutputFile, mark_zone};
use self::packer::Packer;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::Observer;
use crate::model::{Progress, SaveOptions, SaveResult, Workload};
use crate::repository::Repository;

/// How much of a file is read and written at a time.
const PIECE: usize = 8 << 20;

/// Lets the caller follow a save's progress, and stop it.
pub struct SaveHooks<'a> {
    pub observer: Option<Observer>,
    pub interrupted: &'a AtomicBool,
}

impl SaveHooks<'_> {
    fn report(&self, progress: Progress) -> Result<()> {
        if let Some(observer) = &self.observer {
            observer(progress);
        }
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Interrupted, "Interrupted. Nothing was saved."));
        }
        Ok(())
    }
}

/// Writes the archive. Files that are damaged or were never stored are left out and named in the
/// result. After an error there is no archive.
pub async fn save(
    repository: &Repository,
    options: &SaveOptions,
    hooks: SaveHooks<'_>,
) -> Result<SaveResult> {
    let manifest = repository.manifest(&options.snapshot_id).await?;
    let selections = manifest.select(repository, &options.file_filter).await;
    let selections = selections.map_err(|error| error.naming_filter(&options.file_filter))?;
    let (output, file) = OutputFile::begin(options.output_path.as_deref(), &manifest.snapshot_id)?;
    let result = SaveResult {
        owner: manifest.owner.clone(),
        snapshot_id: manifest.snapshot_id.clone(),
        output_path: output.path().to_owned(),
        files_saved: 0,
        bytes_saved: 0,
        errors: Vec::new(),
        integrity_failures: Vec::new(),
        skipped: Vec::new(),
        files_not_saved: 0,
        files_stale: 0,
        files_never_stored: 0,
        renamed: Vec::new(),
        warnings: manifest.caveats(&options.snapshot_id),
    };
    let packer = Packer::new(repository, &manifest, options, hooks, Archive::new(file), result)?;
    let mut result = if manifest.owner.workload() == Workload::Mail {
        packer.pack(MailContents::new(repository, &manifest, &selections, options).await?).await?
    } else {
        packer.pack(DriveContents::new(repository, &selections)).await?
    };
    output.commit()?;
    result.warnings.extend(mark_zone(&result.output_path, cfg!(windows)));
    Ok(result)
}
