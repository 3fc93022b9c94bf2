//! Restoring one file. Nothing is created until its content has proved whole, and no repeat makes a second copy.

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{OptionFuture, join};
use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::holder::{MAX_NAMES, NameHolder, NameSearch};
use super::recognition::misplacement;
use super::setback::{Setback, setback_of};
use super::tally::{Receipt, Tally, UploadedItem};
use crate::clock::TimeExt;
use crate::error::Error;
use crate::graph::{ChunkReply, GraphError, Placement, UPLOAD_CHUNK};
use crate::jobs::{Halt, Saver, Step, StepResult, Worker, unfinished_files};
use crate::model::Conflict;
use crate::repository::{BlobReader, ReadPosition};

pub const MAX_SIMPLE_UPLOAD: u64 = 4 << 20;
const MAX_SESSIONS: u32 = 3;
const HELD_NAME: &str = "an unfinished upload holds its name, for up to a day";

pub struct Uploader<'a> {
    pub step: &'a Step<'a>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    search: NameSearch,
    /// Whether the name has been looked at, and can be uploaded to.
    has_looked: bool,
    /// Whether the content has been found there, so that nothing is uploaded.
    is_unchanged: bool,
    /// The item that the file has become.
    item: Option<UploadedItem>,
    sessions: u32,
    session: Option<String>,
    position: ReadPosition,
    /// The id of a small file that is there, and only lacks its times.
    uploaded: Option<String>,
    snag: Option<Snag>,
    /// Whether a session whose URL never reached us holds the file's own name.
    is_name_held: bool,
    /// Whether the file that is there has been taken for ours without proof.
    is_presumed: bool,
    /// What became of a file that has not arrived where it was sent.
    misplacement: Option<String>,
}

impl Progress {
    /// Takes note of what holds the file's name. Returns whether that leaves nothing to upload.
    fn accept(&mut self, holder: &NameHolder, file: &Delivery) -> bool {
        let item = match holder {
            NameHolder::Nobody | NameHolder::OtherFile | NameHolder::Folder => return false,
            NameHolder::SameContent => {
                self.is_unchanged = true;
                return true;
            }
            NameHolder::EarlierUpload(item) => item,
            NameHolder::LostUpload(item) => {
                if file.parcel.size <= MAX_SIMPLE_UPLOAD && item.file_system_info != Some(file.parcel.times) {
                    self.uploaded = Some(item.id.clone());
                }
                item
            }
            // If the guess is wrong, the file is someone else's, and must not get our times.
            NameHolder::PresumedUpload(item) => {
                self.is_presumed = true;
                item
            }
        };
        let name = file.numbered_name(self.search.number);
        self.misplacement = misplacement(item, &file.folder.placement(&name, false));
        self.item = Some(UploadedItem::of(item));
        true
    }
}

/// An upload that met a taken name or lost its session. Dealing with that takes requests, which may have to wait.
#[derive(Clone, Serialize, Deserialize)]
struct Snag {
    reason: String,
    is_session_gone: bool,
    /// Whether an attempt may have made the file unseen.
    is_in_doubt: bool,
}

impl Snag {
    fn of(error: &GraphError, progress: &Progress, may_be_a_repeat: bool) -> Option<Self> {
        let refusal = error.refusal()?;
        let is_session_gone = progress.session.is_some() && matches!(refusal.status, 401 | 404);
        let is_in_doubt = may_be_a_repeat || is_session_gone || refusal.after_retry;
        (refusal.status == 409 || is_session_gone).then(|| Self {
            reason: error.to_string(),
            is_session_gone,
            is_in_doubt,
        })
    }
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
        let outcome = match self.place(file, progress, saver).await {
            Err(Halt::Failed(damage)) if damage.is_damage() => Err(Setback::error(damage)),
            Err(Halt::Failed(error)) if !error.is_transient() => {
                self.release(progress).await?;
                return Err(error.into());
            }
            outcome => outcome?,
        };
        self.release(progress).await?;
        if let Some(item) = &progress.uploaded {
            match self.step.graph.set_times(&file.folder.drive_id, item, file.parcel.times).await {
                Err(error) if error.is_local() => {
                    tracing::warn!(%error, "a restored file keeps the time of its restore")
                }
                outcome => outcome?,
            }
        }
        if let Err(setback) = progress.misplacement.as_ref().map_or(outcome, |what| Err(Setback::error(what))) {
            return Ok(file.missed(setback));
        }
        if progress.is_unchanged {
            return Ok(file.unchanged(progress.search.number));
        }
        let overwrites = file.conflict == Conflict::Replace && file.is_taken == Some(true);
        let mut tally = file.arrived(self.step, progress.search.number, overwrites);
        tally.receipt = progress.item.clone().map(|upload| Receipt { file_key: file.key(), upload });
        if progress.is_presumed {
            let why = "the answer was lost, and the new file of that name cannot be compared with it";
            tally.warnings.push(format!("{} is taken to have arrived, and may lack its times: {why}.", file.path));
        }
        if progress.is_name_held {
            let (path, name) = (&file.path, file.numbered_name(progress.search.number));
            tally.warnings.push(format!("{path} was restored as {name}: {HELD_NAME}."));
        }
        Ok(tally)
    }

    async fn give_up(&self, file: &Delivery, mut progress: Progress, reason: &str) -> StepResult<Tally> {
        self.release(&mut progress).await?;
        Ok(file.missed(Setback::error(reason)))
    }
}

