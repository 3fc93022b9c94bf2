//! What a source says of an owner, and how the names and ids of owners are told apart.

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, NAME, Result};
use crate::format::{DriveInfo, Profile};
use crate::model::{Owner, Workload};
use crate::pasted;

/// An owner's drives.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Discovery {
    /// Those that are backed up. A user's OneDrive comes first.
    pub covered: Vec<DriveInfo>,
    /// Those that the service fills by itself.
    pub left_out: Vec<DriveInfo>,
    /// What else is not backed up, in whole sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Whether an owner has any data of a workload.
pub enum Presence {
    Present,
    Missing,
    /// A 403 without a reason, which is how a shared mailbox has no OneDrive. See
    /// [`everyone_refused`].
    Refused,
    /// The application may not read this owner's data, or anyone's of this workload.
    Forbidden,
}

/// The owner that an address, a URL or an id stands for.
pub struct ResolvedOwner {
    pub owner: Owner,
    /// `None` if the directory was not asked.
    pub profile: Option<Profile>,
}

/// Whether a reference is an address or a URL, rather than an id.
pub fn is_name(workload: Workload, reference: &str) -> bool {
    match workload {
        Workload::Drive | Workload::Mail => reference.contains('@'),
        Workload::Site => !is_site_id(reference),
    }
}

/// Whether a reference has the form of a site's id: a host and two GUIDs, joined by commas.
pub fn is_site_id(reference: &str) -> bool {
    reference.contains(',') && !reference.contains('/')
}

/// Returns the owner with this id, without asking anyone. Fails if it cannot be an id.
pub fn owner_by_id(workload: Workload, id: &str) -> Result<Owner> {
    let id = pasted::unwrap(id);
    if !id.starts_with(|c: char| c.is_alphanumeric())
        || id.contains(|c: char| c.is_whitespace() || c == '/')
    {
        let noun = workload.owner_noun();
        return Err(Error::invalid(format!(
            "\"{NAME}\" is not an address, URL or id that names a {noun}."
        )));
    }
    Ok(Owner::new(workload, id))
}

/// Returns the error for when every user is [`Presence::Refused`]. No tenant has only shared
/// mailboxes.
pub fn everyone_refused() -> Error {
    Error::new(
        ErrorKind::PermissionDenied,
        "Graph refuses the OneDrive of every selected user (HTTP 403 -- UnknownError). Unless they \
         are all shared mailboxes, add Files.Read.All to the app registration's application \
         permissions, and grant admin consent.",
    )
}
