//! Holds. Each is one object that is never changed, and a second one beside it once it has been
//! removed. So the keys alone say who is held: no damage lifts a hold, and copying holds to another
//! store never has to choose between two versions.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::Bucket;
use crate::error::{Error, ErrorKind, Result};
use crate::format::layout::{HOLDS, HoldKey, holds_of};
use crate::model::{Hold, Owner};
use crate::store::Store;
use crate::util::in_parallel;

/// The most holds that an error names.
const NAMED_HOLDS: usize = 3;

#[derive(Serialize)]
struct Removal<'a> {
    removed_at: Timestamp,
    removed_by: &'a str,
}

/// The holds of a store, or of one user or site in it.
#[derive(Default)]
pub struct HoldKeys {
    added: BTreeSet<HoldKey>,
    removed: BTreeSet<HoldKey>,
}

impl HoldKeys {
    /// Lists the holds that are about `owner`, or all. It needs no data key.
    pub async fn read(store: &dyn Store, owner: Option<&Owner>) -> Result<Self> {
        let mut keys = Self::default();
        let directory = owner.map_or_else(|| HOLDS.to_owned(), |owner| holds_of(owner.id()));
        let listed = store.each_own(&directory, |object| {
            let Some(key) = HoldKey::parse(&object.key) else { return };
            if object.key == key.added() { &mut keys.added } else { &mut keys.removed }.insert(key);
        });
        match listed.await {
            Err(error) if error.kind() != ErrorKind::NoBackups => Err(error),
            _ => Ok(keys),
        }
    }

    /// Whether there has never been a hold.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Returns the holds that are in force.
    pub fn in_force(&self) -> impl Iterator<Item = &HoldKey> {
        self.added.difference(&self.removed)
    }

    /// Whether a hold covers this owner.
    pub fn cover(&self, owner: &Owner) -> bool {
        self.in_force().any(|key| key.owner_id == owner.id())
    }
}

impl Bucket {
    /// Fails with `Held` if a hold covers `owner` or, without one, anybody.
    pub async fn refuse_if_held(&self, owner: Option<&Owner>) -> Result<()> {
        let keys = HoldKeys::read(self.store(), owner).await?;
        let ids: Vec<&str> = keys.in_force().take(NAMED_HOLDS).map(|it| &*it.hold_id).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let whose = if owner.is_some() { "These backups are" } else { "Some backups are" };
        Err(Error::new(
            ErrorKind::Held,
            format!(
                "{whose} on hold ({}), and cannot be removed. `svc hold list` says why, and `svc \
                 hold remove` ends a hold.",
                ids.join(", ")
            ),
        ))
    }

    /// Returns the holds that are in force, of one user or site or of all, newest first. One whose
    /// record cannot be read has that as its reason.
    pub async fn holds(&self, owner: Option<&Owner>) -> Result<Vec<Hold>> {
        let keys = HoldKeys::read(self.store(), owner).await?;
        let reads = keys.in_force().map(|key| async move {
            match self.read::<Hold>(&key.added()).await {
                Err(damage) if damage.is_unreadable() => Ok(Some(Hold {
                    hold_id: key.hold_id.clone(),
                    owner: key.owner(),
                    name: None,
                    reason: format!("Its record cannot be read, but it is in force. {damage}"),
                    added_at: Timestamp::UNIX_EPOCH,
                    added_by: "unknown".to_owned(),
                })),
                found => found.map(|found| found.map(|(hold, _)| hold)),
            }
        });
        let mut holds = Vec::from_iter(in_parallel(self.width, reads).await?.into_iter().flatten());
        holds.sort_by_key(|hold| std::cmp::Reverse(hold.added_at));
        Ok(holds)
    }

    /// Puts a hold in force.
    pub async fn add_hold(&self, hold: &Hold) -> Result<()> {
        self.write(&HoldKey::of(hold).added(), hold, None).await.map(drop)
    }

    /// Ends a hold for good.
    pub async fn remove_hold(&self, hold: &Hold, removed_by: &str) -> Result<()> {
        let removal = Removal { removed_at: self.now(), removed_by };
        self.write(&HoldKey::of(hold).removed(), &removal, None).await.map(drop)
    }

    /// Gives another store with the same data key the holds that are in force here.
    pub async fn copy_holds(&self, target: &Bucket, owner: Option<&Owner>) -> Result<()> {
        self.copy_hold_objects(target, owner, |ours, theirs| {
            let lacking = ours.in_force().filter(|key| !theirs.added.contains(key));
            lacking.map(HoldKey::added).collect()
        })
        .await
    }

    /// As [`Self::copy_holds`], and also ends in a replica the holds that have been removed here.
    /// That never goes the other way, so whoever can write to a replica cannot lift a hold here.
    pub async fn replicate_holds(&self, replica: &Bucket, owner: Option<&Owner>) -> Result<()> {
        self.copy_hold_objects(replica, owner, |ours, theirs| {
            let added = ours.in_force().filter(|key| !theirs.added.contains(key));
            let removed = theirs.in_force().filter(|key| ours.removed.contains(key));
            added.map(HoldKey::added).chain(removed.map(HoldKey::removed)).collect()
        })
        .await
    }

    async fn copy_hold_objects(
        &self,
        target: &Bucket,
        owner: Option<&Owner>,
        choose: impl Fn(&HoldKeys, &HoldKeys) -> Vec<String>,
    ) -> Result<()> {
        let ours = HoldKeys::read(self.store(), owner).await?;
        if ours.is_empty() {
            return Ok(());
        }
        let keys = choose(&ours, &HoldKeys::read(target.store(), owner).await?);
        let copies = keys.iter().map(|key| async move {
            let Some(object) = self.store.get(key).await? else { return Ok(()) };
            target.put_over(key, object.bytes, None).await.map(drop)
        });
        in_parallel(self.width, copies).await.map(drop)
    }
}
