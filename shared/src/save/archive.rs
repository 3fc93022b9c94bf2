//! Writing a zip file, off the async threads. One that is not finished never gets its central
//! directory.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use zip::write::FullFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::output::cannot_write;
use crate::error::{Error, Result};

/// Well below 4 GiB, since deflating can also make a file larger.
const ZIP64_SIZE: u64 = 3 << 30;
const SAMPLE_BYTES: usize = 64 << 10;
/// The extra field that gives the time in UTC and to the second.
const EXTENDED_TIMESTAMP: u16 = 0x5455;

/// A zip file that is being written. Every write fails with `Io` if the disk refuses it.
pub struct Archive {
    /// Absent while a thread has it.
    zip: Option<ZipWriter<ArchiveFile>>,
    output: ArchiveFile,
}

/// What is known of a file before its content.
pub struct EntryHeader {
    pub name: String,
    pub size: u64,
    pub modified_at: Timestamp,
}

impl Archive {
    /// Starts an archive at the file's current position.
    pub fn new(file: File) -> Self {
        let output = ArchiveFile { file: Arc::new(file), is_abandoned: Arc::default() };
        Self { zip: Some(ZipWriter::new(output.clone())), output }
    }

    /// Adds a folder. Its name ends with a slash.
    pub async fn add_folder(&mut self, name: String, modified_at: Timestamp) -> Result<()> {
        self.with(move |zip| Ok(zip.add_directory(name, dated(modified_at)?)?)).await
    }

    /// Starts a file with the first piece of its content, which shows whether it is worth
    /// compressing.
    pub async fn start_file(&mut self, header: EntryHeader, first: Bytes) -> Result<()> {
        self.with(move |zip| {
            let options = dated(header.modified_at)?.large_file(header.size >= ZIP64_SIZE);
            zip.start_file(header.name, options.compression_method(method_for(&first)))?;
            zip.write_all(&first)
        })
        .await
    }

    /// Starts a file of text whose size is not known.
    pub async fn start_long_text(&mut self, name: String, modified_at: Timestamp) -> Result<()> {
        self.with(move |zip| {
            let options = dated(modified_at)?.large_file(true);
            Ok(zip.start_file(name, options.compression_method(CompressionMethod::Deflated))?)
        })
        .await
    }

    /// Adds a piece to the file that was started last.
    pub async fn append(&mut self, piece: Bytes) -> Result<()> {
        self.with(move |zip| zip.write_all(&piece)).await
    }

    /// Removes the file that was started last, and truncates the archive so that no repair tool can
    /// find its bytes either.
    pub async fn retract_file(&mut self) -> Result<()> {
        let mut file = self.output.file.clone();
        self.with(move |zip| {
            zip.abort_file()?;
            let end = file.stream_position()?;
            file.set_len(end)
        })
        .await
    }

    /// Writes the central directory and syncs the file to disk.
    pub async fn finish(mut self) -> Result<()> {
        let zip = self.take()?;
        let finishing = tokio::task::spawn_blocking(move || zip.finish()?.file.sync_all());
        finishing.await.map_err(Error::internal)?.map_err(cannot_write)
    }

    /// Runs `work` on a blocking thread and waits for it, so that a slow disk holds up the reading
    /// instead of filling memory.
    async fn with(
        &mut self,
        work: impl FnOnce(&mut ZipWriter<ArchiveFile>) -> io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let mut zip = self.take()?;
        let (outcome, zip) = tokio::task::spawn_blocking(move || (work(&mut zip), zip))
            .await
            .map_err(Error::internal)?;
        self.zip = Some(zip);
        outcome.map_err(cannot_write)
    }

    fn take(&mut self) -> Result<ZipWriter<ArchiveFile>> {
        self.zip
            .take()
            .ok_or_else(|| Error::internal("an archive was used after a write to it was dropped"))
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        self.output.abandon();
    }
}

fn dated(time: Timestamp) -> io::Result<FullFileOptions<'static>> {
    let mut options =
        FullFileOptions::default().last_modified_time(dos_time(time).unwrap_or_default());
    if let Ok(seconds @ 0..) = i32::try_from(time.as_second()) {
        let only_modified_time = [1];
        options.add_extra_data(
            EXTENDED_TIMESTAMP,
            [&only_modified_time[..], &seconds.to_le_bytes()].concat(),
            false,
        )?;
    }
    Ok(options)
}

