//! The checkpoint of a tenant's backup.

use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backup::history::history_options;
use crate::model::{
    Action, BackupAllOptions, BackupAllResult, BackupOptions, Job, Owner, PruneOptions,
    ReplicaOptions, TenantPolicy, TenantProgress, VerifyOptions, WaitReason, Workload,
};
use crate::source::{DirectoryListing, ForbiddenMailboxes};

/// How far a tenant's backup has got.
#[derive(Serialize, Deserialize)]
pub struct TenantBackupState {
    pub policy: TenantPolicy,
    force_full: bool,
    /// Who asked for the run, and so for each of its jobs.
    pub requested_by: Option<String>,
    pub phase: TenantPhase,
    /// The child jobs that are under way, one for each owner.
    pub children: Vec<OwnerJob>,
    /// The jobs that earlier runs had under way when this one began, each with the id of its run.
    pub earlier_children: Vec<(String, OwnerJob)>,
    pub result: BackupAllResult,
    /// Whether Graph has refused some user's OneDrive without a reason, as it does for a shared
    /// mailbox.
    pub has_refused_user: bool,
    /// Whether it has said anything else of some user, or one has snapshots.
    pub has_other_user: bool,
    /// The numbers of the owners whose first backup waits for its turn.
    #[serde(default)]
    pub first_backups: VecDeque<usize>,
    /// The numbers of those whose history does.
    #[serde(default)]
    pub histories: VecDeque<usize>,
    /// Whether a later run has taken both over.
    #[serde(default)]
    pub has_handed_over: bool,
    /// The leavers whose upkeep waits for its turn.
    #[serde(default)]
    pub leavers: VecDeque<SelectedOwner>,
    #[serde(default)]
    pub mailboxes: Mailboxes,
    /// Until when Graph keeps each lane from asking about its next owners.
    #[serde(default)]
    pub pauses: [Option<(Timestamp, WaitReason)>; 2],
}

/// Owners that share Graph's limits, and so a queue and a set of slots. Neither lane waits for the
/// other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// OneDrives and sites, which share the tenant's budget.
    Files,
    /// Mailboxes, each of which has limits of its own.
    Mail,
}

impl Lane {
    /// Returns the lane that an owner is in.
    pub fn of(owner: &Owner) -> Self {
        if owner.workload() == Workload::Mail { Self::Mail } else { Self::Files }
    }
}

/// How far the lane of mailboxes has got.
#[derive(Default, Serialize, Deserialize)]
pub struct Mailboxes {
    /// The ids of those that the store knows, from the listing until the queue is made.
    pub known: BTreeSet<String>,
    /// They follow the drives and sites in the run's pages, the known ones first.
    pub queue: OwnerQueue,
    /// The place in that queue of the first that is not known.
    pub first_new: usize,
    pub forbidden: ForbiddenMailboxes,
}

/// The phases, in order.
#[derive(Serialize, Deserialize)]
pub enum TenantPhase {
    /// Checking whether an earlier run is in the way.
    Starting(DirectoryListing),
    Listing(DirectoryListing),
    /// Asking for the sites that have snapshots and were not listed.
    AddingUnlisted(DirectoryListing),
    /// The listing is saved before the queue is made from it, so that duplicate invocations make
    /// the same queue.
    Listed(DirectoryListing),
    /// With the queue of drives and sites.
    Dispatching(OwnerQueue),
    /// Waiting for the policy's drill.
    Drilling,
    Done,
}

/// The position in the queue of selected owners, who are stored in the run's pages.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct OwnerQueue {
    pub length: usize,
    pub page_size: usize,
    /// How many have been taken from the queue.
    pub next: usize,
}

/// A OneDrive, mailbox or site that the policy selects.
#[derive(Clone, Serialize, Deserialize)]
pub struct SelectedOwner {
    pub owner: Owner,
    pub name: String,
    pub is_guest: bool,
    /// Whether it has backups and is no longer in the directory.
    #[serde(default)]
    pub has_left: bool,
}

/// The current job of one owner: its backup, or one of the jobs that follow that, one at a
/// time.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnerJob {
    pub selected: SelectedOwner,
    /// The owner's place in the queue, from 1.
    pub number: usize,
    pub began_at: Timestamp,
    /// 0 for the backup, and from 1 the actions of the upkeep.
    pub stage: usize,
    pub action: Action,
    /// Whether the owner is known to have had no snapshot.
    #[serde(default)]
    pub is_first: bool,
    /// Which of the owner's history jobs it is, from 1, or else 0.
    #[serde(default)]
    pub history_round: u32,
}

impl OwnerJob {
    /// Returns the first job of the owner with this place in the queue.
    pub fn backup(
        selected: SelectedOwner,
        number: usize,
        began_at: Timestamp,
        run: &TenantBackupState,
    ) -> Self {
        let action = run.backup(Lane::of(&selected.owner));
        Self { selected, number, began_at, stage: 0, action, is_first: false, history_round: 0 }
    }

    /// Returns the history job that follows a backup, or another history job.
    pub fn next_history(mut self) -> Self {
        if let Action::Backup(options) = &mut self.action {
            *options = history_options(options);
        }
        Self { history_round: self.history_round + 1, ..self }
    }

