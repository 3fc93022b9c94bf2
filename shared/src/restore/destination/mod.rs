//! Choosing where each drive of a snapshot is restored to.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::job::JobEnding;
use super::reservations::{TargetFolder, reserve_unused};
use super::stats::{Count, RestoreStats};
use crate::clock::TimeExt;
use crate::error::Error;
use crate::format::{DriveInfo, Manifest, Scope, fold_name};
use crate::jobs::{Admission, Step, StepResult, authority, lookup};
use crate::model::{
    JobReport, Owner, RestoreOptions, RestoreResult, RestoredSharing, allowed_name,
};
use crate::repository::{Bucket, DriveSelection};
use crate::source::Presence;

/// The owner, the folder and the drives that a restore writes to.
#[derive(Serialize, Deserialize)]
pub struct RestoreDestination {
    pub target: Owner,
    /// The path of the folder that is restored into. Empty for the root.
    pub folder: String,
    /// The time that a new folder is named after, until that name is known to be this job's alone.
    named_after: Option<Timestamp>,
    /// For each drive that is restored, where it goes, or why it can go nowhere. A mailbox has none.
    pub drives: Vec<Result<DriveTarget, String>>,
}

/// Where one drive of the snapshot goes.
#[derive(Serialize, Deserialize)]
pub struct DriveTarget {
    pub drive_id: String,
    /// What the paths in that drive are shown under.
    pub root_path: String,
    /// A folder of its own, where several drives are restored into one.
    pub subfolder: Option<String>,
}

impl DriveTarget {
    fn named(drive: &DriveInfo) -> Self {
        Self { drive_id: drive.id.clone(), root_path: format!("/{}", drive.name), subfolder: None }
    }
}

impl RestoreDestination {
    /// Resolves the target and matches the selected drives with its own. Fails if the target is
    /// unknown, is not allowed, or has no drive or mailbox.
    pub async fn choose(
        admission: &Admission<'_>,
        bucket: &Bucket,
        options: &RestoreOptions,
        manifest: &Manifest,
        selections: &[DriveSelection],
    ) -> StepResult<Self> {
        let now = admission.services.now();
        let (folder, named_after) = match &options.destination {
            Some(path) => {
                (Scope::parse(path).map(|folder| folder.to_string()).unwrap_or_default(), None)
            }
            None if options.in_place => (String::new(), None),
            None => (new_folder(now), Some(now)),
        };
        let target = match &options.target {
            Some(target) => {
                lookup::target_owner(bucket, admission.graph, manifest.owner.workload(), target)
                    .await?
            }
            None => manifest.owner.clone(),
        };
        authority::check_restore_target(admission.services, &manifest.owner, &target)?;
        let sources = selections.iter().map(|selection| &selection.tree.drive);
        let workload = admission.target();
        let drives = match &target {
            Owner::Mailbox(_) => {
                check_mailbox(admission, &target).await?;
                Vec::new()
            }
            Owner::User(user) => {
                let primary = workload.primary_drive(user).await?;
                let needs_other_drives =
                    options.in_place && sources.clone().any(|source| !source.is_primary);
                let own = if needs_other_drives {
                    workload.drives(&target).await?.covered
                } else {
                    Vec::new()
                };
                let mut subfolders = HashSet::new();
                sources
                    .map(|source| Ok(drive_for(source, &primary, &own, &mut subfolders)))
                    .collect()
            }
            Owner::Site(_) => {
                let libraries = workload.drives(&target).await?.covered;
                if libraries.iter().all(DriveInfo::is_site_assets) {
                    let message =
                        format!("Nothing can be restored to {target}: it has no document library.");
                    return Err(Error::not_found(message).into());
                }
                let filled = manifest
                    .drives
                    .iter()
                    .filter(|tree| tree.totals.files > 0 && !tree.drive.is_site_assets());
                let is_only_source = filled.count() <= 1;
                let matches: Vec<_> =
                    sources.map(|source| library_for(source, &libraries, is_only_source)).collect();
                (0..matches.len())
                    .map(|source| unless_outranked(source, &matches, selections))
                    .collect()
            }
        };
        Ok(Self { target, folder, named_after, drives })
    }

    /// Returns the folder that the job reserves.
    pub fn target_folder(&self) -> TargetFolder {
        self.reservation_for(&self.folder)
    }

    /// Gives a new folder the name of the first second that no other restore to the target has
    /// taken.
    pub async fn make_unique(&mut self, step: &Step<'_>) -> StepResult<()> {
        let Some(mut time) = self.named_after else { return Ok(()) };
        while !reserve_unused(step, self.reservation_for(&new_folder(time))).await? {
            time = time.after(Duration::from_secs(1));
        }
        self.folder = new_folder(time);
        self.named_after = None;
        Ok(())
    }

    /// Whether more than one live drive is written to.
    pub fn has_several_drives(&self) -> bool {
        self.drives.iter().flatten().map(|target| &target.drive_id).collect::<HashSet<_>>().len()
            > 1
    }

