//! Deciding whether an item may inherit from the folder that it is restored to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::folders::WantedFolder;
use super::live::live_access;
use crate::error::Result;
use crate::format::{AccessList, Record};
use crate::model::{AccessRole, ClosedReason, Grant, Owner, SharingMode};
use crate::repository::{DriveSelection, ListInForce};
use crate::restore::drive_writer::DriveWriter;
use crate::restore::early_writes::PlainWrite;
use crate::restore::live_folder::{FolderAccess, LiveFolder};
use crate::restore::live_listing::{LiveListing, MAX_DEPTH};
use crate::restore::look_ahead::{Forecast, UpcomingItem};
use crate::restore::permissions::audience::{Audience, may_be_administrator};
use crate::restore::permissions::lists::LiveAccess;
use crate::restore::permissions::protection::ItemProtection;
use crate::restore::permissions::regrant::Regrant;
use crate::restore::stats::Count;
use crate::restore::upload_task::BlobRef;
use crate::source::{Inherited, SourceResult};

/// What a job has been asked to do about sharing.
#[derive(Serialize, Deserialize)]
pub struct SharingPolicy {
    pub mode: SharingMode,
    /// Who is restored to. The owner of a drive counts as chosen to read all that goes into it.
    target: Owner,
    /// When the snapshot was taken, or the last of them.
    taken_at: Timestamp,
    /// Whether the target is in another tenant. Nobody on the snapshot's lists exists there, and
    /// the originals' live lists are out of reach.
    #[serde(default)]
    pub is_other_tenant: bool,
}

/// An item of a snapshot, or the root of one of its drives.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub selection: &'a DriveSelection,
    /// Empty for a folder that svc has made up, such as `lost+found`.
    pub id: &'a str,
    /// Spares looking it up.
    pub record: Option<&'a Record>,
    /// Set if it is not the record's own content that is restored.
    pub version: Option<OtherVersion<'a>>,
}

/// A version of a file, which other people may have been able to read than its content in the
/// snapshot.
#[derive(Clone, Copy)]
pub struct OtherVersion<'a> {
    pub blob: &'a BlobRef,
    /// The snapshot whose backup stored it.
    pub snapshot_id: Option<&'a str>,
}

impl<'a> Original<'a> {
    pub fn folder(selection: &'a DriveSelection, id: &'a str) -> Self {
        Self { selection, id, record: None, version: None }
    }

    pub fn file(selection: &'a DriveSelection, record: &'a Record) -> Self {
        Self { selection, id: &record.id, record: Some(record), version: None }
    }
}

impl SharingPolicy {
    pub fn new(mode: SharingMode, target: Owner, taken_at: Timestamp) -> Self {
        Self { mode, target, taken_at, is_other_tenant: false }
    }

    /// Whether the items that go into a folder have to be held against their live lists.
    pub async fn needs_live_lists(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        folder: &LiveFolder,
    ) -> SourceResult<bool> {
        if self.mode != SharingMode::Safe {
            return Ok(false);
        }
        let destination = self.list_of(writer, listing, folder).await?;
        Ok(!self.is_private(writer, destination.as_ref()))
    }