impl Uploader<'_> {
    /// Releases the sessions of a job that has ended early, as far as Graph allows that now.
    pub async fn release_all(&self) -> Result<(), Error> {
        for session in unfinished_files::<Self>(self.step).await?.into_iter().filter_map(|progress| progress.session) {
            if let Err(error) = self.step.graph.cancel_session(&session).await {
                tracing::warn!(%error, "an upload session could not be released");
            }
        }
        Ok(())
    }

    /// Uploads under the first name that is free, as far as the conflict mode allows.
    async fn place(
        &self,
        file: &Delivery,
        progress: &mut Progress,
        saver: &Saver<'_, Self>,
    ) -> StepResult<Result<(), Setback>> {
        while progress.uploaded.is_none() {
            if file.may_be_there() && !progress.has_looked {
                match progress.search.find(self.step, file, saver.may_have_a_twin()).await? {
                    Ok(holder) if progress.accept(&holder, file) => break,
                    Ok(_) => progress.has_looked = true,
                    Err(setback) => return Ok(Err(setback)),
                }
            }
            let name = file.numbered_name(progress.search.number);
            let overwrite = file.conflict == Conflict::Replace;
            let placement = file.folder.placement(&name, overwrite);
            let snag = match progress.snag.clone() {
                Some(snag) => snag,
                None => match self.upload(file, &placement, progress, saver).await {
                    Ok(()) => break,
                    Err(Obstacle::Halted(halt)) => return Err(halt),
                    Err(Obstacle::Graph(error)) => match Snag::of(&error, progress, saver.may_have_a_twin()) {
                        Some(snag) => progress.snag.insert(snag).clone(),
                        None => return setback_of(error).map(Err),
                    },
                },
            };
            // In a folder that the job has made, a name can only be held by another file of the same restore.
            if snag.is_in_doubt || !file.folder.is_new {
                match progress.search.examine(self.step, file, snag.is_in_doubt).await? {
                    Ok(holder) if progress.accept(&holder, file) => {
                        progress.session.take_if(|_| snag.is_session_gone);
                        break;
                    }
                    Ok(NameHolder::Nobody) => progress.is_name_held |= !snag.is_session_gone,
                    Ok(_) => {}
                    Err(setback) => return Ok(Err(setback)),
                }
            }
            self.release(progress).await?;
            progress.snag = None;
            match file.conflict {
                _ if snag.is_session_gone && progress.sessions >= MAX_SESSIONS => {
                    return Ok(Err(Setback::error(format!("its upload sessions keep ending ({})", snag.reason))));
                }
                // A job that has ended releases its sessions. Then this cannot be saved, and no new one is begun.
                _ if snag.is_session_gone => saver.checkpoint(progress, 0).await?,
                Conflict::Rename if progress.search.number < MAX_NAMES => {
                    progress.search.number += 1;
                    progress.has_looked = false;
                    progress.sessions = 0;
                }
                _ if progress.is_name_held => return Ok(Err(Setback::error(HELD_NAME))),
                // No file stands in the way of overwriting.
                Conflict::Replace => {
                    let why = format!("a folder has its name, or else {HELD_NAME} ({})", snag.reason);
                    return Ok(Err(Setback::error(why)));
                }
                _ => return Ok(Err(Setback::error(format!("its name is taken ({})", snag.reason)))),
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
        let (graph, size) = (&self.step.graph, file.parcel.size);
        let _memory = self.step.reserve_memory(BlobReader::memory_for(size, UPLOAD_CHUNK)).await?;
        let mut blob =
            BlobReader::open(&self.step.repository, file.parcel.checksum, size, progress.position.clone()).await?;
        if size <= MAX_SIMPLE_UPLOAD {
            let content = blob.next(UPLOAD_CHUNK).await?.unwrap_or_default();
            let item = graph.put_file(placement, content).await?;
            progress.item = Some(UploadedItem::of(&item));
            (progress.misplacement, progress.uploaded) = (misplacement(&item, placement), Some(item.id));
            return Ok(());
        }
        let session = match progress.session.clone() {
            Some(session) => session,
            None => {
                let session = graph.start_session(placement, file.parcel.times).await?;
                (progress.session, progress.sessions) = (Some(session.clone()), progress.sessions + 1);
                // A session whose URL is lost holds its name for a day.
                if let Err(halt) = saver.save(progress, 0).await {
                    self.release(progress).await.map_err(Obstacle::Halted)?;
                    return Err(Obstacle::Halted(halt));
                }
                self.step.yield_if_late().map_err(Obstacle::Halted)?;
                session
            }
        };
        let (mut next, mut saved_at) = (blob.next(UPLOAD_CHUNK).await?, self.step.now());
        while let Some(chunk) = next {
            let reached = blob.position().clone();
            let reads_ahead = self.step.limits.parts_at_once > 1 && self.step.yield_if_late().is_ok();
            let ahead = OptionFuture::from(reads_ahead.then(|| blob.next(UPLOAD_CHUNK)));
            let (sent, ahead) = join(self.send(&session, progress.position.offset, chunk, size), ahead).await;
            if let ChunkReply::Committed(item) = sent? {
                (progress.misplacement, progress.session) = (misplacement(&item, placement), None);
                progress.item = Some(UploadedItem::of(&item));
                return Ok(());
            }
            progress.position = reached;
            let is_due = saved_at.after(self.step.limits.checkpoint_interval) <= self.step.now();
            if is_due || self.step.yield_if_late().is_err() {
                saver.checkpoint(progress, progress.position.offset).await.map_err(Obstacle::Halted)?;
                saved_at = self.step.now();
            }
            next = match ahead {
                Some(next) => next?,
                None => blob.next(UPLOAD_CHUNK).await?,
            };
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
