//! Writes one file of a snapshot, or one version of it, to this machine.

use std::time::SystemTime;

use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::names::EntryNames;
use super::output::{OutputFile, cannot_write_file, mark_zone};
use super::{PIECE, SaveHooks};
use crate::browse::{find_file, find_file_in, labelled_version};
use crate::crypto::Checksum;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{BlobId, Patch};
use crate::model::{Freshness, GetOptions, GetResult, Progress};
use crate::repository::{BlobReader, ReadPosition, Repository};
use crate::util::{escape, run_blocking};

/// More than this is not meant to be read on a screen.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Writes the file to `output`, which is a new file or a directory for one. It only gets its name
/// once all of it has been checked, and after an error nothing is left.
pub async fn get_to_path(
    repository: &Repository,
    options: &GetOptions,
    output: &std::path::Path,
    hooks: SaveHooks<'_>,
) -> Result<GetResult> {
    let stored = StoredFile::choose(repository, options).await?;
    let (output, file) = OutputFile::begin_file(output, &local_name(&stored.result.path))?;
    let mut file = tokio::fs::File::from_std(file);
    hooks.report(Progress::Planned { files: 1, bytes: stored.blob.size })?;
    let mut blob = stored.open(options).await?;
    while let Some(piece) = blob.next(PIECE).await.map_err(unreadable)? {
        file.write_all(&piece).await.map_err(cannot_write_file)?;
        hooks.report(Progress::Advanced { files: 0, bytes: piece.len() as u64 })?;
    }
    file.flush().await.map_err(cannot_write_file)?;
    let mut result = stored.result;
    let (file, modified_at) = (file.into_std().await, result.modified_at);
    let finishing = tokio::task::spawn_blocking(move || {
        // Not every file system keeps times, and the content is what was asked for.
        let _ = modified_at.map(|time| file.set_modified(SystemTime::from(time)));
        file.sync_all()
    });
    finishing.await.map_err(Error::internal)?.map_err(cannot_write_file)?;
    let path = output.path().to_owned();
    output.commit()?;
    result.warnings.extend(mark_zone(&path, cfg!(windows)));
    result.output_path = Some(path);
    Ok(result)
}

/// Writes the file to a stream, which cannot take bytes back. So a file that is too large to hold
/// is read twice: once to check it, and once to deliver it.
pub async fn get_to_writer(
    repository: &Repository,
    options: &GetOptions,
    writer: &mut (impl AsyncWrite + Unpin),
    hooks: SaveHooks<'_>,
) -> Result<GetResult> {
    let stored = StoredFile::choose(repository, options).await?;
    let mut blob = stored.open(options).await?;
    let readings = if blob.has_more_to_fetch() { 2 } else { 1 };
    hooks.report(Progress::Planned { files: 1, bytes: blob.size().saturating_mul(readings) })?;
    // The object could be exchanged between the readings, so each piece must be what it was.
    let mut checked = None;
    if blob.has_more_to_fetch() {
        checked = Some(checksums_of_pieces(&mut blob, &hooks).await?.into_iter());
        blob = blob.reopened().await.map_err(unreadable)?;
    }
    while let Some(piece) = blob.next(PIECE).await.map_err(cut_short)? {
        if let Some(checked) = &mut checked
            && checked.next() != Some(checksum_of(piece.clone()).await?)
        {
            return Err(cut_short(Error::corrupt("its stored object has changed meanwhile")));
        }
        writer.write_all(&piece).await.map_err(cannot_deliver)?;
        hooks.report(Progress::Advanced { files: 0, bytes: piece.len() as u64 })?;
    }
    writer.flush().await.map_err(cannot_deliver)?;
    Ok(stored.result)
}

/// Reads a blob to its end, which checks it.
async fn checksums_of_pieces(
    blob: &mut BlobReader<'_>,
    hooks: &SaveHooks<'_>,
) -> Result<Vec<Checksum>> {
    let mut checksums = Vec::new();
    while let Some(piece) = blob.next(PIECE).await.map_err(unreadable)? {
        hooks.report(Progress::Advanced { files: 0, bytes: piece.len() as u64 })?;
        checksums.push(checksum_of(piece).await?);
    }
    Ok(checksums)
}

async fn checksum_of(piece: bytes::Bytes) -> Result<Checksum> {
    run_blocking(piece.len(), move || Checksum::of(&piece)).await
}

/// The content that the options lead to.
struct StoredFile<'a> {
    repository: &'a Repository,
    blob: BlobId,
    patch: Option<Patch>,
    result: GetResult,
}

