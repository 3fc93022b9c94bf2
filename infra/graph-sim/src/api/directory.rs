//! Handles to tenants, users and sites.

use std::io;
use std::time::Duration;

use crate::model::{Shared, later};
use crate::{Certificate, Drive, Mailbox, NoDrive};

/// A tenant with one registered application. Clones refer to the same tenant.
#[derive(Clone)]
pub struct Tenant {
    pub(super) world: Shared,
    pub(super) index: usize,
}

/// A user of a tenant, with a personal site that holds the user's drives.
#[derive(Clone)]
pub struct User {
    pub(super) world: Shared,
    pub(super) index: usize,
}

/// A team site, a subsite or a personal site.
#[derive(Clone)]
pub struct Site {
    pub(super) world: Shared,
    pub(super) index: usize,
}

impl Tenant {
    pub fn id(&self) -> String {
        self.world.lock().tenants[self.index].id.clone()
    }

    pub fn client_id(&self) -> String {
        self.world.lock().tenants[self.index].client_id.clone()
    }

    pub fn client_secret(&self) -> String {
        self.world.lock().tenants[self.index].client_secret.clone()
    }

    /// Returns the environment variables that point svc at this tenant.
    pub fn settings(&self) -> [(&'static str, String); 5] {
        let graph_origin = self.world.lock().graph_origin.clone();
        let login_origin = self.world.lock().login_origin.clone();
        [
            ("SVC_GRAPH_URL", format!("{graph_origin}/v1.0")),
            ("SVC_LOGIN_URL", login_origin),
            ("SVC_TENANT_ID", self.id()),
            ("SVC_CLIENT_ID", self.client_id()),
            ("SVC_CLIENT_SECRET", self.client_secret()),
        ]
    }

    /// Replaces the app's grants, such as `Files.Read.All`. It also affects tokens already issued.
    pub fn set_roles(&self, roles: &[&str]) {
        self.world.lock().tenants[self.index].roles =
            roles.iter().map(|&role| role.into()).collect();
    }

    /// Like [`Self::set_roles`], for SharePoint's own API. Download and upload URLs need these
    /// roles once they take a token.
    pub fn set_sharepoint_roles(&self, roles: &[&str]) {
        self.world.lock().tenants[self.index].sharepoint_roles =
            roles.iter().map(|&role| role.into()).collect();
    }

    /// Assigns roles such as `Mail.Read` in Exchange. They add to the app's grants, and no token
    /// lists them.
    pub fn set_exchange_roles(&self, roles: &[&str]) {
        self.world.lock().tenants[self.index].exchange_roles =
            roles.iter().map(|&role| role.into()).collect();
    }

    /// While the secret is expired, a sign-in with it fails with AADSTS7000222.
    pub fn set_secret_expired(&self, expired: bool) {
        self.world.lock().tenants[self.index].secret_expired = expired;
    }

    /// Lets the app sign in with this certificate too.
    pub fn register_certificate(&self, certificate: &Certificate) {
        self.world.lock().tenants[self.index].certificates.push(certificate.clone());
    }

    /// Makes and registers a certificate, and returns it with its key in PEM, on one line.
    pub fn issue_certificate(&self) -> io::Result<String> {
        let expires = later(self.world.lock().now(), Duration::from_secs(365 * 24 * 3600));
        let certificate = Certificate::generate(expires).map_err(io::Error::other)?;
        self.register_certificate(&certificate);
        Ok(certificate.pem().trim_end().replace('\n', " "))
    }

    /// Adds a user with an empty OneDrive.
    pub fn add_user(&self, principal_name: &str) -> User {
        let index = self.world.lock().add_user(self.index, principal_name);
        User { world: self.world.clone(), index }
    }

    /// Finds a user who has not been removed. A mail alias does not match.
    pub fn user(&self, id_or_principal_name: &str) -> Option<User> {
        let index = self.world.lock().find_user(self.index, id_or_principal_name)?;
        Some(User { world: self.world.clone(), index })
    }

    /// Returns the site at the top of the tenant's host, which every tenant has.
    pub fn root_site(&self) -> Site {
        Site { world: self.world.clone(), index: self.world.lock().tenants[self.index].root_site }
    }

    /// Adds a site collection at `/sites/{name}`, with an empty `Documents` library.
    pub fn add_site(&self, name: &str) -> Site {
        let mut world = self.world.lock();
        let host = world.sites[world.tenants[self.index].root_site].host.clone();
        let index = world.add_team_site(self.index, host, format!("/sites/{name}"), name, None);
        Site { world: self.world.clone(), index }
    }
}

impl User {
    pub fn id(&self) -> String {
        self.world.lock().users[self.index].id.clone()
    }

