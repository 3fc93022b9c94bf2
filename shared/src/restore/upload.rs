//! Restoring one file. Nothing is created until its content has proved whole, and no repeat makes a second copy.

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::state::{Delivery, Parent, Setback, Tally};
use crate::error::{Error, ErrorKind};
use crate::graph::{ChunkReply, GraphError, Placement, UPLOAD_CHUNK};
use crate::jobs::{Halt, Saver, Step, StepResult, Worker};
use crate::model::Conflict;
use crate::repository::{BlobReader, ReadPosition};

const MAX_SIMPLE_UPLOAD: u64 = 4 << 20;
const MAX_NAMES: u32 = 1000;
const MAX_SESSIONS: u32 = 3;

pub struct Uploader<'a> {
    pub step: &'a Step<'a>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The number after the name, where the name itself is taken.
    suffix: u32,
    sessions: u32,
    session: Option<String>,
    position: ReadPosition,
    /// The id of a small file that is there, and only lacks its times.
    uploaded: Option<String>,
}

/// How an upload under one name ends other than well.
enum Obstacle {
    Graph(GraphError),
    Halted(Halt),
}

impl From<GraphError> for Obstacle {
    fn from(error: GraphError) -> Self {
        if error.is_local() { Self::Graph(error) } else { Self::Halted(error.into()) }
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Halted(error.into())
    }
}

#[async_trait]
impl Worker for Uploader<'_> {
    type File = Delivery;
    type Progress = Progress;
    type Outcome = Tally;

    async fn work(&self, file: &Delivery, progress: &mut Progress, saver: &Saver<'_, Self>) -> StepResult<Tally> {
        let parent = file.parent.as_ref().ok_or_else(|| Error::internal("a file is restored to nowhere"))?;
        let outcome = match self.place(file, parent, progress, saver).await {
            Err(Halt::Failed(damage)) if damage.kind() == ErrorKind::Corrupt => Err(Setback::error(damage)),
            Err(Halt::Failed(error)) if !error.is_transient() => {
                self.release(progress).await?;
                return Err(error.into());
            }
            outcome => outcome?,
        };
        self.release(progress).await?;
        if let Some(item) = &progress.uploaded {
            match self.step.graph.set_times(&parent.drive_id, item, file.times).await {
                Err(error) if error.is_local() => {
                    tracing::warn!(%error, "a restored file keeps the time of its restore")
                }
                outcome => outcome?,
            }
        }
        Ok(file.outcome(outcome))
    }

    async fn give_up(&self, file: &Delivery, mut progress: Progress, reason: &str) -> StepResult<Tally> {
        self.release(&mut progress).await?;
        Ok(file.outcome(Err(Setback::error(reason))))
    }
}