impl<'a> StoredFile<'a> {
    /// Fails with `NotFound` if there is no such file or version, or its content was never stored.
    async fn choose(repository: &'a Repository, options: &GetOptions) -> Result<Self> {
        let (timeline, incidents) =
            futures::try_join!(repository.timeline(), repository.incidents())?;
        let manifest = |reference| repository.annotated_manifest(&timeline, &incidents, reference);
        let (found, errors, manifest) = match options.snapshot_id.as_deref() {
            Some(reference) => {
                let manifest = manifest(reference).await?;
                (find_file_in(repository, &manifest, &options.path).await?, Vec::new(), manifest)
            }
            None => {
                let (found, errors) = find_file(repository, &options.path, || false).await?;
                let id = &found.snapshot_id;
                let manifest = repository.annotated_manifest(&timeline, &incidents, id).await?;
                (found, errors, manifest)
            }
        };
        let (id, record) = (&found.snapshot_id, &found.record);
        let mut warnings = manifest.caveats(options.snapshot_id.as_ref().unwrap_or(id));
        let is_latest = timeline.0.last().is_some_and(|latest| latest.snapshot_id == *id);
        if options.snapshot_id.is_none() && !is_latest && errors.is_empty() {
            warnings.push("No newer snapshot has this file.".to_owned());
        }
        let why = record.why_not_stored().trim_end_matches('.');
        let mut freshness = Freshness::Current;
        let (blob, patch, modified_at) = match (&options.version_id, &record.content) {
            (Some(label), _) => {
                let version = labelled_version(repository, &found, label).await?;
                let blob = BlobId { checksum: version.checksum, size: version.size };
                (blob, version.patch, version.saved_at)
            }
            (None, Some(content)) => {
                if !record.is_current() {
                    freshness = Freshness::Stale;
                    warnings.push(format!(
                        "This is an older copy, from {}. The newer one was not stored: {why}.",
                        content.snapshot_id
                    ));
                }
                let modified_at = record.content_times().modified_at.or(record.last_modified_at);
                (content.id(), None, modified_at)
            }
            (None, None) => {
                return Err(Error::not_found(format!(
                    "Snapshot {id} lists that file, but its content was never stored: {why}. \
                     Nothing was written. list-versions shows whether an older version is stored."
                )));
            }
        };
        let result = GetResult {
            owner: manifest.owner,
            snapshot_id: manifest.snapshot_id,
            created_at: manifest.created_at,
            path: found.path,
            drive_id: found.selection.tree.drive.id,
            file_id: found.record.id,
            version_id: options.version_id.clone(),
            freshness,
            size: blob.size,
            checksum: blob.checksum.to_string(),
            modified_at,
            output_path: None,
            errors,
            warnings,
        };
        Ok(Self { repository, blob, patch, result })
    }

    async fn open(&self, options: &GetOptions) -> Result<BlobReader<'a>> {
        if options.text_only && self.blob.size > MAX_TEXT_BYTES {
            return Err(not_text("is over 1 MiB"));
        }
        let Self { repository, blob, patch, .. } = *self;
        let start = ReadPosition::default();
        let reader = match patch {
            Some(patch) => BlobReader::open_patched(repository, blob, patch, start).await,
            None => BlobReader::open(repository, blob.checksum, blob.size, start).await,
        };
        let mut reader = reader.map_err(unreadable)?;
        if !options.text_only {
            return Ok(reader);
        }
        let content = reader.next(PIECE).await.map_err(unreadable)?.unwrap_or_default();
        if !is_plain_text(&content) {
            return Err(not_text("is not plain text"));
        }
        Ok(reader.with_content(content))
    }
}

/// Whether a terminal would show the bytes, and do nothing else.
fn is_plain_text(content: &[u8]) -> bool {
    let is_plain = |field: &str| escape(field) == field;
    str::from_utf8(content)
        .is_ok_and(|text| text.lines().flat_map(|line| line.split('\t')).all(is_plain))
}

/// Returns a safe name for the file at a path of a snapshot. A leading dot would hide it, and
/// could make it the settings of a shell or of svc.
fn local_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default();
    let name = if name.starts_with('.') { format!("_{name}") } else { name.to_owned() };
    EntryNames::new().file(0, &name).0
}

fn not_text(why: &str) -> Error {
    Error::invalid(format!(
        "The file {why}, so it is not shown on a terminal. Write it to a file, or into a pipe."
    ))
}

/// Completes what a blob reader says of damage, which is worded to follow a file's name.
fn unreadable(error: Error) -> Error {
    if !error.is_unreadable_content() {
        return error;
    }
    let cause = error.to_string();
    let message = format!(
        "The file cannot be read: {}. Nothing was written. Another snapshot, another version or a \
         replica may have a sound copy.",
        cause.trim_end_matches('.')
    );
    Error::new(error.kind(), message)
}

fn cut_short(error: Error) -> Error {
    let cause = error.to_string();
    let message = format!(
        "The file could not be read to its end: {}. What was written is incomplete. Try again.",
        cause.trim_end_matches('.')
    );
    Error::new(error.kind(), message)
}

fn cannot_deliver(cause: std::io::Error) -> Error {
    let message = format!("Cannot write the file: {cause}. What was written is incomplete.");
    Error::new(ErrorKind::Io, message)
}