    pub fn principal_name(&self) -> String {
        self.world.lock().users[self.index].principal_name.clone()
    }

    /// Gives the user a mail address other than the principal name.
    pub fn set_mail(&self, mail: &str) {
        self.world.lock().users[self.index].mail = mail.into();
    }

    /// Changes the principal name and the mail address. The id and the drives stay.
    pub fn rename(&self, principal_name: &str) {
        self.world.lock().users[self.index].principal_name = principal_name.into();
        self.set_mail(principal_name);
    }

    /// Deletes the user and their drives, which frees the address.
    pub fn remove(&self) {
        self.world.lock().users[self.index].removed = true;
        self.site().remove();
    }

    /// Changes only what the directory says. A guest who never was a member also needs
    /// [`Self::set_no_drive`].
    pub fn make_guest(&self) {
        self.world.lock().users[self.index].is_guest = true;
    }

    /// Makes `userType` null, as it is for old accounts.
    pub fn clear_user_type(&self) {
        self.world.lock().users[self.index].has_user_type = false;
    }

    pub fn set_display_name(&self, name: &str) {
        self.world.lock().users[self.index].display_name = name.into();
    }

    /// Returns the primary OneDrive.
    pub fn drive(&self) -> Drive {
        self.site().drive()
    }

    /// Adds another entry to `/users/{id}/drives`, such as `PersonalCacheLibrary` or
    /// `Preservation Hold Library`.
    pub fn add_drive(&self, name: &str) -> Drive {
        self.site().add_library(name)
    }

    /// Makes Graph deny, in the given form, that the user has a drive. `None` brings it back as it
    /// was.
    pub fn set_no_drive(&self, form: Option<NoDrive>) {
        let site = self.site().index;
        self.world.lock().sites[site].no_drive = form;
    }

    /// Returns the user's mailbox. A user has none until the first call.
    pub fn mailbox(&self) -> Mailbox {
        self.world.lock().ensure_mailbox(self.index);
        Mailbox { world: self.world.clone(), user: self.index }
    }

    /// Returns the personal site that holds the user's drives.
    pub fn site(&self) -> Site {
        Site { world: self.world.clone(), index: self.world.lock().users[self.index].site }
    }
}

impl Site {
    pub fn id(&self) -> String {
        self.world.lock().sites[self.index].id.clone()
    }

    /// Returns a URL such as `https://example.sharepoint.com/sites/team`. Nothing is served there.
    pub fn url(&self) -> String {
        self.world.lock().sites[self.index].url()
    }

    /// Returns the default library.
    pub fn drive(&self) -> Drive {
        Drive { world: self.world.clone(), index: self.world.lock().sites[self.index].drives[0] }
    }

    /// Adds an empty document library.
    pub fn add_library(&self, name: &str) -> Drive {
        Drive {
            world: self.world.clone(),
            index: self.world.lock().add_drive(self.index, name, name),
        }
    }

    /// Returns the libraries that have not been removed, the default one first.
    pub fn libraries(&self) -> Vec<Drive> {
        let world = self.world.lock();
        world
            .libraries(self.index)
            .map(|index| Drive { world: self.world.clone(), index })
            .collect()
    }

    /// Returns the library that has this name.
    pub fn library(&self, name: &str) -> Option<Drive> {
        self.libraries().into_iter().find(|library| library.name() == name)
    }

    /// Adds a list that is no library. All that it does is keep a library from having its title.
    pub fn add_list(&self, title: &str) {
        self.world.lock().sites[self.index].plain_lists.push(title.into());
    }

    /// Adds a library that is listed only when `$select` names `system`.
    pub fn add_system_library(&self, name: &str) -> Drive {
        let library = self.add_library(name);
        self.world.lock().drives[library.index].system = true;
        library
    }

    /// Adds a subsite with an empty `Documents` library.
    pub fn add_subsite(&self, name: &str) -> Site {
        let mut world = self.world.lock();
        let parent = &world.sites[self.index];
        let tenant = parent.tenant;
        let host = parent.host.clone();
        let path = format!("{}/{name}", parent.path);
        Site {
            world: self.world.clone(),
            index: world.add_team_site(tenant, host, path, name, Some(self.index)),
        }
    }

    /// Deletes the site and its libraries, which frees the URL.
    pub fn remove(&self) {
        self.world.lock().sites[self.index].removed = true;
    }

    /// While a site is blocked, it and its drives return 423.
    pub fn set_blocked(&self, blocked: bool) {
        self.world.lock().sites[self.index].blocked = blocked;
    }
}
