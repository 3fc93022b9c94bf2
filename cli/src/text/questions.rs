//! The text of a confirmation prompt: which store, whose backups, and how much.

use svc_shared::{Action, DriveAction, Job, JobReport, Snapshot, StoredOwner, TenantId, Workload};

use super::{Text, count, each_owner, reports, size, time};

/// The facts that a prompt shows. Those that are `None` are left out.
#[derive(Default)]
pub struct Facts {
    tenant_id: String,
    pub tenant_name: Option<String>,
    pub stack: Option<String>,
    pub store: Option<String>,
    pub workload: Option<Workload>,
    pub owner: Option<String>,
    pub target: Option<String>,
    pub snapshot: Option<String>,
    pub job: Option<String>,
    pub affects: Option<String>,
}

impl Facts {
    /// Starts with only the tenant's id.
    pub fn of_tenant(id: &TenantId) -> Self {
        Self { tenant_id: id.to_string(), ..Self::default() }
    }

    /// Takes what the job itself says, before anything has been looked up.
    pub fn as_typed(job: &Job) -> Self {
        let mut facts = Self::of_tenant(&job.tenant_id);
        facts.workload = job.subject.as_ref().map(|subject| subject.workload);
        facts.owner = job.subject.as_ref().map(|subject| subject.owner.clone());
        match &job.action {
            Action::Restore(options) => {
                facts.snapshot = Some(options.snapshot_id.clone());
                facts.target.clone_from(&options.target);
            }
            Action::Rollback(options) => facts.snapshot = Some(options.snapshot_id.clone()),
            Action::Delete(options) => facts.snapshot.clone_from(&options.snapshot_id),
            Action::Replicate(options) | Action::Rehydrate(options) => {
                facts.snapshot.clone_from(&options.snapshot_id)
            }
            _ => {}
        }
        facts
    }

    /// Formats a labelled line for each known fact.
    pub fn text(&self) -> Text {
        let tenant = match &self.tenant_name {
            Some(name) => format!("{name} ({})", self.tenant_id),
            None => self.tenant_id.clone(),
        };
        let owner_label = match self.workload {
            Some(Workload::Site) => "Site:",
            Some(Workload::Mail) => "Mailbox:",
            _ => "Owner:",
        };
        let mut text = Text::default();
        for (label, value) in [
            ("Tenant:", &Some(tenant)),
            ("Stack:", &self.stack),
            ("Store:", &self.store),
            ("Job:", &self.job),
            (owner_label, &self.owner),
            ("Snapshot:", &self.snapshot),
            ("Into:", &self.target),
            ("Affects:", &self.affects),
        ] {
            if let Some(value) = value {
                text.plain(format!("{label:10}{value}"));
            }
        }
        text
    }
}

/// Returns the question to ask before an action.
pub fn question(action: &Action) -> &'static str {
    match action {
        Action::Delete(options) if options.snapshot_id.is_some() => {
            "Delete this snapshot? This cannot be undone."
        }
        Action::Delete(_) => "Erase all of these backups? This cannot be undone.",
        Action::Purge(_) => {
            "Erase everything in this store: every owner, every site and the key? This cannot be \
             undone."
        }
        Action::Prune(_) | Action::PruneAll(_) => "Remove for good what this policy does not keep?",
        Action::RollbackIncidents(_) => "Take each of them back to its last clean snapshot?",
        Action::Rollback(_) => "Roll the live files back to this snapshot?",
        Action::Restore(_) | Action::RestoreVersion(_) => "Restore these files?",
        Action::Replicate(_) => "Copy these backups to the replica?",
        Action::Rehydrate(_) => "Copy from the replica what this store lacks?",
        _ => "Run this job?",
    }
}

/// Formats the result of a dry run, without a status line.
pub fn plan(plan: &JobReport) -> Text {
    let mut text = Text::default();
    reports::describe(&mut text, plan);
    text
}

