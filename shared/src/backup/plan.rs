//! Planning: turning each drive's changes into pages of tree edits and files to fetch.
//!
//! Every decision is written into a page before it is acted on, so twins that read the same pages agree.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};

use super::fetch::Fetch;
use super::fold;
use super::listing::{needs_fetching, record_of};
use super::state::{Fate, Pass, Phase, Position, Run, Stage, Terms, Underway};
use crate::crypto::Checksum;
use crate::error::{Error, ErrorKind};
use crate::graph::{GraphError, Item};
use crate::jobs::{Checkpoint, Page, Pager, Step, StepResult};
use crate::model::{BackupOptions, BackupSummary};
use crate::repository::{Edit, Record, Totals, Walk};

const MAX_RESTARTS: u32 = 3;
const REMEMBERED_LINKS: usize = 16;
const MAX_PAGES_WITHOUT_NEWS: u32 = 200;
const REMEMBERED_ITEMS: usize = 200_000;

pub type PlanPage = Page<Fetch, Notes>;

/// What a page holds besides its files to fetch. No item is in a page twice.
#[derive(Serialize, Deserialize)]
pub struct Notes {
    pub edits: Vec<Edit>,
    root_id: Option<String>,
    next: Next,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    Stage(Stage),
    /// List the whole drive from the start, for this reason.
    Restart(String),
    Listed {
        delta_link: String,
    },
    Selected {
        totals: Totals,
        found: bool,
    },
    Failed {
        reason: String,
        is_denied: bool,
    },
}

pub async fn plan(step: &Step<'_>, run: &mut Checkpoint<Run>) -> StepResult<()> {
    let Run { options, summary, phase: Phase::Underway(underway), .. } = &mut run.state else { return Ok(()) };
    let Underway { terms, passes, next_page, findings } = &mut **underway;
    let mut pager = Pager::new(step);
    for pass in passes.iter_mut().filter(|pass| !pass.is_planned()) {
        if pass.end == 0 {
            (pass.folded, pass.valid_from, pass.end) = (*next_page, *next_page, *next_page);
        }
        let mut told = Told::default();
        while !pass.is_planned() {
            if matches!(pass.stage, Stage::Selecting { walk: None, .. }) {
                fold::fold(step, pass, findings, summary, &mut run.cost).await?;
            }
            let planner = Planner { step, options, terms, pass, told: &told };
            if let Some(stage) = planner.shortcut().await? {
                pass.stage = stage;
                continue;
            }
            let page = pager.page(*next_page, planner.compose()).await?;
            *next_page += 1;
            pass.end = *next_page;
            told.remember(&page);
            findings.scope_was_found |= matches!(page.notes.next, Next::Selected { found: true, .. });
            advance(pass, page.notes, terms, summary);
            step.yield_if_late()?;
        }
    }
    if !passes.is_empty() && passes.iter().all(|pass| matches!(pass.fate, Fate::Failed { is_denied: true, .. })) {
        return Err(missing_grant().into());
    }
    Ok(())
}

pub fn missing_grant() -> Error {
    Error::new(
        ErrorKind::PermissionDenied,
        "Graph refuses to let the application read files (HTTP 403). Add Files.Read.All, and Sites.Read.All for sites, \
         to the app registration's application permissions, and grant admin consent.",
    )
}

fn advance(pass: &mut Pass, notes: Notes, terms: &Terms, summary: &mut BackupSummary) {
    if let Some(root_id) = notes.root_id {
        pass.tree.root_id = root_id;
    }
    match notes.next {
        Next::Stage(stage) => pass.stage = stage,
        Next::Restart(why) => {
            summary.warn(format!(
                "{}: {why}, so it was listed in full and compared with the backup.",
                pass.tree.drive.name
            ));
            (pass.restarts, pass.valid_from) = (pass.restarts + 1, pass.end);
            pass.enumerate();
        }
        Next::Listed { delta_link } => {
            pass.fate = Fate::Listed { delta_link };
            let selecting = Stage::Selecting { walk: None, totals: Totals::default(), found: false };
            pass.stage = if terms.scope.is_some() { selecting } else { Stage::Planned };
        }
        Next::Selected { totals, .. } => (pass.tree.scope_totals, pass.stage) = (Some(totals), Stage::Planned),
        Next::Failed { reason, is_denied } => {
            summary.fail(format!("{}: {reason}", pass.tree.drive.name));
            (pass.stage, pass.valid_from) = (Stage::Planned, pass.end);
            pass.tree = pass.base.tree.clone();
            pass.tree.stale = Some(reason.clone());
            pass.fate = Fate::Failed { reason, is_denied };
        }
    }
}