    /// Returns how a folder of a snapshot is to be made in `parent`, under `name`.
    pub async fn wanted_folder<'a>(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        original: Original<'a>,
        parent: &LiveFolder,
        name: &'a str,
    ) -> SourceResult<WantedFolder<'a>> {
        let protection = self.decide(writer, listing, original, parent, false).await?;
        Ok(WantedFolder { name, original_id: original.id, protection })
    }

    /// Returns how a folder of a snapshot will be made: by a plain write, unless it needs a list of
    /// its own.
    pub async fn forecast_folder(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        UpcomingItem { selection, visit, folder, .. }: UpcomingItem<'_>,
    ) -> SourceResult<Forecast> {
        let original = Original::folder(selection, &visit.id);
        let (protection, _) = self.assess(writer, listing, original, folder, false).await?;
        if protection.needs_own_list(writer.step.now()) {
            return Ok(Forecast::Stop);
        }
        Ok(Forecast::Write(PlainWrite::folder(folder, &visit.name)))
    }

    /// Returns what has to be done so that `original`, restored to `folder`, gains no reader.
    pub async fn decide(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        original: Original<'_>,
        folder: &LiveFolder,
        may_overwrite: bool,
    ) -> SourceResult<ItemProtection> {
        let (protection, caveat) =
            self.assess(writer, listing, original, folder, may_overwrite).await?;
        if let Some(caveat) = caveat {
            writer.stats.count(caveat, 1);
        }
        Ok(protection)
    }

    /// As [`Self::decide`], but counts nothing. Also returns what the item is to be counted as.
    async fn assess(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        original: Original<'_>,
        folder: &LiveFolder,
        may_overwrite: bool,
    ) -> SourceResult<(ItemProtection, Option<Count>)> {
        if self.mode == SharingMode::Inherit {
            return Ok((ItemProtection::default(), None));
        }
        let destination = self.list_of(writer, listing, folder).await?;
        let is_private = self.is_private(writer, destination.as_ref());
        if is_private && self.mode == SharingMode::Safe && !may_overwrite {
            return Ok((ItemProtection::default(), None));
        }
        let (chosen, drive) = (Audience::owner_of(&self.target), &folder.drive_id);
        if self.is_other_tenant {
            let (list, reason) = (destination.as_ref(), ClosedReason::OtherTenant);
            let protection = self.protect(writer, drive, list, chosen, reason).await?;
            return Ok((protection, None));
        }
        let can_overwrite_itself = may_overwrite && *drive == original.selection.tree.drive.id;
        let Some(recorded) = Box::pin(recorded_list(writer, original)).await? else {
            let (list, reason) = (destination.as_ref(), ClosedReason::NotRecorded);
            let mut protection = self.protect(writer, drive, list, chosen.clone(), reason).await?;
            if can_overwrite_itself {
                let (now, _) = live_list(writer, listing, original).await?;
                protection.is_wider_now = is_wider(writer, drive, &now, &chosen).await?;
            }
            let caveat = (self.mode == SharingMode::Restore).then_some(Count::NoGrantsRecorded);
            return Ok((protection, caveat));
        };
        let then = self.audience(writer, &recorded.list).union(&chosen);
        // Whoever asks for the recorded grants asks for those that were revoked since too.
        let (now, is_gone) = match self.mode {
            SharingMode::Restore if !may_overwrite => (LiveAccess::Gone, false),
            _ => live_list(writer, listing, original).await?,
        };
        let (allowed, reason) = match &now {
            _ if self.mode == SharingMode::Restore => (then.clone(), ClosedReason::WiderThanThen),
            LiveAccess::Gone => (then.clone(), ClosedReason::WiderThanThen),
            LiveAccess::Unknown => (chosen, ClosedReason::NotReadable),
            LiveAccess::Known(list) => {
                let allowed = then.intersection(&self.audience(writer, list).union(&chosen));
                let was_open = destination
                    .as_ref()
                    .is_some_and(|list| then.outsiders(list, writer.step.now()).is_empty());
                let reason =
                    if was_open { ClosedReason::WiderThanNow } else { ClosedReason::WiderThanThen };
                (allowed, reason)
            }
        };
        let mut protection =
            self.protect(writer, drive, destination.as_ref(), allowed, reason).await?;
        if can_overwrite_itself {
            protection.is_wider_now = is_wider(writer, drive, &now, &then).await?;
        }
        protection.rests_on_live_lists =
            self.mode == SharingMode::Safe && !is_private && !protection.must_close();
        if self.mode == SharingMode::Restore && !folder.access.has_grants_of(&recorded.scope_id) {
            self.plan_regrant(writer, &mut protection, original, recorded, destination);
        }
        if !may_overwrite && !protection.must_close() {
            protection.allowed = None;
        }
        let record = original.selection.tree.sharing.as_ref();
        let is_old = record.is_some_and(|it| !it.follows_changes && it.listed_at < self.taken_at);
        let is_in_doubt = is_gone && is_old && !is_private && !protection.must_close();
        Ok((protection, is_in_doubt.then_some(Count::OpenByOldRecord)))
    }

    /// Returns the protection of an item that only `allowed` may read, in a folder with the list
    /// `destination`. It is closed for that `reason` if the folder admits anyone else.
    pub(super) async fn protect(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        destination: Option<&AccessList>,
        allowed: Audience,
        reason: ClosedReason,
    ) -> SourceResult<ItemProtection> {
        let close = match destination {
            Some(list) if writer.staging.is_within(drive, list, &allowed).await? => None,
            Some(_) => Some(reason),
            None => Some(ClosedReason::NotReadable),
        };
        let loses_a_reader =
            destination.is_some_and(|list| !list.grants().iter().all(may_be_administrator));
        Ok(ItemProtection {
            close,
            allowed: Some(allowed),
            loses_a_reader,
            ..ItemProtection::default()
        })
    }

    fn plan_regrant(
        &self,
        writer: &DriveWriter<'_>,
        protection: &mut ItemProtection,
        original: Original<'_>,
        recorded: ListInForce,
        destination: Option<AccessList>,
    ) {
        let now = writer.step.now();
        let mut grants = destination.as_ref().map_or(Vec::new(), |list| list.grants().to_vec());
        if protection.must_close() {
            let allowed = protection.allowed.clone().unwrap_or_default();
            // A site's own groups cannot be invited, so they are better not taken off. A file
            // starts in the staging folder, and has nothing to keep.
            let is_removable = |it: &&Grant| it.role != AccessRole::Owner && it.link.is_none();
            let can_keep = original.record.is_none()
                && destination
                    .is_some_and(|list| allowed.outsiders(&list, now).iter().all(is_removable));
            if can_keep {
                protection.inherited = Inherited::Keep;
                grants.retain(|grant| allowed.admits(grant));
            } else {
                grants.retain(may_be_administrator);
            }
        }
        let regrant = Regrant {
            is_own: recorded.scope_id == original.id,
            scope_id: recorded.scope_id,
            list: recorded.list,
            starts_as: AccessList::new(grants),
            is_same_site: self.is_same_site(writer),
        };
        let has_invitations = !regrant.invitations(&regrant.starts_as, now).is_empty();
        if regrant.is_own || has_invitations || protection.must_close() {
            protection.regrant = Some(regrant);
        }
    }

    /// Returns the list in force for a live folder, without the administrators if it is closed.
    /// `None` if it is not known.
    pub(super) async fn list_of(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        folder: &LiveFolder,
    ) -> SourceResult<Option<AccessList>> {
        let id = match &folder.access {
            FolderAccess::Closed => return Ok(Some(AccessList::new(Vec::new()))),
            FolderAccess::Own { list, .. } => return Ok(Some(list.clone())),
            FolderAccess::InheritedFrom(id) => id,
            FolderAccess::Unread => &folder.id,
        };
        Ok(live_access(writer, listing, &folder.drive_id, id, "").await?.into_list())
    }

    /// Whether a list admits nobody but the owner of the drive that is restored to.
    pub(super) fn is_private(&self, writer: &DriveWriter<'_>, list: Option<&AccessList>) -> bool {
        let chosen = Audience::owner_of(&self.target);
        list.is_some_and(|list| chosen.outsiders(list, writer.step.now()).is_empty())
    }

    /// Returns whom a list of the snapshot's own site admits in the site that is restored to.
    pub(super) fn audience(&self, writer: &DriveWriter<'_>, list: &AccessList) -> Audience {
        let audience = Audience::of(list, writer.step.now());
        if self.is_same_site(writer) { audience } else { audience.in_another_site() }
    }

    fn is_same_site(&self, writer: &DriveWriter<'_>) -> bool {
        self.target == *writer.step.repository.owner()
    }
}

