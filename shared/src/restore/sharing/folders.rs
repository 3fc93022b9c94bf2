//! Making a folder that needs a list of its own.
//!
//! It is made under a temporary name, and gets its real one only once its list has been read back.
//! So whatever crashes, a folder that svc has named is never open to too many, and grants are only
//! made on an empty one.

use crate::format::AccessList;
use crate::model::{ItemKind, WaitReason};
use crate::restore::drive_writer::DriveWriter;
use crate::restore::early_writes::{PlainWrite, Written};
use crate::restore::live_folder::{FolderAccess, LiveFolder};
use crate::restore::names::temporary_folder_name;
use crate::restore::permissions::audience::may_be_administrator;
use crate::restore::permissions::close::PermissionScope;
use crate::restore::permissions::lists::read_list;
use crate::restore::permissions::protection::{ItemProtection, held_back};
use crate::restore::stats::{Count, RestoreStats};
use crate::source::{FolderOrigin, Inherited, SourceError, SourceResult};

/// A folder that is wanted, and is made if it is not there.
pub struct WantedFolder<'a> {
    pub name: &'a str,
    /// Its id in the snapshot. Empty if it is not from there.
    pub original_id: &'a str,
    pub protection: ItemProtection,
}

impl<'a> WantedFolder<'a> {
    /// Returns one that inherits its parent's permissions.
    pub fn inheriting(name: &'a str) -> Self {
        Self { name, original_id: "", protection: ItemProtection::default() }
    }
}

