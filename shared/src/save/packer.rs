//! Copying stored content into an archive, and naming what could not be copied.

use jiff::Timestamp;

use super::archive::{Archive, EntryHeader};
use super::contents::{ArchiveEntry, Contents};
use super::mail::{MboxMessage, convert, is_bundle};
use super::names::EntryNames;
use super::{PIECE, SaveHooks};
use crate::error::{Error, Result};
use crate::format::{Content, Manifest, Record};
use crate::model::{FileProblem, Progress, RenamedEntry, SaveOptions, SaveResult, extend_listed};
use crate::repository::{BlobReader, ReadPosition, Repository};
use crate::util::{escape, in_parallel, is_default};

/// The small files among this many entries are fetched in parallel, or a save would mostly wait for
/// the store.
const ENTRIES_PER_BATCH: usize = 32;
const SMALL_FILE: u64 = 512 << 10;
/// Lists the missing files inside the archive, because its recipient does not see the exit code.
const MISSING_FILES_NOTE: &str = "INCOMPLETE.txt";

/// Writes one archive, and keeps count of what is in it.
pub struct Packer<'a> {
    repository: &'a Repository,
    options: &'a SaveOptions,
    hooks: SaveHooks<'a>,
    /// The time of entries that have none of their own.
    taken_at: Timestamp,
    archive: Archive,
    /// The name of the mbox file that was started last.
    mbox: Option<String>,
    result: SaveResult,
}

/// A blob that was fetched in advance, or the error from trying. `None` for a large file or a
/// folder.
type Prefetched<'a> = Option<Result<BlobReader<'a>>>;

impl<'a> Packer<'a> {
    /// Prepares to write a snapshot's entries, and to add them up in `result`.
    pub fn new(
        repository: &'a Repository,
        manifest: &Manifest,
        options: &'a SaveOptions,
        hooks: SaveHooks<'a>,
        archive: Archive,
        result: SaveResult,
    ) -> Result<Self> {
        if is_whole(options) {
            let whole = manifest.summary();
            hooks
                .report(Progress::Planned { files: whole.total_files, bytes: whole.total_bytes })?;
        }
        let taken_at = manifest.created_at;
        Ok(Self { repository, options, hooks, taken_at, archive, mbox: None, result })
    }

    /// Writes every entry and finishes the archive.
    pub async fn pack(mut self, mut contents: impl Contents) -> Result<SaveResult> {
        let (repository, mut names) = (self.repository, EntryNames::new());
        while let entries = contents.next(ENTRIES_PER_BATCH, &mut names, &mut self.result).await?
            && !entries.is_empty()
        {
            // What a filter picks is only known as the walk gets there.
            if !is_whole(self.options) {
                let sizes: Vec<u64> =
                    entries.iter().filter_map(|entry| Some(entry.content()?.size)).collect();
                self.hooks.report(Progress::Planned {
                    files: sizes.len() as u64,
                    bytes: sizes.iter().sum(),
                })?;
            }
            let fetches = entries.iter().map(|entry| fetch_if_small(repository, entry));
            let fetched = in_parallel(ENTRIES_PER_BATCH, fetches).await?;
            for (entry, fetched) in entries.iter().zip(fetched) {
                self.add(entry, fetched).await?;
            }
        }
        if !self.result.is_complete() {
            let (name, _) = names.file(0, MISSING_FILES_NOTE);
            let note = missing_files_note(&self.result);
            let header = EntryHeader { name, size: note.len() as u64, modified_at: self.taken_at };
            self.archive.start_file(header, note.into()).await?;
        }
        self.archive.finish().await?;
        Ok(self.result)
    }

    async fn add(&mut self, entry: &ArchiveEntry, fetched: Prefetched<'a>) -> Result<()> {
        let missed_before = self.result.files_not_saved;
        match &entry.file {
            None if entry.is_mbox => self.start_mbox(entry).await?,
            None => self.archive.add_folder(entry.name.clone(), self.taken_at).await?,
            Some(record) => self.add_file(entry, record, fetched).await?,
        }
        if entry.is_renamed && self.result.files_not_saved == missed_before {
            extend_listed(
                &mut self.result.renamed,
                [RenamedEntry { path: entry.path.clone(), entry: entry.name.clone() }],
            );
        }
        Ok(())
    }

    async fn add_file(
        &mut self,
        entry: &ArchiveEntry,
        record: &Record,
        fetched: Prefetched<'a>,
    ) -> Result<()> {
        let path = &entry.path;
        let why = record.why_not_stored();
        let problem =
            |reason| FileProblem { file_id: record.id.clone(), path: path.clone(), reason };
        let Some(content) = &record.content else {
            self.result.files_never_stored += 1;
            self.result.add_skipped(problem(format!("it was never stored: {why}")));
            return Ok(());
        };
        self.result.files_stale += u64::from(!record.is_current());
        match self.copy_content(entry, record, content, fetched).await {
            Err(damage) if damage.is_unreadable_content() => {
                self.result.add_unreadable(problem(damage.to_string()));
                if damage.is_unreadable() {
                    extend_listed(&mut self.result.integrity_failures, [record.id.clone()]);
                }
            }
            outcome => {
                self.result.bytes_saved += outcome?;
                self.result.files_saved += 1;
                if !record.is_current() {
                    let from = &content.snapshot_id;
                    self.warn(format!(
                        "{path} is an older copy, from {from}. The newer one was not stored: {why}."
                    ));
                } else if record.failure.as_ref().is_some_and(|failure| failure.is_fallback) {
                    self.warn(format!("{path}: {}.", why.trim_end_matches('.')));
                }
            }
        }
        self.hooks.report(Progress::Advanced { files: 1, bytes: 0 })
    }