/// Whether a live list may admit someone besides `allowed` and the administrators.
async fn is_wider(
    writer: &DriveWriter<'_>,
    drive: &str,
    live: &LiveAccess,
    allowed: &Audience,
) -> SourceResult<bool> {
    match live {
        LiveAccess::Known(list) => Ok(!writer.staging.is_within(drive, list, allowed).await?),
        LiveAccess::Unknown | LiveAccess::Gone => Ok(true),
    }
}

/// Returns the list that was in force in the snapshot, unless that is in doubt. For another version
/// of a file, it only has those who could read that version too.
async fn recorded_list(
    writer: &DriveWriter<'_>,
    original: Original<'_>,
) -> SourceResult<Option<ListInForce>> {
    let (step, tree) = (writer.step, &original.selection.tree);
    let in_force = match original.record {
        Some(record) => step.repository.list_in_force_for(tree, record).await,
        None => step.repository.list_in_force(tree, original.id).await,
    };
    let Some(mut in_force) = unless_in_doubt(in_force)? else { return Ok(None) };
    let (Some(version), Some(record)) = (original.version, original.record) else {
        return Ok(Some(in_force));
    };
    if !in_force.list.can_be_narrowed()
        || version.blob.is_in_history(step, &tree.drive.id, &record.id, &record.name).await?
    {
        return Ok(Some(in_force));
    }
    let Some(snapshot_id) = version.snapshot_id else { return Ok(None) };
    let earlier = async {
        let manifest = step.repository.find_manifest(snapshot_id).await?;
        let mut drives = manifest.iter().flat_map(|manifest| &manifest.drives);
        match drives.find(|earlier| earlier.drive.id == tree.drive.id) {
            Some(earlier) => step.repository.list_in_force(earlier, original.id).await,
            None => Ok(None),
        }
    };
    let Some(earlier) = unless_in_doubt(earlier.await)? else { return Ok(None) };
    let earlier = Audience::of(&earlier.list, step.now());
    let in_both = in_force.list.grants().iter().filter(|grant| earlier.admits(grant));
    in_force.list = AccessList::new(in_both.cloned().collect());
    Ok(Some(in_force))
}

