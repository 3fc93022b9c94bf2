//! Formats what a backup of a whole tenant would cover.

use svc_shared::{BackupAllPlan, Workload};

use super::{Mark, Text, count};

/// Formats the result of `backup --all --dry-run`.
pub fn backup_all_plan(plan: &BackupAllPlan) -> Text {
    let mut text = Text::default();
    if !plan.owners.is_empty() {
        let rows = plan.owners.iter().map(|it| {
            let kind = if it.is_first { "first" } else { "changes" };
            [it.owner.workload().to_string(), it.name.clone(), kind.to_owned()]
        });
        text.whole_table(["Workload", "Address or URL", "Backup"], rows);
    }
    let number_of = |workload, noun| {
        count(plan.owners.iter().filter(|it| it.owner.workload() == workload).count() as u64, noun)
    };
    text.success(format!(
        "Would back up {}, {} and {}.",
        number_of(Workload::Drive, "OneDrive"),
        number_of(Workload::Mail, "mailbox"),
        number_of(Workload::Site, "site")
    ));
    text.list(Mark::Warning, &plan.warnings);
    text.list(Mark::Failure, &plan.errors);
    text
}
