//! The keys of holds: `_meta/holds/OWNER/added/HOLD.json`, and the same under `removed/`.

use super::{HOLDS, decode_segment, segment};
use crate::model::{Hold, Owner, Workload};

/// What a hold's keys say. A user's OneDrive and mailbox have one id, and so share their holds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HoldKey {
    pub owner_id: String,
    pub hold_id: String,
}

impl HoldKey {
    pub fn of(hold: &Hold) -> Self {
        Self { owner_id: hold.owner.id().to_owned(), hold_id: hold.hold_id.clone() }
    }

    /// Reads either key of a hold. Returns `None` for any other key.
    pub fn parse(key: &str) -> Option<Self> {
        let mut parts = key.strip_prefix(HOLDS)?.strip_suffix(".json")?.split('/');
        let (owner, hold) = (parts.next()?, parts.nth(1)?);
        let parsed = Self { owner_id: decode_segment(owner), hold_id: decode_segment(hold) };
        (key == parsed.added() || key == parsed.removed()).then_some(parsed)
    }

    /// Returns the user or the site. Only a site's id has commas.
    pub fn owner(&self) -> Owner {
        let workload = if self.owner_id.contains(',') { Workload::Site } else { Workload::Drive };
        Owner::new(workload, &self.owner_id)
    }

    /// Returns the key of the hold itself.
    pub fn added(&self) -> String {
        format!("{}added/{}.json", holds_of(&self.owner_id), segment(&self.hold_id))
    }

    /// Returns the key of the record of its end.
    pub fn removed(&self) -> String {
        format!("{}removed/{}.json", holds_of(&self.owner_id), segment(&self.hold_id))
    }
}

/// Returns the directory of the holds of one user or site.
pub fn holds_of(owner_id: &str) -> String {
    format!("{HOLDS}{}/", segment(owner_id))
}
