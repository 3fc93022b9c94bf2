//! The archive or the single file that is written on this machine. It only gets its final name
//! once it is complete and on the disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::names::fit_with_suffix;
use crate::error::{Error, ErrorKind, Result};

/// Tells Windows that a file came from the internet, so that Office opens what is in it in
/// Protected View.
const ZONE_MARKER: &str = "[ZoneTransfer]\r\nZoneId=3\r\n";

const MAX_EXTENSION_BYTES: usize = 8;

/// A temporary file and the name that it will get. Dropping it removes what has been written.
pub struct OutputFile {
    path: PathBuf,
    partial: TempPath,
}

impl OutputFile {
    /// Creates the temporary file. `wanted` is a file, or a directory in which the archive is named
    /// after its snapshot. Fails with `InvalidInput` if the path is taken, unusable, or has another
    /// extension than a zip file.
    pub fn begin(wanted: Option<&Path>, snapshot_id: &str) -> Result<(Self, File)> {
        let path = usable_path(wanted, &format!("{snapshot_id}.zip"))?;
        if has_another_type(&path) {
            return Err(Error::invalid(format!(
                "`save` writes a zip archive, also of a single file, so it cannot be called \
                 {}. Save to {}, and extract what you need. `get` writes one file as it is.",
                path.display(),
                path.with_extension("zip").display()
            )));
        }
        Self::create(path)
    }

    /// As [`Self::begin`], for a file of any type, which in a directory is called `name`.
    pub fn begin_file(wanted: &Path, name: &str) -> Result<(Self, File)> {
        Self::create(usable_path(Some(wanted), name)?)
    }

    fn create(path: PathBuf) -> Result<(Self, File)> {
        let shown = path.display();
        let directory = path.parent().unwrap_or(Path::new(""));
        let partial =
            tempfile::Builder::new().prefix("svc-").suffix(".partial").tempfile_in(directory);
        let (file, partial) = partial
            .map_err(|error| {
                Error::invalid(format!(
                    "Cannot create {shown}: {}. Choose a directory that you can write to.",
                    error.kind()
                ))
            })?
            .into_parts();
        Ok((Self { path, partial }, file))
    }

    /// Returns the path that the file has after [`Self::commit`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the file its final name. Fails if a file with content has taken that name
    /// meanwhile.
    pub fn commit(self) -> Result<()> {
        let Err(refused) = self.partial.persist_noclobber(&self.path) else { return Ok(()) };
        // An empty file is in the way, or the file system has no such rename, or the name has been
        // taken meanwhile.
        ensure_free(&self.path)?;
        refused.path.persist(&self.path).map_err(|refused| cannot_write_file(refused.error))
    }
}

/// Returns the free path that is wanted or, in a directory, the first one that is like `name`.
fn usable_path(wanted: Option<&Path>, name: &str) -> Result<PathBuf> {
    let path = match wanted {
        None => free_name(Path::new(""), name),
        Some(directory) if directory.is_dir() => free_name(directory, name),
        Some(path) => path.to_owned(),
    };
    let shown = path.to_string_lossy();
    // The result has to be able to name the file, in JSON too.
    if shown.is_empty()
        || shown == "-"
        || shown.ends_with(std::path::is_separator)
        || path.to_str().is_none()
    {
        return Err(Error::invalid(format!(
            "Cannot save to {shown:?}. Name a new file, or a directory that exists, in UTF-8."
        )));
    }
    ensure_free(&path)?;
    Ok(path)
}

fn free_name(directory: &Path, name: &str) -> PathBuf {
    let mut path = directory.join(name);
    let mut number = 1;
    while path.symlink_metadata().is_ok() {
        number += 1;
        path = directory.join(fit_with_suffix(name, &format!("-{number}")));
    }
    path
}

/// Whether the name ends as another type of file does. A date does not, nor do the ten characters
/// that `mktemp` adds.
fn has_another_type(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().as_encoded_bytes();
    extension.len() <= MAX_EXTENSION_BYTES
        && extension.iter().all(u8::is_ascii_alphanumeric)
        && extension.iter().any(u8::is_ascii_alphabetic)
        && !extension.eq_ignore_ascii_case(b"zip")
}

/// Fails if the path is taken. An empty file, such as `mktemp` makes, may be replaced.
fn ensure_free(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if !found.is_file() || found.len() > 0 => Err(Error::invalid(format!(
            "{} already exists. Remove it, or choose another name.",
            path.display()
        ))),
        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => Err(Error::invalid(
            "The output's name or path is too long for this file system. Choose a shorter one.",
        )),
        _ => Ok(()),
    }
}

/// Makes the `Io` error for a failed write to the archive.
pub fn cannot_write(cause: io::Error) -> Error {
    failed_write("archive", &cause)
}

/// As [`cannot_write`], for a file of any type.
pub fn cannot_write_file(cause: io::Error) -> Error {
    failed_write("file", &cause)
}

fn failed_write(what: &str, cause: &io::Error) -> Error {
    let message = format!(
        "Cannot write the {what}: {cause}. Nothing was saved. Make room, or choose another place."
    );
    Error::new(ErrorKind::Io, message)
}

/// Marks a file as downloaded, on a system that has alternate data streams. Returns a warning if
/// that fails.
pub fn mark_zone(path: &Path, has_streams: bool) -> Option<String> {
    if !has_streams {
        return None;
    }
    let mut stream = path.as_os_str().to_owned();
    stream.push(":Zone.Identifier");
    let error = fs::write(stream, ZONE_MARKER).err()?;
    Some(format!(
        "The output could not be marked as downloaded ({error}), so Office will not use \
         Protected View for it."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_zone_is_marked_where_there_are_streams_and_a_failure_only_warns() {
        let directory = tempfile::tempdir().unwrap();
        let archive = directory.path().join("a.zip");
        let stream = directory.path().join("a.zip:Zone.Identifier");
        assert_eq!((mark_zone(&archive, false), stream.exists()), (None, false));
        assert_eq!(mark_zone(&archive, true), None);
        assert_eq!(fs::read_to_string(stream).unwrap(), "[ZoneTransfer]\r\nZoneId=3\r\n");
        assert!(
            mark_zone(&directory.path().join("nowhere/a.zip"), true)
                .unwrap()
                .contains("could not be marked")
        );
    }

    #[test]
    fn a_name_that_is_taken_during_the_save_is_not_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("a.zip");
        let (output, _) = OutputFile::begin(Some(&path), "snapshot").unwrap();
        fs::write(&path, "theirs").unwrap();
        assert!(output.commit().unwrap_err().to_string().contains("already exists"));
        assert_eq!(fs::read_to_string(path).unwrap(), "theirs");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
