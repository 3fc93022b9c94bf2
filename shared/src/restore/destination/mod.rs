//! Choosing where each drive of a snapshot is restored to.

mod libraries;
mod new_library;

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::libraries::TargetSite;
use self::new_library::NewLibrary;
use super::drive_writer::DriveWriter;
use super::item_failure::outcome_of;
use super::job::JobEnding;
use super::live_folder::{FolderOrFailure, LiveFolder};
use super::reservations::{TargetFolder, reserve_unused};
use super::stats::{Count, RestoreStats};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind};
use crate::format::{DriveInfo, Manifest, Scope, fold_name};
use crate::jobs::{Admission, Step, StepResult, authority, lookup};
use crate::model::{
    JobReport, Owner, RestoreOptions, RestoreResult, RestoredSharing, TenantId, allowed_name,
};
use crate::repository::{Bucket, DriveSelection};
use crate::source::{Presence, SourceError, Target};

/// The owner, the folder and the drives that a restore writes to.
#[derive(Serialize, Deserialize)]
pub struct RestoreDestination {
    pub target: Owner,
    /// The target's tenant, if it is not the one that was backed up.
    pub tenant: Option<TenantId>,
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
    /// Empty for a library that has to be made.
    drive_id: String,
    /// What the paths in that drive are shown under.
    root_path: String,
    /// A folder of its own, where several drives are restored into one.
    pub subfolder: Option<String>,
    new_library: Option<NewLibrary>,
    /// What the user is told if anything is restored to it.
    warning: Option<String>,
}

impl DriveTarget {
    fn named(drive: &DriveInfo) -> Self {
        let (drive_id, root_path) = (drive.id.clone(), format!("/{}", drive.name));
        Self { drive_id, root_path, subfolder: None, new_library: None, warning: None }
    }

    /// Returns the target's only library, in place of one that it lacks.
    fn instead_of(missing: &str, only: &DriveInfo) -> Self {
        let warning = format!(
            "The target site has no library called {missing}, so its only one, {}, takes those \
             files. With Sites.Manage.All, svc makes missing libraries.",
            only.name
        );
        Self { warning: Some(warning), ..Self::named(only) }
    }

    /// Returns what tells the live drive from the job's others, even before it is made.
    pub fn key(&self) -> String {
        match &self.new_library {
            Some(library) => fold_name(&library.name) + "\n",
            None => self.drive_id.clone(),
        }
    }

    /// Returns the root of the live drive, which is made if `owner` lacks it. Safe to repeat.
    pub async fn root(
        &self,
        writer: &mut DriveWriter<'_>,
        owner: &Owner,
    ) -> StepResult<FolderOrFailure> {
        match &self.new_library {
            Some(library) => Box::pin(library.root(writer, owner)).await,
            None => self.existing_root(writer).await,
        }
    }

    async fn existing_root(&self, writer: &mut DriveWriter<'_>) -> StepResult<FolderOrFailure> {
        let id = outcome_of(writer.step.target().root_id(&self.drive_id).await)?;
        writer.stats.warnings.extend(self.warning.clone());
        Ok(id.map(|id| LiveFolder::existing(&self.drive_id, &id, self.root_path.clone())))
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
        let source = &manifest.owner;
        let target = lookup::restore_target(bucket, admission.graph, source.workload(), options);
        let target = target.await?.unwrap_or_else(|| source.clone());
        let tenant = options.target_tenant.clone();
        // A restore into another tenant has a switch of its own, which admission has checked.
        if tenant.is_none() {
            authority::check_restore_target(admission.services, source, &target)?;
        }
        let sources = selections.iter().map(|selection| &selection.tree.drive);
        let workload = admission.target();
        let drives = match &target {
            Owner::Mailbox(_) => {
                check_mailbox(admission, &target).await?;
                Vec::new()
            }
            Owner::User(user) => {
                let primary = workload.primary_drive(user).await?;
                let needs_other_drives = options.in_place
                    && tenant.is_none()
                    && sources.clone().any(|source| !source.is_primary);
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
                let libraries = &libraries_of(&*workload, &target).await?;
                let may_make_libraries = workload.may_make_libraries().await;
                TargetSite { libraries, may_make_libraries }
                    .targets(options, manifest, selections)?
            }
        };
        Ok(Self { target, tenant, folder, named_after, drives })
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
        self.drives.iter().flatten().map(DriveTarget::key).collect::<HashSet<_>>().len() > 1
    }

    /// Returns the report of a restore to here.
    pub fn report(
        &self,
        snapshot_id: &str,
        stats: RestoreStats,
        sharing: RestoredSharing,
        ending: JobEnding,
    ) -> JobReport {
        let Self { target, tenant, folder, .. } = self;
        JobReport::Restore(RestoreResult {
            owner: ending.owner,
            dry_run: ending.estimated_cost.is_some(),
            snapshot_id: snapshot_id.to_owned(),
            target_id: target.id().to_owned(),
            target_tenant_id: tenant.clone(),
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
            libraries_created: stats.new_libraries,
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

/// Returns a site's libraries. Fails if the site is gone, or has none.
async fn libraries_of(workload: &dyn Target, site: &Owner) -> StepResult<Vec<DriveInfo>> {
    let why = match workload.drives(site).await {
        Ok(found) if found.covered.iter().all(DriveInfo::is_site_assets) => {
            "it has no document library."
        }
        Err(SourceError::Fatal(error)) if error.kind() == ErrorKind::NotFound => {
            "Microsoft 365 does not have it. If it has been deleted, make a new site, and name \
             that with --target-site."
        }
        found => return Ok(found?.covered),
    };
    Err(Error::not_found(format!("Nothing can be restored to {site}: {why}")).into())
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
            let subfolder =
                if source.is_primary { None } else { free_subfolder(&source.name, subfolders) };
            DriveTarget { root_path: String::new(), subfolder, ..DriveTarget::named(primary) }
        }
    }
}

/// Returns a folder's name for a drive that shares its target with others, and marks it as taken.
fn free_subfolder(drive_name: &str, taken: &mut HashSet<String>) -> Option<String> {
    let name = allowed_name(drive_name);
    let mut names =
        (0u32..).map(|number| if number == 0 { name.clone() } else { format!("{name} {number}") });
    names.find(|name| taken.insert(fold_name(name)))
}
