//! Making a document library.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::client::{Graph, Price};
use super::discovery::{DRIVE_FIELDS, ListedDrive};
use super::endpoints::encode_id;
use super::retry::Policy;
use crate::format::{DriveInfo, fold_name};
use crate::model::Owner;
use crate::source::{FolderOrigin, SourceError, SourceResult};

const ROLES_TO_MAKE_LISTS: [&str; 2] = ["Sites.Manage.All", "Sites.FullControl.All"];

#[derive(Deserialize)]
struct NewList {
    id: String,
}

impl Graph {
    /// Returns whether the application may make libraries, or `None` if its token does not tell.
    pub async fn may_make_libraries(&self) -> Option<bool> {
        let roles = self.roles().await?;
        let has = |role: &str| roles.iter().any(|granted| granted == role);
        if ROLES_TO_MAKE_LISTS.into_iter().any(has) {
            return Some(true);
        }
        // What this role allows is set in each site.
        if has("Sites.Selected") { None } else { Some(false) }
    }

    /// Returns the site's library of this name, which is made if need be, or `None` if another list
    /// has the name. A site's lists have unique names, so no repeat makes a second one.
    pub async fn ensure_library(
        &self,
        site: &Owner,
        name: &str,
    ) -> SourceResult<Option<(DriveInfo, FolderOrigin)>> {
        if let Some(library) = self.library_called(site, name).await? {
            return Ok(Some((library, FolderOrigin::Found)));
        }
        let lists = format!("/sites/{}/lists", encode_id(site.id()));
        let body = json!({"displayName": name, "list": {"template": "documentLibrary"}});
        let url = self.url(&lists);
        let made =
            self.call::<NewList>(Method::POST, &url, Price::Write, |it| it.json(&body)).await;
        let list = match made {
            Err(SourceError::Refused(refusal)) if refusal.is_name_taken() => {
                let library = self.library_called(site, name).await?;
                return Ok(library.map(|library| (library, FolderOrigin::Unknown)));
            }
            list => list?,
        };
        let url =
            self.url(&format!("{lists}/{}/drive?$select={DRIVE_FIELDS}", encode_id(&list.id)));
        let read = || self.call_once::<ListedDrive>(Method::GET, &url, Price::Read, |it| it);
        let drive = self.retrying(&url, Policy::KNOWN_ITEM, read).await?;
        Ok(Some((drive.into_drive(false), FolderOrigin::Made)))
    }

    async fn library_called(&self, site: &Owner, name: &str) -> SourceResult<Option<DriveInfo>> {
        let (name, libraries) = (fold_name(name), self.drives(site).await?.covered);
        Ok(libraries.into_iter().find(|library| fold_name(&library.name) == name))
    }
}