/// What this invocation's pages last said of each item. Delta repeats items, and a repeat must not be fetched twice.
#[derive(Default)]
struct Told {
    hasher: RandomState,
    records: HashMap<u64, u64>,
}

impl Told {
    fn remember(&mut self, page: &PlanPage) {
        if matches!(page.notes.next, Next::Restart(_)) || self.records.len() > REMEMBERED_ITEMS {
            self.records.clear();
            return;
        }
        for fetch in page.batches.iter().flatten() {
            self.note(&fetch.record.id, Some(&fetch.record));
        }
        for edit in &page.notes.edits {
            self.note(edit.id(), edit.record());
        }
    }

    fn note(&mut self, id: &str, record: Option<&Record>) {
        self.records.insert(self.hasher.hash_one(id), self.fingerprint(record));
    }

    fn is_news(&self, edit: &Edit) -> bool {
        self.records.get(&self.hasher.hash_one(edit.id())) != Some(&self.fingerprint(edit.record()))
    }

    fn fingerprint(&self, record: Option<&Record>) -> u64 {
        self.hasher.hash_one(serde_json::to_vec(&record).unwrap_or_default())
    }
}

struct Planner<'a> {
    step: &'a Step<'a>,
    options: &'a BackupOptions,
    terms: &'a Terms,
    pass: &'a Pass,
    told: &'a Told,
}

