//! Finding a file in whichever snapshot last had it, and every version of it that is stored.

use std::cmp::Reverse;

use futures::future::join_all;
use jiff::Timestamp;

use super::SNAPSHOTS_AT_ONCE;
use crate::crypto::Checksum;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{FileIndex, Identity, Manifest, Patch, Record, Scope, VersionMark};
use crate::model::FileVersion;
use crate::repository::{DriveSelection, Repository, first_files};

/// A file as it is in the newest snapshot that has it.
pub struct FoundFile {
    pub snapshot_id: String,
    /// Selects only this file.
    pub selection: DriveSelection,
    pub path: String,
    pub record: Record,
}

/// One stored version.
pub struct MergedVersion {
    /// Microsoft 365's id for the version, or else the id of the snapshot that stored it.
    pub label: String,
    pub saved_at: Option<Timestamp>,
    saved_by: Option<Identity>,
    /// The first snapshot that has it. `None` if it came and went between two backups.
    pub snapshot_id: Option<String>,
    pub checksum: Checksum,
    pub size: u64,
    pub quick_xor_hash: Option<String>,
    pub patch: Option<Patch>,
}

/// Lists the stored versions of the file with this path or id, newest first. Fails as [`find_file`]
/// does.
pub async fn list_versions(repository: &Repository, reference: &str) -> Result<Vec<FileVersion>> {
    let (FoundFile { selection, path, record, .. }, caveats) =
        find_file(repository, reference, || false).await?;
    for caveat in caveats.into_iter().chain(repository.history_caveat().await?) {
        tracing::warn!("{caveat}");
    }
    let drive_id = &selection.tree.drive.id;
    let versions = versions_of(&repository.index(&record.id).await?, drive_id, &record);
    let public = |version: MergedVersion| FileVersion {
        version_id: version.label,
        last_modified_at: version.saved_at,
        last_modified_by: version.saved_by.and_then(|author| author.email.or(author.name)),
        size: version.size,
        checksum: version.checksum.to_string(),
        snapshot_id: version.snapshot_id,
        file_id: record.id.clone(),
        drive_id: drive_id.clone(),
        path: path.clone(),
    };
    Ok(in_order_of_saving(versions).into_iter().map(public).collect())
}

/// Newest first. A version that was put back has its old time, so times only decide where nothing
/// else can.
fn in_order_of_saving(mut versions: Vec<MergedVersion>) -> Vec<MergedVersion> {
    if versions.iter().all(|version| version.number().is_some()) {
        versions.sort_by_key(|version| Reverse(version.number()));
    }
    let last_stored = versions.iter().filter_map(|version| version.snapshot_id.as_ref()).max();
    if let Some(place) =
        versions.iter().position(|version| version.snapshot_id.as_ref() == last_stored)
    {
        versions[..=place].rotate_right(1);
    }
    versions
}

/// Finds a file by path or id in the newest snapshot that has it. Also returns a warning for each
/// newer snapshot that is too damaged to search.
///
/// Fails with `NotFound` if no snapshot has it or `is_late` ends the search, with `Corrupt` if only
/// a damaged one might, and with `InvalidInput` for a folder or an ambiguous name.
pub async fn find_file(
    repository: &Repository,
    reference: &str,
    is_late: impl Fn() -> bool,
) -> Result<(FoundFile, Vec<String>)> {
    let mut caveats = Vec::new();
    let mut last_searched = None;
    let mut ids = repository.snapshot_ids().await?;
    ids.reverse();
    let mut searched = 0;
    let side_by_side = repository.with_shared_page_reads();
    while searched < ids.len() {
        if searched > 0 && is_late() {
            return Err(Error::not_found(format!(
                "That path or id was not found in the newest {searched} snapshot(s), and there is \
                 no time to search the others. `find` names the last one that has the file, which \
                 `restore` can take it from."
            )));
        }
        // Most files are in the newest snapshot, so that is searched by itself.
        let (repository, count) =
            if searched == 0 { (repository, 1) } else { (&side_by_side, SNAPSHOTS_AT_ONCE) };
        let group = &ids[searched..ids.len().min(searched + count)];
        let outcomes = find_in_each(repository, group, reference, &mut last_searched).await;
        for (snapshot_id, outcome) in group.iter().zip(outcomes) {
            match outcome {
                Ok(Some(found)) => return Ok((found, caveats)),
                Ok(None) => {}
                Err(damage) if damage.is_unreadable() => {
                    caveats.push(passed_over(snapshot_id, &damage))
                }
                Err(error) => return Err(error),
            }
        }
        searched += group.len();
    }
    Err(match caveats.first() {
        Some(caveat) => Error::corrupt(format!(
            "No readable snapshot has a file with that path or id. {caveat}"
        )),
        None => Error::not_found(
            "No snapshot has a file with that path or id. `find` searches them all by name.",
        ),
    })
}

