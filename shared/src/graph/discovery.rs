//! Finding the drives of a user or a site.

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::client::{Graph, Price};
use super::endpoints::encode_id;
use crate::error::Error;
use crate::format::DriveInfo;
use crate::model::Owner;
use crate::source::{Discovery, ErrorResponse, SourceError, SourceResult};

/// Naming `system` is what makes Graph list hidden libraries at all.
pub(super) const DRIVE_FIELDS: &str = "id,name,driveType,webUrl,system";

/// Libraries that SharePoint fills by itself, by the last part of their URL.
const MACHINE_LIBRARIES: [&str; 2] = ["PersonalCacheLibrary", "PreservationHoldLibrary"];

/// What Graph says when it is asked for a user's OneDrive.
pub enum PrimaryDrive {
    Found(DriveInfo),
    Missing,
    /// A 403 without a reason, which is how a shared mailbox has none.
    Refused,
}

/// A drive as Graph describes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedDrive {
    id: String,
    name: Option<String>,
    drive_type: Option<String>,
    web_url: Option<String>,
    system: Option<serde::de::IgnoredAny>,
}

impl ListedDrive {
    /// Returns the last part of its URL.
    fn url_name(&self) -> String {
        let url = self.web_url.as_deref().unwrap_or_default();
        let last_part = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        percent_decode_str(last_part).decode_utf8_lossy().into_owned()
    }

    /// Returns what a snapshot records of it.
    pub(super) fn into_drive(self, is_primary: bool) -> DriveInfo {
        let url_name = self.url_name();
        let name = self.name.unwrap_or_else(|| url_name.clone());
        DriveInfo { id: self.id, name, url_name, is_primary }
    }
}

impl Graph {
    /// Lists every drive of a user, the OneDrive first, or every document library of a site. Any
    /// failure is fatal, and names the permission that may be missing.
    pub async fn drives(&self, owner: &Owner) -> SourceResult<Discovery> {
        let mut discovery = Discovery::default();
        let (path, grants) = match owner {
            Owner::User(id) | Owner::Mailbox(id) => {
                discovery.covered.push(self.primary_drive(id).await?);
                (format!("/users/{}", encode_id(id)), "Files.Read.All")
            }
            Owner::Site(id) => {
                (format!("/sites/{}", encode_id(id)), "Sites.Read.All and Files.Read.All")
            }
        };
        let doing = format!("list the drives of {owner}");
        for listed in self.list_drives(&path).await.map_err(|it| it.essential(&doing, grants))? {
            let is_system = listed.system.is_some();
            let is_library =
                matches!(listed.drive_type.as_deref(), None | Some("documentLibrary" | "business"));
            let drive = listed.into_drive(false);
            if discovery.covered.iter().any(|known| known.id == drive.id) {
                continue;
            }
            let is_filled_by_sharepoint = MACHINE_LIBRARIES.into_iter().any(|it| drive.is_at(it));
            if is_library && !is_filled_by_sharepoint && (!is_system || drive.is_site_assets()) {
                discovery.covered.push(drive);
            } else {
                discovery.left_out.push(drive);
            }
        }
        Ok(discovery)
    }

    /// Whether a site has a library whose URL ends in this name, whatever its case.
    pub(super) async fn has_library(&self, site: &str, url_name: &str) -> SourceResult<bool> {
        let libraries = self.list_drives(&format!("/sites/{}", encode_id(site))).await?;
        let wanted = url_name.to_lowercase();
        Ok(libraries.iter().any(|library| library.url_name().to_lowercase() == wanted))
    }

    async fn list_drives(&self, owner_path: &str) -> SourceResult<Vec<ListedDrive>> {
        let path = format!("{owner_path}/drives?$select={DRIVE_FIELDS}");
        self.list::<ListedDrive>(&path, Price::Listing, |drive| &drive.id).await
    }

    /// Returns a user's OneDrive, which the list of their drives does not mark and may not even
    /// hold. Having none is a fatal error of the kind `NotFound`.
    pub async fn primary_drive(&self, user: &str) -> SourceResult<DriveInfo> {
        let doing = format!("find the OneDrive of owner {user}");
        let found = self.find_primary_drive(user).await;
        let why = match found.map_err(|error| error.essential(&doing, "Files.Read.All"))? {
            PrimaryDrive::Found(drive) => return Ok(drive),
            PrimaryDrive::Missing => {
                "the user does not exist, has no licence, or has never opened it"
            }
            PrimaryDrive::Refused => {
                "Graph answers HTTP 403 without a reason, as it does for a shared mailbox. If it \
                 does so for every user, grant the application Files.Read.All"
            }
        };
        Err(Error::not_found(format!("Owner {user} has no OneDrive: {why}.")).into())
    }

    /// As [`Self::primary_drive`], but a user without one is no error.
    pub async fn find_primary_drive(&self, user: &str) -> SourceResult<PrimaryDrive> {
        let url = self.url(&format!("/users/{}/drive?$select={DRIVE_FIELDS}", encode_id(user)));
        match self.get::<ListedDrive>(&url, Price::Read).await {
            Err(SourceError::Refused(it)) if means_no_drive(&it) => Ok(PrimaryDrive::Missing),
            Err(SourceError::Refused(it)) if means_shared_mailbox(&it) => Ok(PrimaryDrive::Refused),
            drive => Ok(PrimaryDrive::Found(drive?.into_drive(true))),
        }
    }
}

/// The 400s, about the personal site or the tenant's licence, have no code of their own.
fn means_no_drive(refusal: &ErrorResponse) -> bool {
    let mentions = |word| refusal.message.to_lowercase().contains(word);
    refusal.status == 404
        || (refusal.status == 400 && ["mysite", "license"].into_iter().any(mentions))
}

/// A missing permission has the code `accessDenied`, and a message.
fn means_shared_mailbox(refusal: &ErrorResponse) -> bool {
    refusal.status == 403 && refusal.has_code("UnknownError") && refusal.message.trim().is_empty()
}