    /// Returns the report of a restore to here.
    pub fn report(
        &self,
        snapshot_id: &str,
        stats: RestoreStats,
        sharing: RestoredSharing,
        ending: JobEnding,
    ) -> JobReport {
        let Self { target, folder, .. } = self;
        JobReport::Restore(RestoreResult {
            owner: ending.owner,
            dry_run: ending.estimated_cost.is_some(),
            snapshot_id: snapshot_id.to_owned(),
            target_id: target.id().to_owned(),
            sharing,
            destination: if folder.is_empty() { "/".to_owned() } else { folder.clone() },
            files_restored: stats.get(Count::Files),
            bytes_restored: stats.get(Count::Bytes),
            files_unchanged: stats.get(Count::Unchanged),
            files_renamed: stats.get(Count::Renamed),
            messages_with_original: stats.get(Count::WithOriginal),
            folders_created: stats.get(Count::Folders),
            files_not_restored: stats.get(Count::Missed),
            files_stale: stats.get(Count::Stale),
            files_never_stored: stats.get(Count::NeverStored),
            changes: stats.changes,
            errors: stats.errors,
            skipped: stats.skipped,
            warnings: stats.warnings,
            graph_cost: ending.graph_cost,
            estimated_cost: ending.estimated_cost,
            usage: Default::default(),
        })
    }

    /// A user's mailbox has the id of their OneDrive, and neither has to wait for the other.
    fn reservation_for(&self, path: &str) -> TargetFolder {
        match &self.target {
            Owner::Mailbox(user) => TargetFolder::new(&format!("mail/{user}"), path),
            target => TargetFolder::new(target.id(), path),
        }
    }
}

/// Fails if there is no such mailbox. One that refuses to be read may still have calendars and
/// contacts that can be written to.
async fn check_mailbox(admission: &Admission<'_>, mailbox: &Owner) -> StepResult<()> {
    let presence = admission.source_for(mailbox.workload()).presence(mailbox).await;
    if let Presence::Missing =
        presence.map_err(|it| it.essential(&format!("open {mailbox}"), "Mail.ReadWrite"))?
    {
        let message = format!(
            "Nothing can be restored to user {}, who has no mailbox in Exchange Online. Give them \
             a licence, or restore to another mailbox with --target-owner.",
            mailbox.id()
        );
        return Err(Error::not_found(message).into());
    }
    Ok(())
}

fn new_folder(time: Timestamp) -> String {
    time.strftime("/Restore-%Y-%m-%dT%H-%M-%S").to_string()
}

/// A user's other drives go back into themselves if they are among `own`, and otherwise into
/// folders of the primary one.
fn drive_for(
    source: &DriveInfo,
    primary: &DriveInfo,
    own: &[DriveInfo],
    subfolders: &mut HashSet<String>,
) -> DriveTarget {
    match own.iter().find(|drive| drive.id == source.id && !source.is_primary) {
        Some(drive) => DriveTarget::named(drive),
        None => {
            let name = allowed_name(&source.name);
            let mut names = (0u32..)
                .map(|number| if number == 0 { name.clone() } else { format!("{name} {number}") });
            let subfolder = if source.is_primary {
                None
            } else {
                names.find(|name| subfolders.insert(fold_name(name)))
            };
            DriveTarget { drive_id: primary.id.clone(), root_path: String::new(), subfolder }
        }
    }
}

/// A library, after the rank of the rule that has chosen it.
type LibraryMatch<'a> = (usize, &'a DriveInfo);

/// The files of two libraries would be mixed up in one, and could overwrite each other. The surer
/// match gets it.
fn unless_outranked(
    source: usize,
    matches: &[Result<LibraryMatch<'_>, String>],
    selections: &[DriveSelection],
) -> Result<DriveTarget, String> {
    let (rank, library) = matches[source].clone()?;
    let has_files = |source: usize| selections[source].tree.totals.files > 0;
    let outranks = |other: &usize| {
        let is_surer = |(its_rank, its): &LibraryMatch<'_>| {
            its.id == library.id && (*its_rank, *other) < (rank, source)
        };
        has_files(source) && has_files(*other) && matches[*other].as_ref().is_ok_and(is_surer)
    };
    match (0..matches.len()).find(outranks) {
        None => Ok(DriveTarget::named(library)),
        Some(other) => Err(format!(
            "the snapshot's library {} goes into {}; restore this one by itself, with a file \
             filter",
            selections[other].tree.drive.name, library.name
        )),
    }
}

/// Returns the library itself, or else the one of its name, or else the only one there is. Names
/// are translated, and URLs are not.
fn library_for<'a>(
    source: &DriveInfo,
    libraries: &'a [DriveInfo],
    is_only_source: bool,
) -> Result<LibraryMatch<'a>, String> {
    let is_same =
        |ours: &str, theirs: &str| !ours.is_empty() && fold_name(ours) == fold_name(theirs);
    // Nobody counts Site Assets among a site's libraries, and its files belong in no other.
    let visible = libraries.iter().filter(|library| !library.is_site_assets()).count();
    let has_one_choice = is_only_source && visible == 1 && !source.is_site_assets();
    let rules: [&dyn Fn(&DriveInfo) -> bool; 4] = [
        &|library| library.id == source.id,
        &|library| is_same(&library.name, &source.name),
        &|library| is_same(&library.url_name, &source.url_name),
        &|library| has_one_choice && !library.is_site_assets(),
    ];
    for (rank, rule) in rules.into_iter().enumerate() {
        match libraries.iter().filter(|library| rule(library)).collect::<Vec<_>>()[..] {
            [] => {}
            [library] => return Ok((rank, library)),
            _ => {
                return Err(format!(
                    "the target site has several libraries called {}",
                    source.name
                ));
            }
        }
    }
    let names: Vec<&str> = libraries.iter().map(|library| library.name.as_str()).collect();
    Err(format!(
        "the target site has no library called {}; it has {}",
        source.name,
        names.join(", ")
    ))
}