/// Sums up a dry run in one line, since its table may have scrolled away.
pub fn plan_summary(plan: &JobReport) -> Option<String> {
    Some(match plan {
        JobReport::Restore(plan) if plan.owner.workload() == Workload::Mail => {
            format!(
                "{} to restore",
                volume_of(Workload::Mail, plan.files_restored, plan.bytes_restored)
            )
        }
        JobReport::Restore(plan) => {
            let replaced = plan
                .changes
                .iter()
                .filter(|change| change.action == DriveAction::Overwrite)
                .count() as u64;
            // The list of changes has a limit.
            let listed = plan
                .changes
                .iter()
                .filter(|change| change.action != DriveAction::CreateFolder)
                .count() as u64;
            let at_least = if listed < plan.files_restored { "at least " } else { "" };
            let files = volume(plan.files_restored, plan.bytes_restored);
            format!("{files} to upload, {at_least}{} to overwrite", count(replaced, "file"))
        }
        JobReport::RestoreVersion(plan) => {
            format!("{} to upload", volume(plan.files_restored, plan.bytes_restored))
        }
        JobReport::Rollback(plan) => format!(
            "{} to put back, {} to move back, {} to set aside",
            volume(plan.files_reverted + plan.files_recreated, plan.bytes_restored),
            count(plan.items_moved_back, "item"),
            count(plan.items_set_aside, "item")
        ),
        JobReport::Prune(plan) => {
            let all = count(plan.snapshots_removed + plan.snapshots_kept, "snapshot");
            let versions = match plan.versions_removed {
                0 => String::new(),
                removed => format!(" and {}", count(removed, "older version")),
            };
            format!(
                "{} of {all}{versions} to remove, {} to free",
                plan.snapshots_removed,
                size(plan.freed.bytes)
            )
        }
        JobReport::PruneAll(plan) => format!("removes {}", each_owner::prune_summary(plan)),
        JobReport::RollbackIncidents(plan) => {
            format!("puts back {}", each_owner::rollback_summary(plan))
        }
        _ => return None,
    })
}

/// Counts the snapshots, users and sites that a job for the whole tenant affects.
pub fn tenant_summary(owners: &[StoredOwner]) -> String {
    let number_of =
        |workload| owners.iter().filter(|it| it.owner.workload() == workload).count() as u64;
    let snapshots = count(owners.iter().map(|owner| owner.snapshots).sum(), "snapshot");
    format!(
        "{snapshots} of {}{} and {}",
        count(number_of(Workload::Drive), "user"),
        super::tenants::if_any(", ", number_of(Workload::Mail), "mailbox"),
        count(number_of(Workload::Site), "site")
    )
}

/// Names an owner as `Ada Okafor (ada@example.com)`, or by as much of that as is known.
pub fn owner_name(owner: &StoredOwner) -> String {
    match (&owner.display_name, &owner.name) {
        (Some(display_name), Some(name)) => format!("{display_name} ({name})"),
        (None, Some(name)) => name.clone(),
        (Some(display_name), None) => format!("{display_name} ({})", owner.owner.id()),
        (None, None) => {
            format!("{}, whose name neither the backups nor the directory have", owner.owner.id())
        }
    }
}

/// Describes a snapshot in one line: its id, time and size.
pub fn snapshot_summary(workload: Workload, snapshot: &Snapshot) -> String {
    let files = volume_of(workload, snapshot.total_files, snapshot.total_bytes);
    format!("{}, taken {}, with {files}", snapshot.snapshot_id, time(snapshot.created_at))
}

fn volume(files: u64, bytes: u64) -> String {
    volume_of(Workload::Drive, files, bytes)
}

fn volume_of(workload: Workload, items: u64, bytes: u64) -> String {
    let noun = if workload == Workload::Mail { "item" } else { "file" };
    format!("{} ({})", count(items, noun), size(bytes))
}
