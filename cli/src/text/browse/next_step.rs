//! The commands that bring back what `svc find` has found.

use std::path::Path;

use svc_shared::{ItemFate, ItemKind, Owner, Sighting, SnapshotItem, TenantId, Workload};

use crate::text::{escape, flag_with, shell_word};

/// Returns the flags by which a suggested command reaches the same backups as this one, each after
/// a space.
pub fn tenant_flags(tenant: Option<&TenantId>, config: Option<&Path>) -> String {
    let config = config.map(|file| flag_with("config", &file.to_string_lossy()));
    config.into_iter().chain(tenant.map(|id| flag_with("tenant", id.as_str()))).collect()
}

/// Two ways to get a match back. They name the owner by id: an address may have been given to
/// someone else since, which the store cannot know.
pub struct NextSteps {
    /// Writes it into the working directory. This needs only the store, so it works for a leaver.
    pub download_command: String,
    /// Puts it back into Microsoft 365: where it was if it is deleted, and otherwise as a copy.
    pub restore_command: String,
}

impl NextSteps {
    /// Returns `None` for a file whose content was never stored. `context` is from
    /// [`tenant_flags`].
    pub fn for_match(owner: &Owner, found: &Sighting, context: &str) -> Option<Self> {
        let (item, workload) = (&found.item, owner.workload());
        if item.kind == ItemKind::File && item.size.is_none() {
            return None;
        }
        let owner_flag = if workload == Workload::Site { "--site" } else { "-o" };
        let (id, snapshot) = (shell_word(owner.id()), shell_word(&found.last_snapshot_id));
        let command = |verb, flags: &str| {
            format!("svc {workload} {verb}{context} {owner_flag} {id} -s {snapshot}{flags}")
        };
        let picks = match workload {
            Workload::Mail => flag_with("id", &item.file_id),
            _ => flag_with("path", path_or_id(item)),
        };
        let is_plain_file = workload != Workload::Mail && item.kind == ItemKind::File;
        let place = if found.fate == ItemFate::Deleted { " --in-place" } else { "" };
        Some(Self {
            download_command: command(if is_plain_file { "get" } else { "save" }, &picks),
            restore_command: command("restore", &format!("{place}{picks}")),
        })
    }
}

/// Returns the id if the path would not survive being shown, pasted and read as a path.
fn path_or_id(item: &SnapshotItem) -> &str {
    let survives = escape(&item.path) == item.path && !item.path.contains('\\');
    if survives { &item.path } else { &item.file_id }
}
