//! Writing a damaged blob anew: from its file if that is unchanged, and otherwise from the file's version history.

use super::fetch::{Fetch, Fetcher, Progress, Setback};
use super::transfer::Transfer;
use crate::jobs::{Saver, StepResult};
use crate::repository::{Content, Tags};

enum Mending {
    Done,
    /// Microsoft 365 no longer has the content.
    Impossible,
    /// Worth trying again. `is_current` says whether the drive is known to still hold the content.
    Failed {
        reason: String,
        is_current: bool,
    },
}

impl Fetcher<'_> {
    pub(super) async fn mend(&self, fetch: &Fetch, progress: &mut Progress, saver: &Saver<'_, Self>) -> StepResult<()> {
        let Some(content) = &fetch.record.content else { return Ok(()) };
        let lead = format!("The damaged copy of {} from {}", fetch.record.name, content.snapshot_id);
        match self.fetch_again(fetch, content, progress, saver).await? {
            Mending::Done => progress.haul.is_mended = true,
            Mending::Impossible if self.step.repository.rule_out(&content.checksum, &fetch.record.id).await? => {
                let next = "The next backup tries another file that had the same content";
                progress.haul.unmended = Some(format!("{lead} was not rewritten. {next}."));
            }
            Mending::Impossible => {
                progress.haul.warnings.push(format!("{lead} cannot be rewritten: Microsoft 365 no longer has it."));
            }
            Mending::Failed { reason, is_current } => {
                let problem = format!("{lead} was not rewritten: {reason}. The next backup tries again.");
                if is_current { progress.haul.unmended = Some(problem) } else { progress.haul.warnings.push(problem) }
            }
        }
        Ok(())
    }

    async fn fetch_again(
        &self,
        fetch: &Fetch,
        content: &Content,
        progress: &mut Progress,
        saver: &Saver<'_, Self>,
    ) -> StepResult<Mending> {
        let item = match self.step.graph.item(&fetch.drive_id, &fetch.record.id).await {
            Ok(Some(item)) => item,
            Ok(None) => return Ok(Mending::Impossible),
            Err(error) if error.is_local() => {
                return Ok(Mending::Failed { reason: error.to_string(), is_current: true });
            }
            Err(error) => return Err(error.into()),
        };
        let (listed, size) = (Tags::of(&item), content.tags.size);
        let is_current = content.tags.is_same_content(&listed);
        let (source, listed) = match &content.version {
            _ if is_current => (fetch.source(None, size, item.download_url().map(str::to_owned)), listed),
            Some(mark) => (fetch.source(Some(mark.version_id.clone()), size, None), Tags { size, ..Tags::default() }),
            None => return Ok(Mending::Impossible),
        };
        Ok(match self.transfer(Transfer::new(source, Some(listed), &fetch.record.name), progress, saver).await {
            Ok(blob) if blob.checksum == content.checksum => Mending::Done,
            Ok(_) => Mending::Impossible,
            // 400 is the answer for a version that is still the current one, and has been saved over.
            Err(Setback::Failed(error)) if !is_current && matches!(error.status(), Some(400 | 404 | 410)) => {
                Mending::Impossible
            }
            Err(Setback::Failed(error)) => Mending::Failed { reason: error.to_string(), is_current },
            Err(Setback::Changed) => Mending::Failed { reason: "the file changed meanwhile".to_owned(), is_current },
            Err(Setback::Halted(halt)) => return Err(halt),
        })
    }
}
