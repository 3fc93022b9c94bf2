//! Sending a file's content to one name, in one request or through an upload session.

use std::time::Duration;

use bytes::Bytes;
use futures::future::{OptionFuture, join};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::item_failure::ItemFailure;
use super::progress::{RestoreProgress, UploadError};
use super::upload::Uploader;
use super::upload_task::UploadTask;
use crate::clock::TimeExt;
use crate::error::{Error, Result};
use crate::jobs::Checkpointer;
use crate::model::WaitReason;
use crate::repository::{BlobReader, ReadPosition};
use crate::source::{ChunkReply, Placement, SourceError, SourceItem, SourceResult, UploadBody};

/// A streamed request holds a few of these at once, within the memory that two chunks of a session
/// take.
const STREAM_PIECE: usize = 4 << 20;
/// A request gets a minute, and the time that its body takes at the slowest tolerated speed.
const BASE_TIMEOUT: Duration = Duration::from_secs(60);
const SLOWEST_BYTES_PER_SECOND: u64 = 256_000;
/// A request that may need all the time that a function has is only begun this soon after the
/// function.
const START_OF_STEP: Duration = Duration::from_secs(30);
/// A session that refuses its first chunk within this time has not expired.
const NEW_SESSION_AGE: Duration = Duration::from_secs(3600);

/// How content is sent: in one request, or in the chunks of an upload session.
#[derive(Clone, Copy, PartialEq)]
pub enum UploadMethod {
    SimplePut,
    Session,
}

