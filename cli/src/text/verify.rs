//! Formats the result of a verification.

use svc_shared::VerifyResult;

use super::recovery::{older_copies, problems};
use super::{Mark, Text, count, grouped, item_noun, size};

/// Adds what was checked and what is damaged, with the way to repair it.
pub(super) fn verify(text: &mut Text, result: &VerifyResult) {
    let noun = item_noun(&result.owner);
    let id = &result.snapshot_id;
    let files = count(result.total_checked, noun);
    let bytes = size(result.bytes_checked);
    let failed = result.total_checked.saturating_sub(result.passed);
    problems(text, &result.warnings, &[], "Failed", &result.errors);
    older_copies(text, result.files_stale, noun);
    if result.files_never_stored > 0 {
        text.warning(format!("{} never stored.", count(result.files_never_stored, noun)));
    }
    if result.versions_checked > 0 {
        text.success(format!(
            "{} checked and intact.",
            count(result.versions_checked, "older version")
        ));
    }
    if failed > 0 {
        text.line(
            Mark::Failure,
            format!("Snapshot {id} is damaged: {} of {files} failed.", grouped(failed)),
        );
        text.warning("Run a backup: it rewrites damaged content that Microsoft 365 still has.");
    } else if !result.is_intact() {
        text.line(
            Mark::Failure,
            format!("Snapshot {id} is damaged: some of its pages cannot be read."),
        );
        text.warning("Run a backup: it writes a snapshot that does without them.");
    } else if result.files_not_sampled > 0 {
        let rest = grouped(result.files_not_sampled);
        text.success(format!(
            "A sample of snapshot {id} is intact: {files} ({bytes}) checked, {rest} not."
        ));
        let in_turn = |runs: u32| format!("Any {runs} such samples in a row read every {noun}.");
        text.list(Mark::Success, result.runs_to_read_all.map(in_turn));
    } else {
        text.success(format!("Snapshot {id} is intact: {files} ({bytes}) checked."));
    }
}
