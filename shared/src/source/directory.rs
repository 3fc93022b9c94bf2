//! Listing a tenant's users and sites, one request at a time, so that a job can stop between any
//! two.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::error::{SourceError, SourceResult};
use super::paging::PagePosition;
use crate::crypto::Checksum;
use crate::error::Error;
use crate::model::{DirectorySite, DirectoryUser, Workload};

/// A tenant's users and sites. All workloads share it.
#[async_trait]
pub trait Directory: Send + Sync {
    /// Reads one page of the users.
    async fn list_users(&self, at: &PagePosition) -> SourceResult<DirectoryPage<DirectoryUser>>;

    /// Reads one page of the sites directly below `parent` or, without one, of all sites.
    async fn list_sites(
        &self,
        parent: Option<&str>,
        at: &PagePosition,
    ) -> SourceResult<DirectoryPage<ListedSite>>;

    /// Returns the site with this id.
    async fn describe_site(&self, id: &str) -> SourceResult<ListedSite>;
}

/// One page of users or sites.
pub struct DirectoryPage<T> {
    pub entries: Vec<T>,
    /// `None` on the last page.
    pub next_link: Option<String>,
}

/// A site as the directory lists it.
pub struct ListedSite {
    pub site: DirectorySite,
    /// Such a site is backed up as its user's drives.
    pub is_onedrive: bool,
}

/// The users and sites found so far, and what is still to be asked. It can be checkpointed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DirectoryListing {
    /// By id in lower case, since a listing may repeat itself, and a subsite may be in two.
    users: BTreeMap<String, DirectoryUser>,
    sites: BTreeMap<String, DirectorySite>,
    /// A hash of each site that is a OneDrive, to tell pages of nothing else from a loop.
    onedrives: BTreeSet<String>,
    /// Why the users, or the sites, are not all here.
    pub failures: Vec<Error>,
    pending: VecDeque<DirectoryQuery>,
    /// In the first of those.
    position: PagePosition,
}

#[derive(Clone, Serialize, Deserialize)]
enum DirectoryQuery {
    Users,
    Sites,
    /// The list of all sites is not known to hold subsites, so each site is asked for its own.
    Subsites(String),
    /// A site that the lists lack, as it was last known.
    Unlisted(DirectorySite),
}

impl DirectoryListing {
    /// Prepares to list the owners of these workloads.
    pub fn of(workloads: &[Workload]) -> Self {
        // OneDrives and mailboxes share the list of users.
        let users =
            workloads.iter().any(|it| *it != Workload::Site).then_some(DirectoryQuery::Users);
        let sites = workloads.contains(&Workload::Site).then_some(DirectoryQuery::Sites);
        Self { pending: users.into_iter().chain(sites).collect(), ..Self::default() }
    }

    /// Lists all owners of a workload at once. Fails if the list is not whole.
    pub async fn read(directory: &dyn Directory, workload: Workload) -> SourceResult<Self> {
        let mut listing = Self::of(&[workload]);
        while !listing.is_done() {
            listing.advance(directory).await?;
        }
        match listing.failures.pop() {
            Some(error) => Err(error.into()),
            None => Ok(listing),
        }
    }

    /// Whether a site has been found, whatever the case of its id.
    pub fn has_site(&self, id: &str) -> bool {
        self.sites.contains_key(&id.to_lowercase())
    }

    /// Queues a site that the lists lack although it may exist. It is asked for by id, and added
    /// unless the directory says that it is gone.
    pub fn recall(&mut self, site: DirectorySite) {
        self.pending.push_back(DirectoryQuery::Unlisted(site));
    }

    /// Whether nothing is left to ask.
    pub fn is_done(&self) -> bool {
        self.pending.is_empty()
    }

    /// Returns the users in the order of their addresses.
    pub fn users(&self) -> Vec<DirectoryUser> {
        let mut users: Vec<_> = self.users.values().cloned().collect();
        users.sort_by_cached_key(|user| user.address().to_lowercase());
        users
    }