/// As [`find_file`], in one snapshot.
pub async fn find_file_in(
    repository: &Repository,
    manifest: &Manifest,
    reference: &str,
) -> Result<FoundFile> {
    let unmatched = || Error::unmatched_filter(1, &[reference.to_owned()], &manifest.snapshot_id);
    find_in(repository, manifest, reference).await?.ok_or_else(unmatched)
}

/// Returns the version of a file that `list-versions` shows under this label. Fails with `NotFound`
/// if it is not stored.
pub async fn labelled_version(
    repository: &Repository,
    file: &FoundFile,
    label: &str,
) -> Result<MergedVersion> {
    let index = repository.index(&file.record.id).await?;
    let versions = versions_of(&index, &file.selection.tree.drive.id, &file.record);
    if let Some(version) = versions.into_iter().find(|version| version.label == label) {
        return Ok(version);
    }
    let message = "That version of the file is not stored, or has been pruned. list-versions \
        shows those that are stored.";
    Err(match repository.history_caveat().await? {
        Some(caveat) => Error::not_found(format!("{message} {caveat}")),
        None => Error::not_found(message),
    })
}

/// Returns the warning for a snapshot that was skipped because it is damaged.
pub fn passed_over(snapshot_id: &str, damage: &Error) -> String {
    format!("Snapshot {snapshot_id} is damaged, and was passed over. {damage}")
}

/// All that a search of a snapshot depends on: its scope, and the name and top page of each drive.
type SearchKey = (Option<Scope>, Vec<(String, Option<Checksum>)>);

fn search_key(manifest: &Manifest) -> SearchKey {
    let drives = manifest.drives.iter().map(|tree| (tree.drive.name.clone(), tree.root_page));
    (manifest.scope.clone(), drives.collect())
}

/// Searches some snapshots side by side, and returns the outcome for each. One that is the same as
/// the one before it is skipped.
async fn find_in_each(
    repository: &Repository,
    snapshot_ids: &[String],
    reference: &str,
    last_searched: &mut Option<SearchKey>,
) -> Vec<Result<Option<FoundFile>>> {
    let mut searches = Vec::new();
    for manifest in join_all(snapshot_ids.iter().map(|id| repository.find_manifest(id))).await {
        let mut is_new = |manifest: &Manifest| {
            let key = search_key(manifest);
            last_searched.replace(key.clone()) != Some(key)
        };
        let manifest = manifest.map(|manifest| manifest.filter(&mut is_new));
        searches.push(async move {
            let Some(manifest) = manifest? else { return Ok(None) };
            find_in(repository, &manifest, reference).await
        });
    }
    join_all(searches).await
}

async fn find_in(
    repository: &Repository,
    manifest: &Manifest,
    reference: &str,
) -> Result<Option<FoundFile>> {
    let id = id_in(repository, manifest, reference.trim()).await?;
    // A leading slash keeps a bare name from being searched for among all the ids of every
    // snapshot.
    let selections = match manifest
        .select(repository, &[id.clone().unwrap_or_else(|| format!("/{reference}"))])
        .await
    {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        selections => selections?,
    };
    let mut files = first_files(repository, &selections, 2).await?;
    // A file in a folder that was named is not what was named.
    files.retain(|(selection, file)| selections[*selection].is_chosen(&file.id));
    let problem = match (files.pop(), files.is_empty()) {
        (Some((selection, visit)), true) => {
            let snapshot_id = manifest.snapshot_id.clone();
            let selection = selections[selection].clone();
            let path = selection.path(&visit.path);
            return Ok(visit.file.map(|record| FoundFile { snapshot_id, selection, path, record }));
        }
        (Some(_), false) => {
            "Several files match. Give the whole path as `ls` shows it, or else the file's id."
        }
        (None, _) => {
            "That is a folder. Name one file: `ls` shows what the folder holds, and `save` writes \
             all of it to an archive."
        }
    };
    Err(Error::invalid(problem))
}

