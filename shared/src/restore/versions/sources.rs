//! Which snapshots a restore of versions goes through, and which version of each file it takes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::browse::{MergedVersion, find_file, labelled_version, passed_over};
use crate::clock::{Clock, TimeExt};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Manifest;
use crate::model::FileProblem;
use crate::repository::{DriveSelection, Repository};

/// How far a snapshot of everything is looked for, past those of single folders.
const MAX_SCOPED_SNAPSHOTS: usize = 100;
/// How long a file is looked for. Admission has no checkpoint, so it has to end well within a
/// function's time.
const SEARCH_TIME: Duration = Duration::from_secs(150);

/// Which version is wanted: the one with a label, or the last that was saved by a time.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VersionChoice {
    Labelled(String),
    LastBy(Timestamp),
}

impl VersionChoice {
    /// Returns the wanted version. `versions` must have the latest first.
    pub fn among(&self, versions: Vec<MergedVersion>) -> Option<MergedVersion> {
        versions.into_iter().find(|version| match self {
            Self::Labelled(label) => version.label == *label,
            Self::LastBy(cutoff) => version.saved_at.is_some_and(|saved_at| saved_at <= *cutoff),
        })
    }
}

/// The snapshots to go through, and what is selected in each.
#[derive(Default)]
pub struct VersionSources {
    pub snapshot_ids: Vec<String>,
    pub selections: Vec<DriveSelection>,
    pub caveats: Vec<String>,
    /// The path, for each snapshot in which damage hides it.
    pub unreadable: Vec<FileProblem>,
    /// Whether all that is selected is one file, so that its drive need not be listed.
    pub is_one_file: bool,
}

impl VersionSources {
    /// Finds the snapshot that has one file. Fails if the file, or the labelled version, is not
    /// stored.
    pub async fn of_file(
        repository: &Repository,
        reference: &str,
        choice: &VersionChoice,
        clock: &dyn Clock,
    ) -> Result<Self> {
        let give_up_at = clock.now().after(SEARCH_TIME);
        let (found, caveats) =
            find_file(repository, reference, || clock.now() >= give_up_at).await?;
        if let VersionChoice::Labelled(label) = choice {
            labelled_version(repository, &found, label).await?;
        }
        Ok(Self {
            snapshot_ids: vec![found.snapshot_id],
            selections: vec![found.selection],
            caveats,
            is_one_file: true,
            ..Self::default()
        })
    }

    /// Selects a file or folder in the snapshots around a time. A file that those lack is looked
    /// for in the others.
    pub async fn of_path(
        repository: &Repository,
        reference: &str,
        cutoff: Timestamp,
        clock: &dyn Clock,
    ) -> Result<Self> {
        let miss = match Self::around(repository, cutoff, &[reference.to_owned()]).await {
            Err(error) if error.kind() == ErrorKind::NotFound => error,
            Err(error) => return Err(error),
            Ok(mut sources) => {
                sources.is_one_file = sources.selects_one_file(repository).await?;
                return Ok(sources);
            }
        };
        match Self::of_file(repository, reference, &VersionChoice::LastBy(cutoff), clock).await {
            // A folder is only looked for around the time.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Err(miss),
            found => found,
        }
    }

    async fn selects_one_file(&self, repository: &Repository) -> Result<bool> {
        let Some(first) = self.selections.first() else { return Ok(false) };
        let [id] = first.chosen_ids()[..] else { return Ok(false) };
        let is_same = |it: &DriveSelection| {
            it.tree.drive.id == first.tree.drive.id && it.chosen_ids() == [id]
        };
        if !self.selections.iter().all(is_same) {
            return Ok(false);
        }
        match repository.tree(first.tree.root_page).get(id).await {
            Err(damage) if damage.is_unreadable() => Ok(false),
            record => Ok(record?.is_some_and(|record| record.is_file())),
        }
    }

    /// Selects `path` in the snapshots around a time. Whatever existed at the cutoff is in the
    /// snapshot before it or in the one after, even if it has been deleted since. The latest adds
    /// the files that are too new, so that they can be named.
    pub async fn around(
        repository: &Repository,
        cutoff: Timestamp,
        path: &[String],
    ) -> Result<Self> {
        let timeline = repository.timeline().await?;
        let ids: Vec<String> = timeline.0.iter().map(|date| date.snapshot_id.clone()).collect();
        let (before, after) = ids.split_at(timeline.until(cutoff).len());
        let mut manifests = Vec::new();
        let mut damaged = BTreeMap::new();
        for direction in [
            before.iter().rev().collect(),
            after.iter().collect(),
            after.iter().rev().collect::<Vec<_>>(),
        ] {
            manifests.extend(nearest(repository, &direction, &mut damaged).await?);
        }
        let mut sources = Self::default();
        let mut miss = Error::not_found("There is no snapshot yet.");
        sources.caveats.extend(damaged.iter().map(|(id, damage)| passed_over(id, damage)));
        for manifest in &manifests {
            if sources.snapshot_ids.contains(&manifest.snapshot_id) {
                continue;
            }
            match manifest.select(repository, path).await {
                Err(error) if error.kind() == ErrorKind::NotFound => miss = error,
                Err(damage) if damage.is_unreadable() => {
                    let reason = format!(
                        "what it held in snapshot {} cannot be listed. {damage}",
                        manifest.snapshot_id
                    );
                    sources.unreadable.push(FileProblem {
                        file_id: String::new(),
                        path: path.concat(),
                        reason,
                    });
                    damaged.insert(manifest.snapshot_id.clone(), damage);
                }
                selected => sources.selections.extend(selected?),
            }
            sources.snapshot_ids.push(manifest.snapshot_id.clone());
            sources.caveats.extend(manifest.caveats(&manifest.snapshot_id));
            if !manifest.healthy {
                let id = &manifest.snapshot_id;
                sources.caveats.push(format!(
                    "Snapshot {id} is from a backup that could not store everything."
                ));
            }
        }
        if manifests.iter().all(|manifest| manifest.scope.is_some()) {
            let caveat = "The snapshots around that time only hold single folders, and no other \
                file is restored.";
            sources.caveats.push(caveat.to_owned());
        }
        if sources.selections.is_empty() {
            Err(damaged.into_values().next().unwrap_or(miss))
        } else {
            Ok(sources)
        }
    }
}

/// Returns the first snapshot of everything, and the first of each single folder that comes before
/// it.
async fn nearest(
    repository: &Repository,
    ids: &[&String],
    damaged: &mut BTreeMap<String, Error>,
) -> Result<Vec<Manifest>> {
    let mut found: Vec<Manifest> = Vec::new();
    for id in ids.iter().take(MAX_SCOPED_SNAPSHOTS) {
        let manifest = match repository.find_manifest(id).await {
            Err(damage) if damage.is_unreadable() => {
                damaged.insert((*id).clone(), damage);
                None
            }
            manifest => manifest?,
        };
        let Some(manifest) = manifest else { continue };
        let is_whole = manifest.scope.is_none();
        if found.iter().all(|nearer| nearer.scope != manifest.scope) {
            found.push(manifest);
        }
        if is_whole {
            break;
        }
    }
    Ok(found)
}
