//! Searching every owner in a store, many at once. What goes wrong with one owner is reported with
//! that owner, and the others go on.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::task::JoinSet;

use super::Query;
use super::drive_search::ItemIdentity;
use super::find::{Effort, SnapshotSearch};
use super::owners::OwnerListing;
use super::sieve::Sieve;
use crate::error::{Error, Result};
use crate::format::{Profile, Timeline};
use crate::model::{
    Aliases, FindAllOptions, FindAllSummary, FindResult, MAX_MATCHES_PER_OWNER, MailSearch,
    OwnerMatches, Workload,
};
use crate::repository::{Bucket, Repository};

/// Each holds a cache of pages and its own matches, so this bounds the memory.
const OWNERS_AT_ONCE: usize = 32;
const EFFORT: Effort = Effort { max_matches: MAX_MATCHES_PER_OWNER, snapshots_at_once: 8 };

/// A search of a whole tenant that has been checked, and can be run.
pub struct TenantSearch {
    options: FindAllOptions,
    files: Query,
    mail: Query,
}

/// What came of one owner.
struct Visit {
    found: OwnerMatches,
    /// Empty until the names have been read.
    profile: Profile,
    /// How many snapshots were searched. `None` if the owner is left out, or has none.
    snapshots: Option<u64>,
}

impl TenantSearch {
    /// Fails with `InvalidInput` if the options cannot match anything.
    pub fn new(options: FindAllOptions) -> Result<Self> {
        options.validate()?;
        let files = Query::Files(options.pattern.parse()?);
        let mentions = Some(options.pattern.clone());
        let mail = Query::of_mail(&MailSearch { mentions, ..MailSearch::default() })?;
        Ok(Self { options, files, mail })
    }

    /// Calls `report` for each owner with matches or errors, as soon as its search has ended. Fails
    /// if the owners cannot be listed, if `report` fails, or if there is nobody to search.
    pub async fn run(
        self,
        bucket: &Bucket,
        mut report: impl FnMut(OwnerMatches) -> Result<()>,
    ) -> Result<FindAllSummary> {
        let search = Arc::new(self);
        let selection = &search.options.patterns;
        let (mut summary, mut unmatched) = (FindAllSummary::default(), selection.include.clone());
        let mut owners = OwnerListing::new(bucket, selection.covered_workloads());
        // Tasks, because decoding pages takes more time than one core has.
        let mut running = JoinSet::new();
        loop {
            while running.len() < OWNERS_AT_ONCE
                && let Some(owner) = owners.next().await?
            {
                let (search, repository) = (search.clone(), bucket.repository(owner));
                running.spawn(async move { search.visit(repository).await });
            }
            let Some(visit) = running.join_next().await else { break };
            let Visit { found, profile, snapshots } = visit.map_err(Error::internal)?;
            let aliases = Aliases::of(&found.owner, &profile.names);
            unmatched.retain(|pattern| !pattern.matches(&aliases));
            summary.add(&found, snapshots);
            if !found.matches.is_empty() || !found.errors.is_empty() {
                report(found)?;
            }
        }
        summary.errors.extend(
            unmatched.iter().map(|it| format!("No user or site was found to include by '{it}'.")),
        );
        if summary.owners_searched == 0 && summary.owners_with_errors == 0 {
            let why = summary
                .errors
                .first()
                .map_or("Nobody who is to be searched has a snapshot.", |it| &**it);
            return Err(Error::not_found(format!("{why} `svc list-owners` shows who has some.")));
        }
        Ok(summary)
    }

    /// Searches one owner. Its names are only read if a pattern or the result needs them.
    async fn visit(&self, repository: Repository) -> Visit {
        let repository = &repository.with_shared_page_reads();
        let selection = &self.options.patterns;
        let has_patterns = !selection.include.is_empty() || !selection.exclude.is_empty();
        let found = OwnerMatches {
            owner: repository.owner().clone(),
            name: None,
            display_name: None,
            matches: Vec::new(),
            is_truncated: false,
            errors: Vec::new(),
        };
        let mut visit = Visit { found, profile: Profile::default(), snapshots: None };
        if has_patterns {
            visit.read_names(repository).await;
        }
        if selection.has_owner(repository.owner(), &visit.profile.names) {
            match repository.timeline().await {
                Ok(timeline) if timeline.0.is_empty() => {}
                Ok(timeline) => visit.add(self.search(repository, &timeline).await),
                Err(error) => visit.found.errors.push(not_searched(&error)),
            }
        }
        if !has_patterns && (!visit.found.matches.is_empty() || !visit.found.errors.is_empty()) {
            visit.read_names(repository).await;
        }
        visit
    }