/// In local time, as Windows reads it. `None` outside 1980 to 2107.
fn dos_time(time: Timestamp) -> Option<DateTime> {
    let local = TimeZone::system().to_datetime(time);
    let [month, day, hour, minute, second] =
        [local.month(), local.day(), local.hour(), local.minute(), local.second()]
            .map(i8::unsigned_abs);
    DateTime::from_date_and_time(local.year().try_into().ok()?, month, day, hour, minute, second)
        .ok()
}

/// Photos, videos and Office files are compressed already, and deflating them again is most of a
/// save's time.
fn method_for(first: &[u8]) -> CompressionMethod {
    let sample = &first[..first.len().min(SAMPLE_BYTES)];
    let shrinks =
        zstd::bulk::compress(sample, 1).is_ok_and(|packed| packed.len() * 20 < sample.len() * 19);
    if shrinks { CompressionMethod::Deflated } else { CompressionMethod::Stored }
}

/// The output file, which ignores writes once it is abandoned. A dropped `ZipWriter` finishes its
/// archive, which would then look complete.
#[derive(Clone)]
struct ArchiveFile {
    file: Arc<File>,
    is_abandoned: Arc<AtomicBool>,
}

impl ArchiveFile {
    fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}

impl Write for ArchiveFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_abandoned.load(Ordering::Relaxed) {
            // An error here would be printed, and the writer relies on the position advancing.
            return self.file.seek_relative(bytes.len() as i64).map(|()| bytes.len());
        }
        self.file.write_all(bytes).map(|()| bytes.len()).inspect_err(|_| self.abandon())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for ArchiveFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use tempfile::NamedTempFile;

    use super::*;

    const COUNT_ENTRIES: &str = "import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as archive:
    assert archive.testzip() is None
    print(len(archive.namelist()))";

    async fn add(archive: &mut Archive, name: &str, size: u64, content: &'static str) {
        let header =
            EntryHeader { name: name.to_owned(), size, modified_at: Timestamp::UNIX_EPOCH };
        archive.start_file(header, content.into()).await.unwrap();
    }

    /// How many entries there are, if both `unzip` and Python accept them all.
    fn entries(path: &Path) -> Option<usize> {
        let unzip =
            Command::new("unzip").arg("-tqq").arg(path).output().expect("the tests need unzip");
        let python = Command::new("python3")
            .args(["-c", COUNT_ENTRIES])
            .arg(path)
            .output()
            .expect("and Python");
        assert_eq!(unzip.status.success(), python.status.success(), "{unzip:?} {python:?}");
        String::from_utf8_lossy(&python.stdout).trim().parse().ok()
    }

    #[tokio::test]
    async fn zip64_takes_over_for_sizes_offsets_and_counts() {
        let mut file = NamedTempFile::new().unwrap();
        // A hole stands in for the first 4 GiB of files.
        file.seek(SeekFrom::Start(1 << 32)).unwrap();
        let mut archive = Archive::new(file.as_file().try_clone().unwrap());
        add(&mut archive, "announced as huge", 5 << 30, "content").await;
        let many = |zip: &mut ZipWriter<ArchiveFile>| {
            (0..1 << 16).try_for_each(|number| {
                Ok(zip.add_directory(format!("{number}"), FullFileOptions::default())?)
            })
        };
        archive.with(many).await.unwrap();
        add(&mut archive, "last", 3, "end").await;
        archive.finish().await.unwrap();
        assert_eq!(entries(file.path()), Some(65_538));
    }

    #[tokio::test]
    async fn a_retracted_file_leaves_no_trace() {
        let file = NamedTempFile::new().unwrap();
        let mut archive = Archive::new(file.reopen().unwrap());
        archive.add_folder("folder/".into(), Timestamp::MAX).await.unwrap();
        add(&mut archive, "kept", 4, "kept").await;
        add(&mut archive, "damaged", 1 << 20, "damaged").await;
        archive.append("damaged".repeat(1000).into()).await.unwrap();
        archive.retract_file().await.unwrap();
        archive.finish().await.unwrap();
        assert_eq!(entries(file.path()), Some(2));
        assert!(!String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains("damaged"));
    }

    #[tokio::test]
    async fn an_archive_that_is_dropped_is_not_one_that_opens() {
        let file = NamedTempFile::new().unwrap();
        let mut archive = Archive::new(file.reopen().unwrap());
        add(&mut archive, "first", 5, "first").await;
        drop(archive);
        assert_eq!(entries(file.path()), None);
    }
}
