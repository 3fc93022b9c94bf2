//! Keeps a few owners of each lane under way. When an owner's job has ended it starts their next,
//! and when a lane has room it takes the next owner from that lane's queue.

use jiff::Timestamp;

use super::state::{Lane, TenantBackupState};
use super::{children, drill, files, leavers, mailboxes, turns};
use crate::jobs::{Halt, JobStep, StepResult};
use crate::model::WaitReason;
use crate::source::everyone_refused;

/// What one round came to in one lane.
#[derive(Clone, Copy)]
pub enum Round {
    /// It has got further, and may be able to at once again.
    Advanced,
    /// It can do nothing until some job ends.
    Busy,
    /// It can do nothing until Graph takes its requests again.
    Paused(Timestamp, WaitReason),
    Finished,
}

impl Round {
    /// Returns the round of a lane that has nobody left to start.
    pub fn after_queue(run: &TenantBackupState, lane: Lane) -> Self {
        if run.children_in(lane).count() == 0 { Self::Finished } else { Self::Busy }
    }
}

/// Does one round, and halts if there is nothing to start. Whatever it starts has a fixed id, so a
/// round that is not saved can be done again.
pub async fn dispatch(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<()> {
    turns::hand_over(step, run).await?;
    children::advance(step, run).await?;
    let mail = advance(step, run, Lane::Mail).await?;
    let files = advance(step, run, Lane::Files).await?;
    let has_started_leavers = leavers::advance(step, run).await?;
    step.report_owners(run.progress(step.job.status.created_at)).await?;
    match (files, mail) {
        _ if has_started_leavers => Ok(()),
        (Round::Advanced, _) | (_, Round::Advanced) => Ok(()),
        (Round::Busy, _) | (_, Round::Busy) => Err(Halt::Poll(None)),
        (Round::Paused(one, reason), Round::Paused(other, _)) => {
            Err(Halt::Wait { until: one.min(other), reason })
        }
        (Round::Paused(until, reason), _) | (_, Round::Paused(until, reason)) => {
            Err(Halt::Wait { until, reason })
        }
        (Round::Finished, Round::Finished) => {
            let next = drill::next_phase(step, run).await?;
            if run.has_refused_user && !run.has_other_user {
                run.result.errors.push(everyone_refused().to_string());
            }
            mailboxes::conclude(run);
            run.phase = next;
            Ok(())
        }
    }
}

/// A lane that has to wait for Graph is paused, and the step goes on with the other.
async fn advance(step: &JobStep<'_>, run: &mut TenantBackupState, lane: Lane) -> StepResult<Round> {
    if let Some((until, reason)) = run.pauses[lane as usize].filter(|it| step.now() < it.0) {
        return Ok(Round::Paused(until, reason));
    }
    let round = match lane {
        Lane::Files => files::advance(step, run).await,
        Lane::Mail => mailboxes::advance(step, run).await,
    };
    let Err(Halt::Wait { until, reason }) = round else { return round };
    run.pauses[lane as usize] = Some((until, reason));
    Ok(Round::Paused(until, reason))
}