    async fn search(&self, repository: &Repository, timeline: &Timeline) -> Result<FindResult> {
        let is_mail = repository.owner().workload() == Workload::Mail;
        let query = if is_mail { &self.mail } else { &self.files };
        let FindAllOptions { deleted_only, since, until, .. } = self.options;
        if deleted_only {
            let sieve = Sieve::for_deletions(repository, timeline, since, until).await?;
            let search = || SnapshotSearch::new(repository, query, &sieve, EFFORT);
            let (skimmed, _) = pass(search().skimming_newest(), timeline, timeline.0.len()).await;
            if skimmed.errors.is_empty() {
                return Ok(skimmed);
            }
            // Reading the newest in full tells which snapshots are damaged, and saves the others.
            return Ok(pass(search(), timeline, timeline.0.len()).await.0);
        }
        let in_range = until.map_or(timeline.0.len(), |until| timeline.until(until).len());
        let sieve = Sieve { since, ..Sieve::default() };
        let search = SnapshotSearch::new(repository, query, &sieve, EFFORT);
        let (then, identities) = pass(search, timeline, in_range).await;
        if in_range == timeline.0.len() || identities.is_empty() {
            return Ok(then);
        }
        // Only the snapshots after the range know when those items were last there.
        let sieve = Sieve { among: Some(identities), ..sieve };
        let search = SnapshotSearch::new(repository, query, &sieve, EFFORT);
        let (mut now, _) = pass(search, timeline, timeline.0.len()).await;
        now.is_truncated |= then.is_truncated;
        let missed: Vec<_> =
            then.errors.into_iter().filter(|it| !now.errors.contains(it)).collect();
        now.errors.extend(missed);
        Ok(now)
    }
}

/// Runs a search through the oldest `count` snapshots. If the store fails, what has been found
/// until then is kept.
async fn pass(
    mut search: SnapshotSearch<'_>,
    timeline: &Timeline,
    count: usize,
) -> (FindResult, HashSet<ItemIdentity>) {
    let outcome = search.run(timeline, &timeline.0[..count]).await;
    let (mut result, identities) = search.finish();
    result.errors.extend(outcome.err().as_ref().map(not_searched));
    (result, identities)
}

fn not_searched(error: &Error) -> String {
    format!("The search of these backups did not get to its end. {error}")
}

impl Visit {
    async fn read_names(&mut self, repository: &Repository) {
        match repository.names().await {
            Ok(names) => self.profile = names.unwrap_or_default().profile,
            Err(error) => self.found.errors.push(format!(
                "The record of its names cannot be read, so it only goes by its id. {error}"
            )),
        }
        self.found.name = self.profile.names.first().cloned();
        self.found.display_name = self.profile.display_name.clone();
    }

    fn add(&mut self, outcome: Result<FindResult>) {
        match outcome {
            Ok(result) => {
                self.snapshots = Some(result.snapshots_searched);
                (self.found.matches, self.found.is_truncated) =
                    (result.matches, result.is_truncated);
                self.found.errors.extend(result.errors);
            }
            Err(error) => self.found.errors.push(not_searched(&error)),
        }
    }
}

impl FindAllSummary {
    fn add(&mut self, found: &OwnerMatches, snapshots: Option<u64>) {
        self.owners_searched += u64::from(snapshots.is_some());
        self.snapshots_searched += snapshots.unwrap_or(0);
        self.total_matches += found.matches.len() as u64;
        self.owners_with_matches += u64::from(!found.matches.is_empty());
        self.owners_with_errors += u64::from(!found.errors.is_empty());
    }
}
