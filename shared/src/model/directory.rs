//! The users and sites that Microsoft 365 lists for a tenant.

use serde::{Deserialize, Serialize};

use super::{Owner, Workload};

/// A user in the tenant's directory, who may or may not have a OneDrive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DirectoryUser {
    /// The object id.
    pub id: String,
    /// The name that people see.
    #[serde(alias = "displayName", skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// The sign-in name.
    #[serde(alias = "userPrincipalName", skip_serializing_if = "Option::is_none")]
    pub user_principal_name: Option<String>,
    /// The mail address, which may be another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<String>,
    /// `Member` or `Guest`.
    #[serde(alias = "userType", skip_serializing_if = "Option::is_none")]
    pub user_type: Option<String>,
}

impl DirectoryUser {
    /// Whom the backups of the user's OneDrive belong to.
    pub fn owner(&self) -> Owner {
        Owner::new(Workload::Drive, &self.id)
    }

    /// Whom the backups of the user's mailbox belong to.
    pub fn mailbox(&self) -> Owner {
        Owner::new(Workload::Mail, &self.id)
    }

    /// Whether the user is a guest. A guest has no OneDrive or mailbox here, and Graph throttles
    /// applications that keep asking for drives that do not exist.
    pub(crate) fn is_guest(&self) -> bool {
        self.user_type.as_deref().is_some_and(|kind| kind.eq_ignore_ascii_case("guest"))
    }

    /// The sign-in name, or else the mail address, or else the id.
    pub fn address(&self) -> &str {
        self.user_principal_name.as_ref().or(self.mail.as_ref()).unwrap_or(&self.id)
    }
}

/// A SharePoint site or subsite.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DirectorySite {
    /// `hostname,guid,guid`.
    pub id: String,
    /// Its title. Some of SharePoint's own sites have none.
    #[serde(alias = "displayName", skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// Where a browser finds it.
    #[serde(alias = "webUrl", skip_serializing_if = "Option::is_none")]
    pub web_url: Option<String>,
    /// Why the sites below it could not be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subsites_error: Option<String>,
}

impl DirectorySite {
    /// Makes a site that the directory listing did not include.
    pub(crate) fn unlisted(id: &str, web_url: Option<String>) -> Self {
        Self { id: id.to_owned(), display_name: None, web_url, subsites_error: None }
    }

    /// Whom the site's backups belong to.
    pub fn owner(&self) -> Owner {
        Owner::new(Workload::Site, &self.id)
    }

    /// The URL, or else the id.
    pub fn address(&self) -> &str {
        self.web_url.as_ref().unwrap_or(&self.id)
    }
}
