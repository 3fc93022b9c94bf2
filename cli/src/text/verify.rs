//! What a verification found.

use svc_shared::VerifyResult;

use super::recovery::{older_copies, problems};
use super::{Mark, Text, count, grouped, size};

pub(super) fn verify(text: &mut Text, result: &VerifyResult) {
    let (id, files, bytes) = (&result.snapshot_id, count(result.total_checked, "file"), size(result.bytes_checked));
    problems(text, &result.warnings, &[], "Failed", &result.errors);
    older_copies(text, result.files_stale);
    if result.files_never_stored > 0 {
        text.warning(format!("{} never stored.", count(result.files_never_stored, "file")));
    }
    if !result.is_intact() {
        let failed = grouped(result.total_checked.saturating_sub(result.passed));
        text.line(Mark::Failure, format!("Snapshot {id} is damaged: {failed} of {files} failed."));
        text.warning("Run a backup: it rewrites damaged content that Microsoft 365 still has.");
    } else if result.files_not_sampled > 0 {
        let rest = grouped(result.files_not_sampled);
        text.success(format!("A sample of snapshot {id} is intact: {files} ({bytes}) checked, {rest} not."));
    } else {
        text.success(format!("Snapshot {id} is intact: {files} ({bytes}) checked."));
    }
}