impl DriveWriter<'_> {
    /// Returns the folder of that name, which is made with its protection if it is not there, or
    /// `None` if a file has the name. With `is_free`, the name is known to be free.
    pub(in crate::restore) async fn ensure_protected_folder(
        &mut self,
        parent: &LiveFolder,
        name: &str,
        is_free: bool,
        wanted: &WantedFolder<'_>,
    ) -> SourceResult<Option<(LiveFolder, FolderOrigin)>> {
        let WantedFolder { original_id, protection, .. } = wanted;
        let (step, path) = (self.step, parent.path_of(name));
        let needs_own_list = protection.needs_own_list(step.now());
        let mut own_list = None;
        let found = if step.job.is_read_only {
            self.predict_folder(parent, name, is_free).await?
        } else if needs_own_list {
            // An invocation that is taken for dead must not grant on a folder that its successor
            // has filled since.
            let making = Box::pin(self.make_with_own_list(parent, name, protection, &mut own_list));
            let late = SourceError::Wait { until: step.now(), reason: WaitReason::Retrying };
            step.while_claimed(async { Ok(making.await) }).await.unwrap_or(Err(late))?
        } else {
            self.write(&PlainWrite::folder(parent, name)).await?
        };
        let Some((id, origin)) = found else { return Ok(None) };
        let mut folder = parent.ensured_child(&id, name, origin, is_free);
        if origin != FolderOrigin::Made {
            self.report_found(&folder, original_id, protection).await?;
        } else if let Some(access) = own_list {
            folder.access = access;
        } else if needs_own_list {
            // A look-up of the name, and the renaming.
            self.stats.count(Count::ForeseenLookups, 1);
            self.stats.count(Count::ForeseenWrites, 1);
            let list = protection.foresee(&mut self.stats, (ItemKind::Folder, &path), step.now());
            folder.access = access_of(protection, list);
        } else if let Some(regrant) = &protection.regrant {
            let differences = regrant.compare(Some(&regrant.starts_as), &path, step.now());
            self.stats.note_differences(differences);
        }
        Ok(Some((folder, origin)))
    }

    /// Sets `own_list` if it is this call that has made the folder.
    async fn make_with_own_list(
        &mut self,
        parent: &LiveFolder,
        name: &str,
        protection: &ItemProtection,
        own_list: &mut Option<FolderAccess>,
    ) -> SourceResult<Written> {
        let (target, drive) = (self.step.target(), &parent.drive_id);
        let temporary = temporary_folder_name(&format!("{}/{name}", parent.id));
        if let Some(holder) = target.child(drive, &parent.id, name).await? {
            return Ok(holder.into_folder_id().map(|id| (id, FolderOrigin::Found)));
        }
        self.staging.note_unnamed_folder(parent, &temporary).await?;
        let made = target.ensure_folder(drive, &parent.id, &temporary).await?;
        let Some((id, _)) = made else { return Ok(None) };
        let (mut stats, path) = (RestoreStats::default(), parent.path_of(name));
        let named = match self.give_list(drive, &id, (&path, protection), &mut stats).await {
            Ok(access) => {
                target.rename(&id, &parent.placement(name, false), None).await.map(|_| access)
            }
            Err(error) => Err(held_back(error)),
        };
        let error = match named {
            Ok(access) => {
                self.stats.add(stats);
                *own_list = Some(access);
                return Ok(Some((id, FolderOrigin::Made)));
            }
            Err(error) if !error.is_local() => return Err(error),
            Err(error) => error,
        };
        // It goes by the name, since a renaming that seemed to fail may have been done.
        if let Some(unnamed) = target.child(drive, &parent.id, &temporary).await? {
            target.delete_unless_changed(drive, &unnamed).await?;
        }
        match target.child(drive, &parent.id, name).await? {
            Some(holder) => Ok(holder.into_folder_id().map(|id| (id, FolderOrigin::Found))),
            None => Err(error),
        }
    }

    /// Closes an empty folder and makes its grants, as far as its protection asks for either.
    async fn give_list(
        &self,
        drive: &str,
        id: &str,
        (path, protection): (&str, &ItemProtection),
        stats: &mut RestoreStats,
    ) -> SourceResult<FolderAccess> {
        let (step, mut list) = (self.step, None);
        if protection.must_close() {
            let mut allowed = protection.allowed.clone().unwrap_or_default();
            let mut scope = PermissionScope::make(step, drive, id, protection.inherited).await?;
            let is_emptied = protection.inherited == Inherited::Drop
                && protection.loses_a_reader
                && scope.has_only_owners();
            if !is_emptied {
                let left = scope.list();
                if allowed.outsiders(&left, step.now()).into_iter().any(may_be_administrator) {
                    allowed = allowed.union(&self.staging.folder(drive).await?.administrators);
                }
                scope.restrict_to(&allowed).await?;
                list = Some(scope.list());
            }
        }
        if let Some(regrant) = &protection.regrant {
            let (live, differences) = regrant.apply(step, drive, id, path).await?;
            stats.note_differences(differences);
            list = Some(live.ok_or_else(|| SourceError::Broken(UNREADABLE.to_owned()))?);
        }
        let granted = if protection.regrant.is_some() { list.as_ref() } else { None };
        protection.report_closed(stats, (ItemKind::Folder, path), granted);
        Ok(access_of(protection, list))
    }

    /// Reports on a folder that was there already. An interrupted attempt may have closed it.
    pub(in crate::restore) async fn report_found(
        &mut self,
        folder: &LiveFolder,
        original_id: &str,
        protection: &ItemProtection,
    ) -> SourceResult<()> {
        let own_grants = protection.regrant.as_ref().filter(|regrant| regrant.is_own);
        let may_be_closed = protection.must_close() && folder.id != original_id;
        if own_grants.is_none() && !may_be_closed {
            return Ok(());
        }
        let list = read_list(self.step, &folder.drive_id, &folder.id).await?;
        if let Some(regrant) = own_grants {
            let differences = regrant.compare(list.as_ref(), &folder.path, self.step.now());
            self.stats.note_differences(differences);
        }
        if may_be_closed && list.is_some() {
            protection.report_closed(
                &mut self.stats,
                (ItemKind::Folder, &folder.path),
                list.as_ref(),
            );
        }
        Ok(())
    }
}

const UNREADABLE: &str = "its permissions cannot be read";

/// `list` is `None` for a folder that only administrators can read.
fn access_of(protection: &ItemProtection, list: Option<AccessList>) -> FolderAccess {
    let scope_id = protection.regrant.as_ref().map(|regrant| regrant.scope_id.clone());
    match list {
        Some(list) => FolderAccess::Own { list, scope_id },
        None => FolderAccess::Closed,
    }
}