    /// Copies a file's content and returns its size. Even with `skip_verify` the checksum is
    /// compared first, so that the files that fail can be named.
    async fn copy_content(
        &mut self,
        entry: &ArchiveEntry,
        record: &Record,
        content: &Content,
        fetched: Prefetched<'a>,
    ) -> Result<u64> {
        let blob = match fetched {
            Some(blob) => blob,
            None => open(self.repository, content).await,
        };
        match async { self.copy(entry, record, blob?).await }.await {
            Err(damage) if damage.is_unreadable() && self.options.skip_verify => {
                let blob =
                    BlobReader::open_unchecked(self.repository, content.checksum, content.size)
                        .await?;
                let size = self.copy(entry, record, blob).await?;
                self.warn(format!(
                    "{} does not match its checksum, and may hold another file's content.",
                    entry.path
                ));
                Ok(size)
            }
            outcome => outcome,
        }
    }

    /// Writes a whole blob, or nothing of it. Returns its size, or that of what it is converted to.
    async fn copy(
        &mut self,
        entry: &ArchiveEntry,
        record: &Record,
        blob: BlobReader<'a>,
    ) -> Result<u64> {
        let mut blob = self.converted(entry, record, blob).await?;
        if entry.is_mbox {
            return self.copy_to_mbox(entry, record, blob).await;
        }
        let modified_at =
            record.content_times().modified_at.or(record.last_modified_at).unwrap_or(self.taken_at);
        let mut header =
            Some(EntryHeader { name: entry.name.clone(), size: blob.size(), modified_at });
        loop {
            let piece = match blob.next(PIECE).await {
                Ok(Some(piece)) => piece,
                Ok(None) => return Ok(blob.size()),
                Err(error) if header.is_some() => return Err(error),
                Err(error) => return self.archive.retract_file().await.and(Err(error)),
            };
            let bytes = piece.len() as u64;
            match header.take() {
                Some(header) => self.archive.start_file(header, piece).await?,
                None => self.archive.append(piece).await?,
            }
            self.hooks.report(Progress::Advanced { files: 0, bytes })?;
        }
    }

    /// Turns an item that is stored as JSON into its standard format. Any other stays as it is.
    async fn converted(
        &mut self,
        entry: &ArchiveEntry,
        record: &Record,
        blob: BlobReader<'a>,
    ) -> Result<BlobReader<'a>> {
        if !is_bundle(record) {
            return Ok(blob);
        }
        let (mut blob, mut json) = (blob, Vec::new());
        while let Some(piece) = blob.next(PIECE).await? {
            json.extend_from_slice(&piece);
        }
        let converted = convert(record, json).await?;
        for gap in converted.gaps {
            self.warn(format!("{}: {gap}.", entry.path));
        }
        Ok(blob.with_content(converted.bytes.into()))
    }

    /// A message cannot be taken out of an mbox again, so a long one is checked before it is copied.
    async fn copy_to_mbox(
        &mut self,
        entry: &ArchiveEntry,
        record: &Record,
        mut blob: BlobReader<'a>,
    ) -> Result<u64> {
        if blob.has_more_to_fetch() && blob.size() > PIECE as u64 {
            while blob.next(PIECE).await?.is_some() {
                self.hooks.report(Progress::Advanced { files: 0, bytes: 0 })?;
            }
            blob = blob.reopened().await?;
        }
        let mut piece = blob.next(PIECE).await?;
        self.start_mbox(entry).await?;
        let mut message = MboxMessage::new(record, self.taken_at);
        while let Some(bytes) = piece {
            message.push(&bytes);
            piece = blob.next(PIECE).await.map_err(|error| {
                Error::unavailable(format!(
                    "A message could not be read a second time: {error}. No archive was written. \
                     Try again."
                ))
            })?;
            if piece.is_some() {
                self.archive.append(message.take().into()).await?;
            }
            self.hooks.report(Progress::Advanced { files: 0, bytes: bytes.len() as u64 })?;
        }
        self.archive.append(message.finish().into()).await?;
        Ok(blob.size())
    }

    /// Starts an entry's mbox file, unless it has been started.
    async fn start_mbox(&mut self, entry: &ArchiveEntry) -> Result<()> {
        if self.mbox.as_ref() != Some(&entry.name) {
            self.archive.start_long_text(entry.name.clone(), self.taken_at).await?;
            self.mbox = Some(entry.name.clone());
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        extend_listed(&mut self.result.warnings, [warning]);
    }
}

/// Whether nothing limits the save, so that the snapshot's totals are its own.
fn is_whole(options: &SaveOptions) -> bool {
    options.file_filter.is_empty() && is_default(&options.search)
}

async fn open<'a>(repository: &'a Repository, content: &Content) -> Result<BlobReader<'a>> {
    BlobReader::open(repository, content.checksum, content.size, ReadPosition::default()).await
}

async fn fetch_if_small<'a>(
    repository: &'a Repository,
    entry: &ArchiveEntry,
) -> Result<Prefetched<'a>> {
    match entry.content() {
        Some(content) if content.size <= SMALL_FILE => Ok(Some(open(repository, content).await)),
        _ => Ok(None),
    }
}

fn missing_files_note(result: &SaveResult) -> String {
    let count = result.files_not_saved;
    let snapshot = &result.snapshot_id;
    let line =
        |file: &FileProblem| format!("{} -- {}\r\n", escape(&file.path), escape(&file.reason));
    let files = result.errors.iter().chain(&result.skipped).map(line);
    format!(
        "This archive lacks {count} file(s) or folder(s) of snapshot {snapshot}.\r\n\r\n{}",
        files.collect::<String>()
    )
}