    /// Returns the sites in the order of their URLs.
    pub fn sites(&self) -> Vec<DirectorySite> {
        let mut sites: Vec<_> = self.sites.values().cloned().collect();
        sites.sort_by_cached_key(|site| site.address().to_lowercase());
        sites
    }

    /// Reads one page. A list that is refused is noted in `failures`, and does not keep the others
    /// from being read.
    pub async fn advance(&mut self, directory: &dyn Directory) -> SourceResult<()> {
        let Some(query) = self.pending.front().cloned() else { return Ok(()) };
        let next = match self.read_page(directory, &query).await {
            Ok(next) => next,
            Err(error) if error.is_local() => {
                // What has been found stays when the list starts over, and is not added twice.
                let start = self.position.restart_after(&error);
                if start.is_none() {
                    self.note_failure(&query, error);
                }
                start
            }
            Err(error) => return Err(error),
        };
        if next.is_none() {
            self.pending.pop_front();
        }
        self.position = next.unwrap_or_default();
        Ok(())
    }

    /// Returns the position of the query's next page, if it has one.
    async fn read_page(
        &mut self,
        directory: &dyn Directory,
        query: &DirectoryQuery,
    ) -> SourceResult<Option<PagePosition>> {
        let seen_before = self.count_seen();
        let next_link = match query {
            DirectoryQuery::Users => {
                let page = directory.list_users(&self.position).await?;
                self.users.extend(page.entries.into_iter().map(|it| (it.id.to_lowercase(), it)));
                page.next_link
            }
            DirectoryQuery::Sites => self.read_sites(directory, None).await?,
            DirectoryQuery::Subsites(parent) => self.read_sites(directory, Some(parent)).await?,
            DirectoryQuery::Unlisted(site) => {
                let found = directory.describe_site(&site.id).await?;
                if !found.is_onedrive {
                    self.add_site(found.site);
                }
                None
            }
        };
        let has_news = self.count_seen() > seen_before;
        next_link.map(|link| self.position.follow(link, has_news)).transpose()
    }

    /// Adds one page of sites, and returns its next link.
    async fn read_sites(
        &mut self,
        directory: &dyn Directory,
        parent: Option<&str>,
    ) -> SourceResult<Option<String>> {
        let page = directory.list_sites(parent, &self.position).await?;
        for listed in page.entries {
            if listed.is_onedrive {
                self.onedrives.insert(Checksum::of(listed.site.id.as_bytes()).short());
            } else {
                self.add_site(listed.site);
            }
        }
        Ok(page.next_link)
    }

    fn count_seen(&self) -> usize {
        self.users.len() + self.sites.len() + self.onedrives.len()
    }

    fn add_site(&mut self, site: DirectorySite) {
        if !self.has_site(&site.id) {
            self.pending.push_back(DirectoryQuery::Subsites(site.id.clone()));
            self.sites.insert(site.id.to_lowercase(), site);
        }
    }

    fn note_failure(&mut self, query: &DirectoryQuery, error: SourceError) {
        match query {
            DirectoryQuery::Users => {
                let error = error.essential("list the tenant's users", "User.Read.All");
                self.failures.push(error.into());
            }
            DirectoryQuery::Sites => {
                let error = error.essential("list the tenant's sites", "Sites.Read.All");
                self.failures.push(error.into());
            }
            DirectoryQuery::Subsites(parent) => {
                if let Some(site) = self.sites.get_mut(&parent.to_lowercase()) {
                    site.subsites_error =
                        Some(format!("Its subsites could not be listed: {error}."));
                }
            }
            DirectoryQuery::Unlisted(_) if error.is_not_found() => {}
            // Its own backup meets the trouble, and reports it.
            DirectoryQuery::Unlisted(site) => self.add_site(site.clone()),
        }
    }
}
