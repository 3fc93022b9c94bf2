//! Finding and listing users and sites.

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::{Graph, Price};
use super::endpoints::{encode, encode_id};
use crate::error::{Error, NAME};
use crate::format::Profile;
use crate::model::{DirectorySite, DirectoryUser, Owner, Workload};
use crate::pasted::{self, SiteLink};
use crate::source::{
    Directory, DirectoryPage, ListedSite, PagePosition, ResolvedOwner, SourceError, SourceResult,
    is_name, is_site_id, owner_by_id,
};

const USER_FIELDS: &str = "id,displayName,mail,userPrincipalName,userType";
const SITE_FIELDS: &str = "id,displayName,webUrl";
/// The most that Graph allows.
const USERS_PER_PAGE: u32 = 999;

#[derive(Deserialize)]
struct SiteResource {
    #[serde(flatten)]
    site: DirectorySite,
    /// Only the list of all sites has it.
    #[serde(rename = "isPersonalSite")]
    is_personal: Option<bool>,
}

impl From<SiteResource> for ListedSite {
    fn from(SiteResource { site, is_personal }: SiteResource) -> Self {
        let first_folder = site.web_url.as_deref().and_then(|url| url.split('/').nth(3));
        Self { is_onedrive: is_personal.unwrap_or(first_folder == Some("personal")), site }
    }
}

#[async_trait]
impl Directory for Graph {
    async fn list_users(&self, at: &PagePosition) -> SourceResult<DirectoryPage<DirectoryUser>> {
        let path = format!("/users?$select={USER_FIELDS}&$top={USERS_PER_PAGE}");
        let page = self.page_at(at, &path, Price::Identity).await?;
        Ok(DirectoryPage { entries: page.value, next_link: page.next_link })
    }

    async fn list_sites(
        &self,
        parent: Option<&str>,
        at: &PagePosition,
    ) -> SourceResult<DirectoryPage<ListedSite>> {
        let path = match parent {
            Some(site) => format!("/sites/{}/sites?$select={SITE_FIELDS}", encode_id(site)),
            None => "/sites/getAllSites".to_owned(),
        };
        let page = self.page_at::<SiteResource>(at, &path, Price::Listing).await?;
        let entries = page.value.into_iter().map(ListedSite::from).collect();
        Ok(DirectoryPage { entries, next_link: page.next_link })
    }

    async fn describe_site(&self, id: &str) -> SourceResult<ListedSite> {
        Ok(self.site_by_id::<SiteResource>(id).await?.into())
    }
}

impl Graph {
    /// Finds who has an address or a site's URL. An id is taken as it is, without a request. A name
    /// that nobody has is a fatal error of the kind `NotFound`.
    pub async fn resolve(
        &self,
        workload: Workload,
        reference: &str,
    ) -> SourceResult<ResolvedOwner> {
        let reference = pasted::unwrap(reference);
        if !is_name(workload, reference) {
            return Ok(ResolvedOwner { owner: owner_by_id(workload, reference)?, profile: None });
        }
        let (profile, id) = match workload {
            Workload::Drive | Workload::Mail => {
                self.user(reference).await.map(|it| (Profile::from(&it), it.id))?
            }
            Workload::Site => self.site(reference).await.map(|it| (Profile::from(&it), it.id))?,
        };
        Ok(ResolvedOwner { owner: owner_by_id(workload, &id)?, profile: Some(profile) })
    }

    /// Returns the names that people know a user or a site by.
    pub async fn profile(&self, owner: &Owner) -> SourceResult<Profile> {
        Ok(match owner {
            Owner::User(id) | Owner::Mailbox(id) => {
                let url = self.url(&format!("/users/{}?$select={USER_FIELDS}", encode_id(id)));
                Profile::from(&self.get::<DirectoryUser>(&url, Price::Identity).await?)
            }
            Owner::Site(id) => Profile::from(&self.site_by_id::<DirectorySite>(id).await?),
        })
    }