/// Drops a list that is outdated, or that damage hides.
fn unless_in_doubt(in_force: Result<Option<ListInForce>>) -> Result<Option<ListInForce>> {
    match in_force {
        Err(error) if error.is_unreadable() => Ok(None),
        in_force => Ok(in_force?.filter(|in_force| !in_force.is_outdated)),
    }
}

/// Returns the live list of an item or, if it is gone, of the nearest folder that held it. Also
/// returns whether the item is gone.
async fn live_list(
    writer: &mut DriveWriter<'_>,
    listing: &LiveListing,
    original: Original<'_>,
) -> SourceResult<(LiveAccess, bool)> {
    let tree = &original.selection.tree;
    if listing.has_failed(&tree.drive.id) {
        return Ok((LiveAccess::Unknown, false));
    }
    let mut id = original.id.to_owned();
    let mut parent_id = original.record.map(|record| record.parent_id.clone());
    for _ in 0..MAX_DEPTH {
        let likely_parent = parent_id.as_deref().unwrap_or_default();
        if !listing.lacks(writer, &tree.drive.id, &id, likely_parent).await? {
            match live_access(writer, listing, &tree.drive.id, &id, likely_parent).await? {
                LiveAccess::Gone => {}
                access => return Ok((access, id != original.id)),
            }
        }
        if id == tree.root_id {
            return Ok((LiveAccess::Gone, true));
        }
        id = match parent_id.take() {
            Some(parent_id) => parent_id,
            None => match writer.step.repository.tree(tree.root_page).get(&id).await {
                Ok(Some(record)) => record.parent_id,
                Err(error) if !error.is_unreadable() => return Err(error.into()),
                _ => break,
            },
        };
    }
    Ok((LiveAccess::Unknown, true))
}