impl Uploader<'_> {
    /// Chooses how to send a file. A session can be resumed, so a large file gets one wherever it
    /// can. Fails if it needs one and cannot have it.
    pub(super) fn method_for(
        &self,
        file: &UploadTask,
        progress: &RestoreProgress,
    ) -> Result<UploadMethod, ItemFailure> {
        let target = self.step.target();
        let size = file.blob.size;
        let findings = &progress.findings;
        let is_denied = findings.is_session_denied || target.are_sessions_refused();
        if progress.session.is_some() {
            Ok(UploadMethod::Session)
        } else if !target.fits_one_request(size) {
            if is_denied {
                Err(ItemFailure::error(target.why_no_session()))
            } else {
                Ok(UploadMethod::Session)
            }
        } else if size <= self.step.limits.small_upload
            || is_denied
            || findings.are_sessions_failing
        {
            Ok(UploadMethod::SimplePut)
        } else {
            Ok(UploadMethod::Session)
        }
    }

    /// Sends the content to `placement`, and returns the item that it has become.
    pub(super) async fn send_content(
        &self,
        file: &UploadTask,
        method: UploadMethod,
        placement: &Placement<'_>,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<SourceItem, UploadError> {
        let memory = BlobReader::memory_for(file.blob.size, self.step.target().chunk_size());
        let for_patch = file.blob.patch.map_or(0, |patch| patch.memory());
        let _reserved = self.step.reserve_memory(memory + for_patch).await?;
        progress.lacks_times = method == UploadMethod::SimplePut;
        if method == UploadMethod::Session {
            return self.send_in_session(file, placement, progress, checkpointer).await;
        }
        let item = self.send_at_once(file, placement, progress, checkpointer).await?;
        if progress.findings.is_session_denied {
            // The app may write here, so it was the session that it was denied.
            self.step.target().note_sessions_refused();
        }
        Ok(item)
    }

    async fn open_blob(&self, file: &UploadTask, from: ReadPosition) -> Result<BlobReader<'_>> {
        let (repository, blob) = (&self.step.repository, &file.blob);
        match blob.patch {
            Some(patch) => BlobReader::open_patched(repository, blob.id(), patch, from).await,
            None => BlobReader::open(repository, blob.checksum, blob.size, from).await,
        }
    }

    async fn send_at_once(
        &self,
        file: &UploadTask,
        placement: &Placement<'_>,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<SourceItem, UploadError> {
        let target = self.step.target();
        let size = file.blob.size;
        let mut blob = self.open_blob(file, progress.position.clone()).await?;
        if !blob.has_more_to_fetch() {
            let content = blob.next(size as usize).await?.unwrap_or_default();
            return Ok(if size <= self.step.limits.small_upload {
                target.put_file(placement, content).await?
            } else {
                let body = StreamedBlob { uploader: self, file, content: Some(content) };
                target.put_stream(placement, size, &body).await?
            });
        }

        // The blob is too large to hold, and nobody says what Graph makes of half a request. So it
        // is read twice.
        while !progress.is_verified {
            blob.next(target.chunk_size()).await?;
            progress.is_verified = !blob.has_more_to_fetch();
            progress.position = if progress.is_verified {
                ReadPosition::default()
            } else {
                blob.position().clone()
            };
            if self.step.yield_if_late().is_err() {
                checkpointer.checkpoint(progress, 0).await?;
            }
        }
        let body = StreamedBlob { uploader: self, file, content: None };
        Ok(target.put_stream(placement, size, &body).await?)
    }

    /// Returns how long one request with `size` bytes may take. It cannot be resumed, so if it
    /// might outlast this invocation of a function, it waits for the start of the next. An embedded
    /// step is never cut off.
    fn timeout_for(&self, size: u64) -> SourceResult<Duration> {
        let now = self.step.now();
        let wanted = BASE_TIMEOUT + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND);
        let left = self.step.target().time_for_upload();
        if self.step.runner.is_some() || wanted <= left {
            Ok(wanted)
        } else if now <= self.began_at.after(START_OF_STEP) {
            Ok(left)
        } else {
            Err(SourceError::Wait { until: now, reason: WaitReason::Retrying })
        }
    }

    async fn send_in_session(
        &self,
        file: &UploadTask,
        placement: &Placement<'_>,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<SourceItem, UploadError> {
        let session = self.session(file, placement, progress, checkpointer).await?;
        let error = match self.send_chunks(file, &session, progress, checkpointer).await {
            Err(UploadError::Failed(error)) => error,
            outcome => return outcome,
        };
        let is_new = progress
            .session_opened_at
            .is_some_and(|time| self.step.now() < time.after(NEW_SESSION_AGE));
        if !is_new || progress.position.offset > 0 {
            return Err(error.into());
        }
        // A host that refuses a request before it has read the body may just close the connection.
        let denial = match error {
            SourceError::Broken(_) => self.step.target().session_status(&session).await.err(),
            _ => Some(error.clone()),
        };
        match denial {
            Some(denial) if denial.is_denial() => Err(self.denied_session(denial)),
            _ => Err(error.into()),
        }
    }

    /// Finds out whether sessions admit the app, with one that gets no content.
    pub(super) async fn try_session(
        &self,
        file: &UploadTask,
        placement: &Placement<'_>,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<(), UploadError> {
        let session = self.session(file, placement, progress, checkpointer).await?;
        match self.step.target().session_status(&session).await {
            Err(error) if error.is_denial() => return Err(self.denied_session(error)),
            status => status?,
        }
        self.step.target().note_sessions_work();
        self.start_over(progress).await?;
        progress.sessions = progress.sessions.saturating_sub(1);
        Ok(())
    }

    fn denied_session(&self, denial: SourceError) -> UploadError {
        // A 403 may be about this file alone.
        if denial.status() == Some(401) {
            self.step.target().note_sessions_refused();
        }
        UploadError::NoSession(denial)
    }

    /// Returns the URL of the file's session, which is opened if there is none.
    async fn session(
        &self,
        file: &UploadTask,
        placement: &Placement<'_>,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<String, UploadError> {
        if let Some(session) = &progress.session {
            return Ok(session.clone());
        }
        let opening =
            async { Ok(self.step.target().start_session(placement, file.blob.times).await) };
        // Once another invocation has the task, nobody may come to clean up after this one.
        let opened = self.step.while_claimed(opening).await;
        // A wait may follow an attempt whose reply was lost, and the next may go another way.
        let is_in_doubt = match &opened {
            Ok(Ok(session)) => session.after_retry,
            Ok(Err(error)) => error.may_have_taken_effect() || !error.is_local(),
            Err(_) => true,
        };
        let abandoned = &mut progress.leftovers.abandoned;
        if (is_in_doubt || checkpointer.may_have_a_duplicate())
            && abandoned.iter().all(|name| name != placement.name)
        {
            abandoned.push(placement.name.to_owned());
        }
        let session = match opened? {
            Err(error) if error.is_denial() => return Err(UploadError::NoSession(error)),
            Err(error)
                if error.is_local()
                    && !error.is_final()
                    && self.step.target().fits_one_request(file.blob.size) =>
            {
                return Err(UploadError::NoSession(error));
            }
            opened => opened?.url,
        };
        progress.session = Some(session.clone());
        progress.session_opened_at = Some(self.step.now());
        progress.leftovers.session_name = Some(placement.name.to_owned());
        progress.position = ReadPosition::default();
        progress.sessions += 1;
        if let Err(halt) = checkpointer.save(progress, 0).await {
            // Any other session of this name may be that of the invocation that has taken over.
            progress.leftovers.abandoned.clear();
            self.release_session(progress).await?;
            return Err(halt.into());
        }
        self.step.yield_if_late()?;
        Ok(session)
    }

    async fn send_chunks(
        &self,
        file: &UploadTask,
        session: &str,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<SourceItem, UploadError> {
        let size = file.blob.size;
        let target = self.step.target();
        let chunk_size = target.chunk_size();
        if !target.fits_one_request(size) && progress.position.offset == 0 {
            // There is no other way for this file, so none of it is read until the session is known
            // to admit the app.
            target.session_status(session).await?;
        }
        let mut blob = self.open_blob(file, progress.position.clone()).await?;
        let mut next = blob.next(chunk_size).await?;
        let mut saved_at = self.step.now();
        while let Some(chunk) = next {
            let reached = blob.position().clone();
            let reads_ahead =
                self.step.limits.parts_at_once > 1 && self.step.yield_if_late().is_ok();
            let ahead = OptionFuture::from(reads_ahead.then(|| blob.next(chunk_size)));
            let (sent, ahead) =
                join(self.send_chunk(session, progress.position.offset, chunk, size), ahead).await;
            let reply = sent?;
            target.note_sessions_work();
            if let ChunkReply::Committed(item) = reply {
                progress.session = None;
                progress.position = ReadPosition::default();
                return Ok(*item);
            }
            progress.position = reached;
            let is_due = saved_at.after(self.step.limits.checkpoint_interval) <= self.step.now();
            if is_due || self.step.yield_if_late().is_err() {
                checkpointer.checkpoint(progress, progress.position.offset).await?;
                saved_at = self.step.now();
            }
            next = match ahead {
                Some(next) => next?,
                None => blob.next(chunk_size).await?,
            };
        }
        Err(SourceError::Broken("the upload session did not make the file".to_owned()).into())
    }

    /// Sends as much of a chunk as the session lacks.
    async fn send_chunk(
        &self,
        session: &str,
        mut offset: u64,
        mut chunk: Bytes,
        size: u64,
    ) -> SourceResult<ChunkReply<SourceItem>> {
        let end = offset + chunk.len() as u64;
        loop {
            match self.step.target().put_chunk(session, offset, chunk.clone(), size).await? {
                ChunkReply::Expecting(next) if next > offset && next < end => {
                    chunk = chunk.slice((next - offset) as usize..);
                    offset = next;
                }
                ChunkReply::Expecting(next) if next < end || end == size => {
                    return Err(SourceError::Broken(format!(
                        "the upload session still wants the bytes from {next} on"
                    )));
                }
                reply => return Ok(reply),
            }
        }
    }
}

/// A file's content as the body of one request.
struct StreamedBlob<'a> {
    uploader: &'a Uploader<'a>,
    file: &'a UploadTask,
    /// All of it, if it is small enough to hold. Otherwise each attempt reads the blob.
    content: Option<Bytes>,
}

impl UploadBody for StreamedBlob<'_> {
    fn timeout(&self) -> SourceResult<Duration> {
        self.uploader.timeout_for(self.file.blob.size)
    }

    fn pieces(&self) -> BoxStream<'_, Result<Bytes>> {
        if let Some(content) = &self.content {
            return stream::iter([Ok(content.clone())]).boxed();
        }
        stream::once(self.uploader.open_blob(self.file, ReadPosition::default()))
            .map_ok(|blob| stream::try_unfold(blob, next_piece))
            .try_flatten()
            .boxed()
    }
}

async fn next_piece(mut blob: BlobReader<'_>) -> Result<Option<(Bytes, BlobReader<'_>)>, Error> {
    Ok(blob.next(STREAM_PIECE).await?.map(|piece| (piece, blob)))
}