/// Returns the id as Graph spells it, if the snapshot has it.
async fn id_in(repository: &Repository, manifest: &Manifest, id: &str) -> Result<Option<String>> {
    if id.contains('/') {
        return Ok(None);
    }
    for drive in &manifest.drives {
        for id in [id.to_owned(), id.to_uppercase()] {
            if repository.tree(drive.root_page).get(&id).await?.is_some() {
                return Ok(Some(id));
            }
        }
    }
    Ok(None)
}

/// Merges the versions that were fetched as history with those that a backup stored while they were
/// current. The latest time comes first.
pub fn versions_of(index: &FileIndex, drive_id: &str, record: &Record) -> Vec<MergedVersion> {
    let mut versions: Vec<MergedVersion> = Vec::new();
    let fetched =
        index.versions.iter().filter(|stored| stored.drive_id == drive_id).filter_map(|stored| {
            let version =
                MergedVersion::new(Some(&stored.version), None, stored.checksum?, stored.size?);
            Some(MergedVersion {
                saved_by: stored.last_modified_by.clone(),
                quick_xor_hash: stored.quick_xor_hash.clone(),
                patch: stored.patch,
                ..version
            })
        });
    let current = index.rows.iter().filter(|row| row.drive_id == drive_id).filter_map(|row| {
        let version = MergedVersion::new(
            row.version.as_ref(),
            Some(&row.snapshot_id),
            row.checksum?,
            row.size?,
        );
        Some(version.or_saved(
            row.last_modified_at,
            &row.last_modified_by,
            row.quick_xor_hash.clone(),
        ))
    });
    // The index may have been damaged, and started again.
    let own = record.content.iter().map(|content| {
        let version = MergedVersion::new(
            content.version.as_ref(),
            Some(&content.snapshot_id),
            content.checksum,
            content.size,
        );
        version.or_saved(
            content.tags.modified_at,
            &record.last_modified_by,
            Some(content.quick_xor_hash.clone()),
        )
    });
    for version in current {
        // A rename adds a row too. Content that comes back after other content is a new version.
        match versions.last_mut().filter(|last| last.may_be(&version)) {
            Some(last) => last.adopt_label(version),
            None => versions.push(version),
        }
    }
    for version in own {
        if versions.iter().all(|known| known.checksum != version.checksum) {
            versions.push(version);
        }
    }
    for version in fetched {
        let is_same = |known: &&mut MergedVersion| {
            known.may_be(&version)
                && (known.label == version.label || known.saved_at == version.saved_at)
        };
        match versions.iter_mut().find(is_same) {
            Some(known) => known.adopt_label(version),
            None => versions.push(version),
        }
    }
    // The current version can be saved over. Its id goes to the content that it had last.
    for earlier in 0..versions.len() {
        if versions[earlier + 1..].iter().any(|later| later.label == versions[earlier].label)
            && let Some(snapshot_id) = versions[earlier].snapshot_id.clone()
        {
            versions[earlier].label = snapshot_id;
        }
    }
    versions.sort_by_key(|version| (version.saved_at, version.snapshot_id.clone()));
    versions.reverse();
    versions
}

impl MergedVersion {
    fn new(
        mark: Option<&VersionMark>,
        snapshot_id: Option<&String>,
        checksum: Checksum,
        size: u64,
    ) -> Self {
        Self {
            label: mark.map(|mark| &mark.version_id).or(snapshot_id).cloned().unwrap_or_default(),
            saved_at: mark.and_then(|mark| mark.last_modified_at),
            saved_by: None,
            snapshot_id: snapshot_id.cloned(),
            checksum,
            size,
            quick_xor_hash: None,
            patch: None,
        }
    }

    fn or_saved(
        self,
        at: Option<Timestamp>,
        by: &Option<Identity>,
        quick_xor_hash: Option<String>,
    ) -> Self {
        Self { saved_at: self.saved_at.or(at), saved_by: by.clone(), quick_xor_hash, ..self }
    }

    fn may_be(&self, other: &Self) -> bool {
        self.checksum == other.checksum
            && (self.label == other.label || self.is_unnamed() || other.is_unnamed())
    }

    fn adopt_label(&mut self, same: Self) {
        if !same.is_unnamed() {
            self.label = same.label;
        }
    }

    fn number(&self) -> Option<(u64, u64)> {
        crate::format::version_number(&self.label)
    }

    fn is_unnamed(&self) -> bool {
        self.snapshot_id.as_ref() == Some(&self.label)
    }

    /// Whether this version has the same content as the record.
    pub fn is_content_of(&self, record: &Record) -> bool {
        record.content.as_ref().is_some_and(|content| content.checksum == self.checksum)
    }
}