    /// Returns the lane whose slot it has.
    pub fn lane(&self) -> Lane {
        Lane::of(&self.selected.owner)
    }

    /// Whether it is the job that makes the owner's snapshot.
    pub fn is_backup(&self) -> bool {
        self.stage == 0 && self.history_round == 0
    }

    /// Whether it asks Graph about every file of the owner.
    pub fn is_long_work(&self) -> bool {
        self.history_round > 0 || (self.is_first && self.is_backup())
    }

    /// Returns `RUN.7-backup`, `RUN.7-prune-1` and so on. It is the same for every invocation, so
    /// that a job is never started twice.
    pub fn job_id(&self, run_id: &str) -> String {
        if self.history_round > 0 {
            return format!("{run_id}.{}-history-{}", self.number, self.history_round);
        }
        let stage = if self.stage == 0 { String::new() } else { format!("-{}", self.stage) };
        format!("{run_id}.{}-{}{stage}", self.number, self.action.kind().name())
    }
}

impl TenantBackupState {
    pub fn new(
        job: &Job,
        policy: TenantPolicy,
        options: &BackupAllOptions,
        listing: DirectoryListing,
    ) -> Self {
        let result = BackupAllResult {
            tenant_id: job.tenant_id.clone(),
            healthy: false,
            gave_way_to: None,
            partial: options.is_partial(),
            summary: Default::default(),
            failures: Vec::new(),
            acknowledged: Vec::new(),
            incidents: Vec::new(),
            drill_passed: None,
            errors: Vec::new(),
            warnings: Vec::new(),
            graph_cost: Default::default(),
            usage: Default::default(),
        };
        Self {
            policy: policy.without_secrets(),
            force_full: options.force_full,
            requested_by: job.requested_by.clone(),
            phase: TenantPhase::Starting(listing),
            children: Vec::new(),
            earlier_children: Vec::new(),
            result,
            has_refused_user: false,
            has_other_user: false,
            first_backups: VecDeque::new(),
            histories: VecDeque::new(),
            has_handed_over: false,
            leavers: VecDeque::new(),
            mailboxes: Mailboxes::default(),
            pauses: [None; 2],
        }
    }

    /// Returns the child jobs of one lane.
    pub fn children_in(&self, lane: Lane) -> impl Iterator<Item = &OwnerJob> {
        self.children.iter().filter(move |child| child.lane() == lane)
    }

    /// Returns whether the queues have been made and emptied. New mailboxes do not count: a
    /// tenant's first backup of mail can take days, and must not keep the next run from starting.
    pub fn has_started_everyone(&self) -> bool {
        match self.phase {
            TenantPhase::Dispatching(queue) => {
                queue.next == queue.length && self.mailboxes.queue.next >= self.mailboxes.first_new
            }
            TenantPhase::Drilling | TenantPhase::Done => true,
            _ => false,
        }
    }

    /// Returns how far a run has got that began at this time.
    pub fn progress(&self, began_at: Timestamp) -> TenantProgress {
        let files = match self.phase {
            TenantPhase::Dispatching(queue) => queue.length - queue.next,
            _ => 0,
        };
        let (mail, summary) = (self.mailboxes.queue, &self.result.summary);
        let waiting = files + (mail.length - mail.next) + self.leavers.len();
        let waiting = (waiting + self.first_backups.len() + self.histories.len()) as u64;
        let owners = (mail.length + self.leavers.len()) as u64 + summary.departed;
        TenantProgress {
            began_at,
            owners,
            owners_started: owners.saturating_sub(waiting),
            owners_done: owners.saturating_sub(waiting + self.children.len() as u64),
            files: summary.files_stored + summary.mail_items_stored,
            bytes: summary.bytes_stored,
            graph_units: self.result.usage.graph_units,
        }
    }

    /// Whether some owner's first backup or history is waiting for its turn.
    pub fn has_waiting_owners(&self) -> bool {
        !self.first_backups.is_empty() || !self.histories.is_empty()
    }

    /// Whether a `later` run is going to back up the same owners in the same way.
    pub fn is_taken_over_by(&self, later: &Self) -> bool {
        let is_alike = |it: &TenantPolicy| (it.selection(), it.versions);
        is_alike(&self.policy) == is_alike(&later.policy)
            && !matches!(later.phase, TenantPhase::Starting(_))
            && later.result.gave_way_to.is_none()
    }

    /// Returns the action that backs up one owner.
    fn backup(&self, lane: Lane) -> Action {
        Action::Backup(BackupOptions {
            force_full: self.force_full,
            defer_history: lane == Lane::Files,
            include_recoverable_items: lane == Lane::Mail && self.policy.include_recoverable_items,
            ..self.policy.backup_options()
        })
    }

    /// Returns the actions that follow each owner's backup.
    pub fn upkeep(&self) -> impl Iterator<Item = Action> {
        let policy = &self.policy;
        let prune = policy.prune.clone().map(|keep| Action::Prune(PruneOptions::routine(keep)));
        let copies =
            policy.replicate_to.iter().map(|name| Action::Replicate(ReplicaOptions::new(name)));
        let verify = |sample| {
            Action::Verify(VerifyOptions { sample: Some(sample), ..VerifyOptions::new("latest") })
        };
        prune.into_iter().chain(copies).chain(policy.verify_sample.map(verify))
    }
}
