//! Streaming a large download into staging: while some parts are uploaded, the next is read,
//! hashed, compressed and encrypted.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use tokio::sync::SemaphorePermit;

use crate::clock::TimeExt;
use crate::error::Result;
use crate::format::Form;
use crate::jobs::Step;
use crate::repository::{SealedPart, Sealer, Staging, StoredPart};
use crate::source::{ContentStream, ItemError, QuickXor};

const LEAST_PARTS_PER_CHECKPOINT: usize = 4;
/// Slower parts go one at a time: sharing a slow uplink, they would all run out of time together.
const QUICK_UPLOAD: Duration = Duration::from_secs(8);

/// Overlaps the download of one large revision with the upload of its parts.
pub struct UploadPipeline<'a> {
    step: &'a Step<'a>,
    pub stream: Box<dyn ContentStream>,
    /// What the first part that it has read looks like.
    pub form: Option<Form>,
    /// What is left of the last chunk.
    unread: Bytes,
    may_split: bool,
    split_permit: Option<SemaphorePermit<'a>>,
    is_store_quick: bool,
}

struct UploadedPart {
    /// `None` if the multipart upload is gone.
    part: Option<StoredPart>,
    /// The hash up to the end of this part.
    quick_xor: QuickXor,
    took: Duration,
}

/// What has come of the uploads that have ended.
struct FinishedUploads<'s> {
    staging: &'s mut Staging,
    quick_xor: &'s mut QuickXor,
    /// To be used again. Fresh memory costs the kernel as much as encrypting it costs us.
    buffers: Vec<Vec<u8>>,
    is_store_quick: bool,
}

impl FinishedUploads<'_> {
    fn add(&mut self, uploaded: Result<UploadedPart>) -> Result<(), ItemError> {
        let UploadedPart { part, quick_xor, took } = uploaded?;
        let mut part = part.ok_or(ItemError::Changed)?;
        self.buffers.push(std::mem::take(&mut part.buffer));
        self.staging.add(part);
        *self.quick_xor = quick_xor;
        self.is_store_quick = took < QUICK_UPLOAD;
        Ok(())
    }
}

impl<'a> UploadPipeline<'a> {
    /// The caller must hold the memory for one part. `may_split` lets a slow download go over
    /// several connections.
    pub fn new(step: &'a Step<'a>, stream: Box<dyn ContentStream>, may_split: bool) -> Self {
        Self {
            step,
            stream,
            form: None,
            unread: Bytes::new(),
            may_split,
            split_permit: None,
            is_store_quick: false,
        }
    }

    /// Goes on until the last part or until a checkpoint is due. However it ends, `staging` and
    /// `quick_xor` have got equally far. After an error the pipeline is further than they, and of
    /// no more use.
    pub async fn run(
        &mut self,
        staging: &mut Staging,
        quick_xor: &mut QuickXor,
    ) -> Result<(), ItemError> {
        let step = self.step;
        let mut sealer = staging.sealer(&step.repository);
        let mut quick_xor_ahead = quick_xor.clone();
        let is_store_quick = self.is_store_quick;
        let mut finished =
            FinishedUploads { staging, quick_xor, buffers: Vec::new(), is_store_quick };
        let mut uploads = FuturesOrdered::new();
        let mut memory = Vec::new();
        let checkpoint_at = step.now().after(step.limits.checkpoint_interval);
        let mut parts = 0;
        let outcome = loop {
            let part = {
                let buffer = finished.buffers.pop().unwrap_or_default();
                let mut next = pin!(self.next_part(buffer, &mut sealer, &mut quick_xor_ahead));
                loop {
                    tokio::select! {
                        biased;
                        Some(uploaded) = uploads.next() => finished.add(uploaded)?,
                        part = &mut next => break part,
                    }
                }
            };
            let part = match part {
                Ok(part) => part,
                Err(error) => break Err(error),
            };
            let is_last = part.is_last;
            uploads.push_back(upload(step, part, quick_xor_ahead.clone()));
            parts += 1;

            if memory.len() < uploads.len() && uploads.len() < step.limits.parts_at_once {
                memory.extend(step.spare_memory(sealer.part_size()));
            }
            // The next part needs memory that no upload holds.
            while uploads.len() > if finished.is_store_quick { memory.len() } else { 0 }
                && let Some(uploaded) = self.while_downloading(uploads.next()).await
            {
                finished.add(uploaded)?;
            }
            let is_checkpoint_due =
                parts >= LEAST_PARTS_PER_CHECKPOINT && step.now() >= checkpoint_at;
            if is_last || is_checkpoint_due || step.yield_if_late().is_err() {
                break Ok(());
            }
        };
        while let Some(uploaded) = self.while_downloading(uploads.next()).await {
            finished.add(uploaded)?;
        }
        self.is_store_quick = finished.is_store_quick;
        outcome
    }

    /// Waits for `work`, and keeps the download's connections going meanwhile.
    async fn while_downloading<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.stream.poll_connections(context);
            work.as_mut().poll(context)
        })
        .await
    }

    async fn next_part(
        &mut self,
        buffer: Vec<u8>,
        sealer: &mut Sealer,
        quick_xor: &mut QuickXor,
    ) -> Result<SealedPart, ItemError> {
        let connections = self.step.limits.download_connections;
        if self.may_split
            && connections > 1
            && self.stream.is_worth_splitting()
            && let Some(permit) = self.step.permit_parallel_download()
        {
            self.split_permit = Some(permit);
            self.stream.split(connections);
        }
        let mut part = sealer.open_part(buffer);
        let mut has_ended = false;
        while !has_ended && let Some(room) = sealer.room(&part, self.step.yield_if_late().is_err())
        {
            while part.content.len() < room {
                if self.unread.is_empty() {
                    let Some(chunk) = self.stream.next().await? else { break };
                    self.unread = chunk;
                }
                let piece = self.unread.split_to(self.unread.len().min(room - part.content.len()));
                quick_xor.update(&piece);
                part.content.extend_from_slice(&piece);
            }
            has_ended = part.content.len() < room;
            self.form.get_or_insert_with(|| Form::of_start(&part.content));
            part = sealer.absorb(part).await?;
        }
        Ok(sealer.seal(part, has_ended).await?)
    }
}

async fn upload(step: &Step<'_>, part: SealedPart, quick_xor: QuickXor) -> Result<UploadedPart> {
    let began_at = step.now();
    let part = part.store(&step.repository).await?;
    Ok(UploadedPart { part, quick_xor, took: began_at.wait_until(step.now()) })
}