    async fn user(&self, address: &str) -> SourceResult<DirectoryUser> {
        let quoted = encode(&format!("'{}'", address.replace('\'', "''")));
        let path = if address.starts_with('$') {
            format!("/users({quoted})")
        } else {
            format!("/users/{}", encode(address))
        };
        let url = self.url(&format!("{path}?$select={USER_FIELDS}"));
        let users = match self.get::<DirectoryUser>(&url, Price::Identity).await {
            // An address that is not the sign-in name can only be found by a search.
            Err(error) if error.is_not_found() => {
                let search = format!("/users?$select={USER_FIELDS}&$filter=mail%20eq%20{quoted}");
                self.list::<DirectoryUser>(&search, Price::Identity, |user| &user.id).await
            }
            user => user.map(|user| vec![user]),
        };
        let doing = format!("resolve owner {NAME}");
        let error = match &users.map_err(|error| error.essential(&doing, "User.Read.All"))?[..] {
            [user] => return Ok(user.clone()),
            [] => {
                Error::not_found(format!("Failed to {doing}: user not found. Check the address."))
            }
            _ => Error::invalid(format!(
                "Failed to {doing}: several users have it. Give the object id."
            )),
        };
        Err(error.into())
    }

    /// Returns the site that has this id, or that this link leads to or into. Any failure is fatal.
    pub async fn site(&self, reference: &str) -> SourceResult<DirectorySite> {
        let reference = pasted::unwrap(reference);
        let failed =
            |error: SourceError| error.essential(&format!("resolve site {NAME}"), "Sites.Read.All");
        if is_site_id(reference) {
            return self.site_by_id(reference).await.map_err(failed);
        }
        let Some(mut link) = SiteLink::parse(reference) else {
            return Err(Error::invalid(format!("\"{NAME}\" is not a site's URL or id.")).into());
        };
        if link.host.is_empty() {
            link.host = self.sharepoint_host().await.map_err(failed)?;
        }
        self.linked_site(&link).await.map_err(failed)
    }

    /// Returns the host of the tenant's root site, such as `contoso.sharepoint.com`.
    pub async fn sharepoint_host(&self) -> SourceResult<String> {
        let root: DirectorySite = self.get(&self.url("/sites/root"), Price::Read).await?;
        let Some(link) = root.web_url.as_deref().and_then(SiteLink::parse) else {
            let message = "Graph did not say the tenant's host. Give the site's whole URL.";
            return Err(Error::invalid(message).into());
        };
        Ok(link.host)
    }

    /// Lists the sites directly below a site.
    pub async fn subsites(&self, site: &str) -> SourceResult<Vec<DirectorySite>> {
        let path = format!("/sites/{}/sites?$select=id,webUrl", encode_id(site));
        self.list::<DirectorySite>(&path, Price::Listing, |site| &site.id).await
    }

    async fn site_by_id<T: DeserializeOwned>(&self, id: &str) -> SourceResult<T> {
        self.get(&self.url(&format!("/sites/{}", encode_id(id))), Price::Read).await
    }

    /// Returns the site at a link, or the one whose library the link leads into. A name that is
    /// neither a subsite nor a library is an error: a misspelt or deleted subsite must not stand
    /// for its parent.
    async fn linked_site(&self, link: &SiteLink) -> SourceResult<DirectorySite> {
        let site_at = |depth| async move {
            self.get::<DirectorySite>(&self.url(&site_path(link, depth)), Price::Read).await
        };
        let is_no_site = |error: &SourceError| matches!(error.status(), Some(400 | 404));
        let mut depth = link.collection_depth();
        let no_site = match site_at(link.names.len()).await {
            Err(error) if is_no_site(&error) && link.names.len() > depth => error,
            site => return site,
        };
        loop {
            let site = site_at(depth).await?;
            let Some(next_name) = link.names.get(depth) else { return Err(no_site) };
            if self.has_library(&site.id, next_name).await? {
                return Ok(site);
            }
            depth += 1;
        }
    }
}

/// Returns the Graph path of the site at a link's first `depth` names.
fn site_path(link: &SiteLink, depth: usize) -> String {
    let path: String =
        link.names.iter().take(depth).map(|name| format!("/{}", encode(name))).collect();
    format!("/sites/{}{}{path}", link.host, if path.is_empty() { "" } else { ":" })
}
