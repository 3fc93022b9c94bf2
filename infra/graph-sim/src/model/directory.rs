//! Tenants, and the users, sites and libraries in them.

use std::collections::HashSet;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::throttle::Throttle;
use super::{DriveState, SiteSharing, Who, World};
use crate::Certificate;

pub(crate) struct TenantState {
    pub id: String,
    /// The `example` of `example.sharepoint.com`.
    pub name: String,
    pub client_id: String,
    pub client_secret: String,
    pub secret_expired: bool,
    pub certificates: Vec<Certificate>,
    /// The `jti` of each.
    pub used_assertions: HashSet<String>,
    pub roles: Vec<String>,
    /// The grants on SharePoint's own API, which are apart from those on Graph.
    pub sharepoint_roles: Vec<String>,
    /// The roles that are assigned in Exchange. They add to the others, and no token lists them.
    pub exchange_roles: Vec<String>,
    pub root_site: usize,
    pub throttle: Throttle,
}

pub(crate) struct UserState {
    pub tenant: usize,
    pub id: String,
    pub principal_name: String,
    pub mail: String,
    pub display_name: String,
    /// The personal site that holds the user's drives.
    pub site: usize,
    pub is_guest: bool,
    /// Old accounts have a null `userType`.
    pub has_user_type: bool,
    pub removed: bool,
}

pub(crate) struct SiteState {
    pub tenant: usize,
    pub id: String,
    /// System sites have none.
    pub name: Option<String>,
    pub host: String,
    /// `/sites/team`; empty for the root site.
    pub path: String,
    pub parent: Option<usize>,
    /// The user whose OneDrive site this is.
    pub owner: Option<usize>,
    /// The default drive comes first.
    pub drives: Vec<usize>,
    /// The titles of the lists that are not libraries.
    pub plain_lists: Vec<String>,
    pub blocked: bool,
    pub removed: bool,
    pub no_drive: Option<NoDrive>,
    pub sharing: SiteSharing,
}

/// The ways in which Graph says that a user has no OneDrive.
#[derive(Clone, Copy, Debug)]
pub enum NoDrive {
    /// 404 `ResourceNotFound`, about the mysite.
    MysiteNotFound,
    /// 404 with the plain text `404 FILE NOT FOUND`.
    BareNotFound,
    /// 400 `BadRequest`, about the mysite URL.
    BadRequest,
    /// 400 `BadRequest`, about the tenant's licence.
    Unlicensed,
    /// 403 `UnknownError` with an empty message.
    SharedMailbox,
}

impl SiteState {
    pub fn url(&self) -> String {
        format!("https://{}{}", self.host, self.path)
    }
}

impl DriveState {
    /// Returns the id of the list that the drive is, which its own id encodes.
    pub fn list_id(&self) -> String {
        let encoded = self.id.trim_start_matches("b!");
        String::from_utf8_lossy(&URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default()).into()
    }
}

impl World {
    pub fn add_tenant(&mut self, name: &str) -> usize {
        let tenant = self.tenants.len();
        let host = format!("{name}.sharepoint.com");
        let root_site =
            self.add_team_site(tenant, host.clone(), String::new(), "Communication site", None);
        self.add_bare_site(tenant, host, "/search".into());
        let state = TenantState {
            id: self.new_uuid(),
            name: name.into(),
            client_id: self.new_uuid(),
            // The plus sign catches a client that does not URL-encode its secret.
            client_secret: format!("sim+{}", self.new_uuid()),
            secret_expired: false,
            certificates: Vec::new(),
            used_assertions: HashSet::new(),
            roles: [
                "User.Read.All",
                "Files.ReadWrite.All",
                "Sites.ReadWrite.All",
                "Mail.ReadWrite",
                "Calendars.ReadWrite",
                "Contacts.ReadWrite",
                "Reports.Read.All",
            ]
            .map(String::from)
            .into(),
            sharepoint_roles: vec!["Sites.ReadWrite.All".into()],
            exchange_roles: Vec::new(),
            root_site,
            throttle: Throttle::default(),
        };
        self.tenants.push(state);
        tenant
    }

    pub fn add_user(&mut self, tenant: usize, principal_name: &str) -> usize {
        let user = self.users.len();
        let host = format!("{}-my.sharepoint.com", self.tenants[tenant].name);
        let slug = principal_name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
        let site = self.add_bare_site(tenant, host, format!("/personal/{slug}"));
        let display_name = principal_name.split('@').next().unwrap_or_default().to_owned();
        self.sites[site].owner = Some(user);
        self.sites[site].sharing.administrators.push(Who::User(user));
        self.sites[site].name = Some(display_name.clone());
        let id = self.new_uuid();
        let mail = principal_name.to_owned();
        self.users.push(UserState {
            tenant,
            id,
            principal_name: mail.clone(),
            mail,
            display_name,
            site,
            is_guest: false,
            has_user_type: true,
            removed: false,
        });
        self.add_drive(site, "OneDrive", "Documents");
        user
    }

    /// A site with its default library.
    pub fn add_team_site(
        &mut self,
        tenant: usize,
        host: String,
        path: String,
        name: &str,
        parent: Option<usize>,
    ) -> usize {
        let site = self.add_bare_site(tenant, host, path);
        self.sites[site].name = Some(name.into());
        self.sites[site].parent = parent;
        self.set_up_team_sharing(site, name);
        self.add_drive(site, "Documents", "Shared Documents");
        site
    }

    fn add_bare_site(&mut self, tenant: usize, host: String, path: String) -> usize {
        let id = format!("{host},{},{}", self.new_uuid(), self.new_uuid());
        self.sites.push(SiteState {
            tenant,
            id,
            name: None,
            host,
            path,
            parent: None,
            owner: None,
            drives: Vec::new(),
            plain_lists: Vec::new(),
            blocked: false,
            removed: false,
            no_drive: None,
            sharing: SiteSharing::default(),
        });
        self.sites.len() - 1
    }

    pub fn add_drive(&mut self, site: usize, name: &str, url_name: &str) -> usize {
        let index = self.drives.len();
        let id = format!("b!{}", URL_SAFE_NO_PAD.encode(self.new_uuid()));
        let owner = self.sites[site].owner.map(|user| self.users[user].mail.as_str());
        let mut drive = DriveState::new(
            id.clone(),
            site,
            owner.unwrap_or("admin@example.com").into(),
            self.seed,
            self.now(),
        );
        drive.name = name.into();
        drive.url_path = format!("{}/{url_name}", self.sites[site].path);
        if owner.is_some() {
            drive.drive_type = "business";
        }
        self.drives.push(drive);
        self.drives_by_id.insert(id, index);
        self.sites[site].drives.push(index);
        index
    }

    /// Returns the drives of a site that have not been removed.
    pub fn libraries(&self, site: usize) -> impl Iterator<Item = usize> {
        self.sites[site].drives.iter().copied().filter(|&drive| !self.drives[drive].removed)
    }

    /// Finds a user by object id or principal name. A mail alias does not match.
    pub fn find_user(&self, tenant: usize, key: &str) -> Option<usize> {
        let named = |user: &UserState| {
            user.id.eq_ignore_ascii_case(key) || user.principal_name.eq_ignore_ascii_case(key)
        };
        self.users.iter().position(|user| user.tenant == tenant && !user.removed && named(user))
    }

    pub fn tenant_of_drive(&self, drive: usize) -> usize {
        self.sites[self.drives[drive].site].tenant
    }
}
