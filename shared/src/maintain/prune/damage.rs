//! Checks the needed blobs against what is known to be damaged. A prune reads no content, so it
//! goes by the markers that verify has left.

use std::collections::BTreeMap;

use futures::future::try_join;

use super::marks::Mark;
use super::state::PrunePlan;
use crate::error::{Error, Result};
use crate::jobs::Step;
use crate::repository::{Damage, InventoryKind, StoredObject};

/// The damage markers and gap notes of a range of blobs, by name. Those of a needed blob are taken
/// out as it is checked.
#[derive(Default)]
pub struct DamageMarkers {
    damage: BTreeMap<String, StoredObject>,
    gaps: BTreeMap<String, StoredObject>,
}

impl DamageMarkers {
    /// Lists the markers after the name `after`, up to and including `last`.
    pub async fn between(step: &Step<'_>, after: Option<&str>, last: Option<&str>) -> Result<Self> {
        let of = |space| listed(step, space, after, last);
        let (damage, gaps) = try_join(of(InventoryKind::Damage), of(InventoryKind::Gaps)).await?;
        Ok(Self { damage, gaps })
    }

    /// Checks one marked object. Fails with `Corrupt` if a restore needs it and would not get it,
    /// unless a backup has found that nothing can repair it.
    pub async fn check(
        &mut self,
        step: &Step<'_>,
        plan: &mut PrunePlan,
        mark: Mark,
        is_there: bool,
    ) -> Result<()> {
        let (name, is_vital) = mark;
        self.gaps.remove(&name);
        let marker = self.damage.remove(&name).filter(|marker| !marker.is_hidden());
        if !is_vital {
            plan.missing += u64::from(!is_there);
            return Ok(());
        }
        let damage = match &marker {
            Some(marker) => match step.repository.read_listed::<Damage>(marker).await {
                Err(error) if error.is_unreadable() => None,
                damage => damage?,
            },
            None => None,
        };
        let what = match damage {
            Some(Damage { is_beyond_repair: true, .. }) => {
                plan.beyond_repair += 1;
                return Ok(());
            }
            _ if !is_there => "is missing",
            _ if marker.is_some() => "has failed verification",
            _ => return Ok(()),
        };
        let directory = step.repository.directory_of(InventoryKind::Blobs);
        Err(Error::corrupt(format!("The blob {directory}{name}, which a restore needs, {what}.")))
    }

    /// Returns the markers of blobs that nothing needs. A blob that is `spared` keeps its marker,
    /// so that no backup relies on it.
    pub fn into_unused(
        mut self,
        spared: &[StoredObject],
    ) -> [(InventoryKind, Vec<StoredObject>); 2] {
        for blob in spared {
            self.damage.remove(blob.name());
            self.gaps.remove(blob.name());
        }
        [
            (InventoryKind::Damage, self.damage.into_values().collect()),
            // A freed blob takes its missing-blob note with it, or copies would keep asking for it.
            (InventoryKind::Gaps, self.gaps.into_values().collect()),
        ]
    }
}

async fn listed(
    step: &Step<'_>,
    space: InventoryKind,
    after: Option<&str>,
    last: Option<&str>,
) -> Result<BTreeMap<String, StoredObject>> {
    let mut markers = BTreeMap::new();
    let mut after = after.map(str::to_owned);
    let is_within = |name: &str| last.is_none_or(|last| name <= last);
    loop {
        let listing =
            step.repository.inventory(space, after.as_deref(), step.limits.items_per_round).await?;
        let within = listing.objects.into_iter().filter(|marker| is_within(marker.name()));
        markers.extend(within.map(|marker| (marker.name().to_owned(), marker)));
        after = listing.next.filter(|next| is_within(next));
        if after.is_none() {
            return Ok(markers);
        }
    }
}