impl Planner<'_> {
    /// The next stage, if this one has nothing to say. That only depends on the base, so it needs no page.
    async fn shortcut(&self) -> StepResult<Option<Stage>> {
        let base = self.step.repository.tree(self.pass.base.tree.root_page);
        let is_idle = matches!(self.pass.stage, Stage::Retrying { .. })
            && (self.terms.scope.is_some() || base.failures(None, 1).await?.is_empty());
        Ok(is_idle.then(|| self.listing_from_base()))
    }

    fn listing_from_base(&self) -> Stage {
        Stage::Listing(Position { link: self.pass.base.delta_link.clone(), ..Position::default() })
    }

    async fn compose(&self) -> StepResult<PlanPage> {
        match &self.pass.stage {
            Stage::Retrying { after } => self.retries(after.as_deref()).await,
            Stage::Listing(position) => self.changes(position).await,
            Stage::Selecting { walk, totals, found } => self.selection(walk.clone(), *totals, *found).await,
            _ => Err(Error::internal("a drive that is planned was planned again").into()),
        }
    }

    fn page(&self, work: Vec<Fetch>, edits: Vec<Edit>, root_id: Option<String>, next: Next) -> PlanPage {
        Page::new(work, Notes { edits, root_id, next }, &self.step.limits)
    }

    fn decision(&self, next: Next) -> PlanPage {
        self.page(Vec::new(), Vec::new(), None, next)
    }

    fn wants(&self, record: &Record) -> bool {
        needs_fetching(record, self.options.force_full, self.terms.started_at)
    }

    /// `listed` is the item as Graph has just listed it. A file that failed before is looked up afresh otherwise.
    fn fetch(&self, record: Record, listed: Option<&Item>) -> Fetch {
        Fetch {
            drive_id: self.pass.tree.drive.id.clone(),
            snapshot_id: self.terms.snapshot_id.clone(),
            url: listed.and_then(Item::download_url).map(str::to_owned),
            relist: listed.is_none() && record.failure.is_some(),
            force: self.options.force_full,
            versions: self.options.versions,
            record,
        }
    }

    async fn retries(&self, after: Option<&str>) -> StepResult<PlanPage> {
        let base = self.step.repository.tree(self.pass.base.tree.root_page);
        let failed = base.failures(after, self.step.limits.items_per_round).await?;
        let next = match failed.last().filter(|_| failed.len() == self.step.limits.items_per_round) {
            Some(last) => Stage::Retrying { after: Some(last.id.clone()) },
            None => self.listing_from_base(),
        };
        let work =
            failed.into_iter().filter(|record| self.wants(record)).map(|record| self.fetch(record, None)).collect();
        Ok(self.page(work, Vec::new(), None, Next::Stage(next)))
    }

    async fn changes(&self, position: &Position) -> StepResult<PlanPage> {
        match self.read_changes(position).await {
            Err(error) if error.is_local() => {
                Ok(self.decision(Next::Failed { reason: error.to_string(), is_denied: error.status() == Some(403) }))
            }
            page => Ok(page?),
        }
    }

    async fn read_changes(&self, position: &Position) -> Result<PlanPage, GraphError> {
        let (graph, drive) = (&self.step.graph, &self.pass.tree.drive.id);
        let Some(delta) = graph.delta(drive, position.link.as_deref()).await? else {
            return self.restart("Graph no longer knows where the last listing stopped");
        };
        let base = self.step.repository.tree(self.pass.base.tree.root_page);
        let mut root_id = None;
        // The last mention of an item wins.
        let mut latest: BTreeMap<&str, (usize, &Item)> = BTreeMap::new();
        for (order, item) in delta.items.iter().enumerate() {
            if item.is_root() {
                root_id = Some(item.id.clone());
            } else if item.is_deleted() || !item.is_shortcut() {
                latest.insert(&item.id, (order, item));
            }
        }
        let mut items: Vec<(usize, &Item)> = latest.into_values().collect();
        items.sort_by_key(|(order, _)| *order);

        let (mut work, mut edits) = (Vec::new(), Vec::new());
        for (_, item) in items {
            let edit = if item.is_deleted() {
                Edit::Remove { id: item.id.clone(), is_folder: item.is_folder() || item.is_notebook() }
            } else {
                let known = base.get_near(&item.id, item.parent_id().unwrap_or_default()).await?;
                let record = record_of(item, known.as_ref(), self.terms.started_at);
                let record =
                    record.ok_or_else(|| GraphError::Broken("an item is listed without a name or a parent".into()))?;
                // Delta need not list what is in a folder that comes back from the recycle bin.
                if known.is_none() && !record.is_file() && !self.pass.enumerating && base.had_folder(&item.id).await? {
                    return self.restart("a deleted folder has come back");
                }
                Edit::Put(Box::new(record))
            };
            match edit {
                edit if !self.told.is_news(&edit) => {}
                Edit::Put(record) if self.terms.scope.is_none() && self.wants(&record) => {
                    work.push(self.fetch(*record, Some(item)))
                }
                edit => edits.push(edit),
            }
        }

        let next = if delta.is_last {
            if root_id.is_none() && self.pass.tree.root_id.is_empty() {
                root_id = Some(graph.root_id(drive).await?);
            }
            Next::Listed { delta_link: delta.link }
        } else {
            match position.then(delta.link, !work.is_empty() || !edits.is_empty()) {
                Some(position) => Next::Stage(Stage::Listing(position)),
                None => return self.restart("its list of changes went round in a loop"),
            }
        };
        Ok(self.page(work, edits, root_id, next))
    }

    fn restart(&self, why: &str) -> Result<PlanPage, GraphError> {
        if self.pass.restarts >= MAX_RESTARTS {
            return Err(GraphError::Broken(format!("{why}, time after time")));
        }
        Ok(self.decision(Next::Restart(why.to_owned())))
    }

    async fn selection(&self, walk: Option<Walk<()>>, mut totals: Totals, mut found: bool) -> StepResult<PlanPage> {
        let (repository, tree, scope) = (&self.step.repository, &self.pass.tree, self.terms.scope.as_ref());
        if let (None, Some(totals)) = (&walk, self.pass.base.tree.scope_totals)
            && totals.files > 0
            && !self.pass.enumerating
            && tree.root_page == self.pass.base.tree.root_page
            && repository.tree(tree.root_page).failures(None, 1).await?.is_empty()
        {
            return Ok(self.decision(Next::Selected { totals, found: true }));
        }
        let mut walk = walk.unwrap_or_else(|| Walk::new(tree, ()));
        let mut work = Vec::new();
        for _ in 0..self.step.limits.items_per_round {
            let Some((mut visit, ())) = walk.peek(repository, tree, scope).await? else {
                return Ok(self.page(work, Vec::new(), None, Next::Selected { totals, found }));
            };
            found |= scope.is_some_and(|scope| scope.contains(&visit.path));
            match visit.file.take() {
                Some(record) => {
                    walk.pass(&visit);
                    totals.replace(None, record.stored_size());
                    work.extend(self.wants(&record).then(|| self.fetch(record, None)));
                }
                None => walk.enter(visit, ()),
            }
        }
        Ok(self.page(work, Vec::new(), None, Next::Stage(Stage::Selecting { walk: Some(walk), totals, found })))
    }
}

impl Position {
    /// The position at the next link, or `None` if the listing is going nowhere.
    fn then(&self, link: String, had_news: bool) -> Option<Self> {
        let mark = Checksum::of(link.as_bytes()).short();
        let pages_without_news = if had_news { 0 } else { self.pages_without_news + 1 };
        if self.recent_links.contains(&mark) || pages_without_news > MAX_PAGES_WITHOUT_NEWS {
            return None;
        }
        let mut recent_links = self.recent_links.clone();
        recent_links.push_front(mark);
        recent_links.truncate(REMEMBERED_LINKS);
        Some(Self { link: Some(link), recent_links, pages_without_news })
    }
}
