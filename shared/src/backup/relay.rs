//! Relaying a large download into staging: while some parts are uploaded, the next is read, hashed and sealed.

use std::pin::pin;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use tokio::sync::SemaphorePermit;

use crate::clock::TimeExt;
use crate::error::Result;
use crate::graph::{Download, Interruption, Lanes, QuickXor};
use crate::jobs::Step;
use crate::repository::{SealedPart, Sealer, Staging, StoredPart};

const LEAST_PARTS_PER_CHECKPOINT: usize = 4;

pub struct Relay<'a> {
    step: &'a Step<'a>,
    pub download: Lanes<'a>,
    unread: Bytes,
    leave_for_lanes: Option<SemaphorePermit<'a>>,
}

impl<'a> Relay<'a> {
    /// The caller holds the memory for one part.
    pub fn new(step: &'a Step<'a>, download: Download<'a>) -> Self {
        Self { step, download: Lanes::new(download), unread: Bytes::new(), leave_for_lanes: None }
    }

    /// Goes on until the last part or until a checkpoint is due. However it ends, `staging` and `quick_xor` have got
    /// equally far. After an error the relay is further than they, and of no more use.
    pub async fn run(&mut self, staging: &mut Staging, quick_xor: &mut QuickXor) -> Result<(), Interruption> {
        let step = self.step;
        let (mut sealer, mut quick_xor_ahead) = (staging.sealer(&step.repository)?, quick_xor.clone());
        let mut add = |stored: Result<(Option<StoredPart>, QuickXor)>| {
            let (part, its_quick_xor) = stored?;
            let mut part = part.ok_or(Interruption::Changed)?;
            let buffer = std::mem::take(&mut part.buffer);
            staging.add(part);
            *quick_xor = its_quick_xor;
            Ok::<_, Interruption>(buffer)
        };
        let (mut uploads, mut memory) = (FuturesOrdered::new(), Vec::new());
        // Fresh memory costs the kernel as much as sealing it costs us.
        let mut buffers: Vec<Vec<u8>> = Vec::new();
        let (checkpoint_at, mut parts) = (step.now().after(step.limits.checkpoint_interval), 0);
        let outcome = loop {
            let part = {
                let mut next =
                    pin!(self.next_part(buffers.pop().unwrap_or_default(), &mut sealer, &mut quick_xor_ahead));
                loop {
                    tokio::select! {
                        biased;
                        Some(stored) = uploads.next() => buffers.push(add(stored)?),
                        part = &mut next => break part,
                    }
                }
            };
            let part = match part {
                Ok(part) => part,
                Err(interruption) => break Err(interruption),
            };
            let (is_last, its_quick_xor) = (part.is_last, quick_xor_ahead.clone());
            uploads.push_back(async move { Ok((part.store(&step.repository).await?, its_quick_xor)) });
            parts += 1;

            if memory.len() < uploads.len() && uploads.len() < step.limits.parts_at_once {
                memory.extend(step.spare_memory(sealer.part_size()));
            }
            if memory.len() < uploads.len()
                && let Some(stored) = uploads.next().await
            {
                buffers.push(add(stored)?);
            }
            let is_checkpoint_due = parts >= LEAST_PARTS_PER_CHECKPOINT && step.now() >= checkpoint_at;
            if is_last || is_checkpoint_due || step.yield_if_late().is_err() {
                break Ok(());
            }
        };
        while let Some(stored) = uploads.next().await {
            add(stored)?;
        }
        outcome
    }

    async fn next_part(
        &mut self,
        mut part: Vec<u8>,
        sealer: &mut Sealer,
        quick_xor: &mut QuickXor,
    ) -> Result<SealedPart, Interruption> {
        let width = self.step.limits.download_lanes;
        if width > 1
            && self.download.is_worth_widening()
            && let Some(leave) = self.step.take_lanes()
        {
            self.leave_for_lanes = Some(leave);
            self.download.widen(width);
        }
        part.reserve_exact(sealer.capacity());
        while part.len() < sealer.part_size() {
            if self.unread.is_empty() {
                let Some(chunk) = self.download.next().await? else { break };
                self.unread = chunk;
            }
            let piece = self.unread.split_to(self.unread.len().min(sealer.part_size() - part.len()));
            quick_xor.update(&piece);
            part.extend_from_slice(&piece);
        }
        Ok(sealer.seal(part).await?)
    }
}