impl Uploader<'_> {
    /// Uploads under the first name that is free, as far as the conflict mode allows.
    async fn place(
        &self,
        file: &Delivery,
        parent: &Parent,
        progress: &mut Progress,
        saver: &Saver<'_, Self>,
    ) -> StepResult<Result<(), Setback>> {
        while progress.uploaded.is_none() {
            let name = numbered(&file.name, progress.suffix);
            let overwrite = parent.conflict == Conflict::Replace;
            let placement = Placement { drive: &parent.drive_id, parent: &parent.folder_id, name: &name, overwrite };
            let error = match self.upload(file, &placement, progress, saver).await {
                Ok(()) => break,
                Err(Obstacle::Halted(halt)) => return Err(halt),
                Err(Obstacle::Graph(error)) => error,
            };
            let is_session_gone = progress.session.is_some() && matches!(error.status(), Some(401 | 404));
            if error.status() != Some(409) && !is_session_gone {
                return setback_of(error).map(Err);
            }
            let may_be_ours =
                saver.may_be_a_repeat || is_session_gone || error.refusal().is_some_and(|refusal| refusal.after_retry);
            if may_be_ours && let Some(item) = self.find_own_upload(file, &placement).await? {
                progress.uploaded = (file.content.size <= MAX_SIMPLE_UPLOAD).then_some(item);
                progress.session = None;
                break;
            }
            self.release(progress).await?;
            match parent.conflict {
                _ if is_session_gone && progress.sessions < MAX_SESSIONS => {}
                _ if is_session_gone => return setback_of(error).map(Err),
                Conflict::Rename if progress.suffix < MAX_NAMES => progress.suffix += 1,
                _ => return Ok(Err(Setback::error(format!("its name is taken ({error})")))),
            }
        }
        Ok(Ok(()))
    }

    async fn upload(
        &self,
        file: &Delivery,
        placement: &Placement<'_>,
        progress: &mut Progress,
        saver: &Saver<'_, Self>,
    ) -> Result<(), Obstacle> {
        let (graph, size) = (&self.step.graph, file.content.size);
        let _memory = self.step.reserve_memory(BlobReader::memory_for(size, UPLOAD_CHUNK)).await?;
        let mut blob =
            BlobReader::open(&self.step.repository, file.content.checksum, size, progress.position.clone()).await?;
        if size <= MAX_SIMPLE_UPLOAD {
            let content = blob.next(UPLOAD_CHUNK).await?.unwrap_or_default();
            progress.uploaded = Some(graph.put_file(placement, content).await?.id);
            return Ok(());
        }
        let session = match progress.session.clone() {
            Some(session) => session,
            None => {
                let session = graph.start_session(placement, file.times).await?;
                (progress.session, progress.sessions) = (Some(session.clone()), progress.sessions + 1);
                // A session whose URL is lost holds its name for a day.
                saver.checkpoint(progress, 0).await.map_err(Obstacle::Halted)?;
                session
            }
        };
        while let Some(chunk) = blob.next(UPLOAD_CHUNK).await? {
            if self.send(&session, progress.position.offset, chunk, size).await? == ChunkReply::Committed {
                progress.session = None;
                return Ok(());
            }
            progress.position = blob.position().clone();
            saver.checkpoint(progress, progress.position.offset).await.map_err(Obstacle::Halted)?;
        }
        Err(GraphError::Broken("the upload session did not make the file".to_owned()).into())
    }

    /// Sends as much of a chunk as the session lacks.
    async fn send(
        &self,
        session: &str,
        mut offset: u64,
        mut chunk: Bytes,
        size: u64,
    ) -> Result<ChunkReply, GraphError> {
        let end = offset + chunk.len() as u64;
        loop {
            match self.step.graph.put_chunk(session, offset, chunk.clone(), size).await? {
                ChunkReply::Expecting(next) if next > offset && next < end => {
                    chunk = chunk.slice((next - offset) as usize..);
                    offset = next;
                }
                ChunkReply::Expecting(next) if next < end || end == size => {
                    return Err(GraphError::Broken(format!("the upload session still wants the bytes from {next} on")));
                }
                reply => return Ok(reply),
            }
        }
    }

    /// The id of the file in that place, if it is what an upload whose answer was lost would have made.
    async fn find_own_upload(&self, file: &Delivery, placement: &Placement<'_>) -> StepResult<Option<String>> {
        let item = match self.step.graph.child(placement.drive, placement.parent, placement.name).await {
            Err(error) if error.is_local() => None,
            item => item?,
        };
        let Some(item) = item.filter(|item| item.is_file() && item.size == Some(file.content.size)) else {
            return Ok(None);
        };
        let is_ours = file.content.size == 0 || item.quick_xor_hash() == Some(&file.content.quick_xor_hash);
        Ok(is_ours.then_some(item.id))
    }

    async fn release(&self, progress: &mut Progress) -> StepResult<()> {
        if let Some(session) = &progress.session {
            match self.step.graph.cancel_session(session).await {
                Err(error) if error.is_local() => tracing::warn!(%error, "an upload session could not be released"),
                outcome => outcome?,
            }
        }
        (progress.session, progress.position) = Default::default();
        Ok(())
    }
}

/// What a failed write means for its file. A full drive ends the job, since every other file would fail too.
pub fn setback_of(error: GraphError) -> StepResult<Setback> {
    match error.refusal() {
        _ if !error.is_local() => Err(error.into()),
        Some(refusal) if refusal.status == 507 => {
            let message =
                format!("The target drive is full ({error}). Make room or restore elsewhere, then try again.");
            Err(Error::new(ErrorKind::Graph, message).into())
        }
        Some(refusal) if refusal.has_code("pathIsTooLong") => {
            Ok(Setback { reason: "its path would be too long; choose a shorter destination".to_owned(), is_skip: true })
        }
        Some(refusal) if refusal.status == 423 => Ok(Setback::error(format!("it is locked or checked out ({error})"))),
        Some(refusal) if refusal.status == 403 => {
            Ok(Setback::error(format!("{error}; does the app have write permission?")))
        }
        _ => Ok(Setback::error(error)),
    }
}

/// `report.txt`, then `report 1.txt` and so on, as OneDrive itself numbers them.
fn numbered(name: &str, suffix: u32) -> String {
    match name.rsplit_once('.') {
        _ if suffix == 0 => name.to_owned(),
        Some((stem, extension)) if !stem.is_empty() => format!("{stem} {suffix}.{extension}"),
        _ => format!("{name} {suffix}"),
    }
}
