//! Formats the audit trail.

use svc_shared::{AuditRecord, ErrorKind};

use super::coverage::marked;
use super::{Mark, Text, time};

/// Formats the records as a table, with a warning if they reach `limit`.
pub fn audit(records: &[AuditRecord], limit: usize) -> Text {
    let mut text = Text::default();
    if records.is_empty() {
        text.success("Nothing of the kind has been recorded.");
        return text;
    }
    let rows = records.iter().map(|record| {
        let named = ["owner", "site", "mailbox"]
            .iter()
            .find_map(|field| record.request.get(*field)?.as_str());
        let is_about_tenant = ["purge", "rewrap", "backup_all", "replicate", "rehydrate"]
            .contains(&&*record.operation);
        let unnamed = if is_about_tenant { "the tenant" } else { "unknown" };
        let name = named.or(record.owner.as_ref().map(|owner| owner.id())).unwrap_or(unnamed);
        [
            time(record.began_at),
            record.operation.clone(),
            record.owner.as_ref().map_or_else(|| name.to_owned(), |owner| marked(owner, name)),
            record.requested_by.clone().unwrap_or_default(),
            record.sender.clone().unwrap_or_else(|| "-".to_owned()),
            outcome(record).to_owned(),
            record.id.clone(),
        ]
    });
    text.whole_table(["Begun", "Operation", "Of", "By", "SQS sender", "Outcome", "Id"], rows);
    text.list(
        Mark::Failure,
        records.iter().filter_map(|record| record.damage.as_ref()).collect::<Vec<_>>(),
    );
    if records.len() == limit {
        text.warning("There may be older records. Raise --limit to see them.");
    }
    text
}

fn outcome(record: &AuditRecord) -> &'static str {
    match &record.outcome {
        _ if record.damage.is_some() => "unreadable",
        None => "not ended",
        Some(outcome) => {
            match (outcome.exit_code, outcome.error.as_ref().map(|error| error.kind())) {
                (_, Some(ErrorKind::Cancelled | ErrorKind::Interrupted)) => "stopped",
                (_, Some(ErrorKind::NotAllowed)) => "refused",
                (0, _) => "complete",
                (2, _) => "partial",
                _ => "failed",
            }
        }
    }
}
