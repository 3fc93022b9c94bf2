//! The addresses that a policy has told how its backups go.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::{Error, Result};
use crate::util::is_protected;

/// Where failures, incidents and a daily summary are posted. No message holds a file name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Webhook {
    /// The address.
    pub url: SecretUrl,
    /// What the receiver expects.
    pub format: WebhookFormat,
}

impl Webhook {
    /// Posts messages of this format to this address.
    pub fn new(url: SecretUrl, format: WebhookFormat) -> Self {
        Self { url, format }
    }
}

/// The form of a webhook's messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WebhookFormat {
    /// An Adaptive Card, for a workflow in Microsoft Teams.
    #[serde(alias = "Teams")]
    Teams,
    /// The text of a Slack message.
    #[serde(alias = "Slack")]
    Slack,
    /// Plain JSON, for a program.
    #[serde(alias = "JSON")]
    Json,
}

/// An `https` URL that lets whoever knows it send messages. It displays as its host alone. Plain
/// `http` is allowed on loopback.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SecretUrl(Url);

impl SecretUrl {
    /// Returns the whole URL.
    pub(crate) fn expose(&self) -> &Url {
        &self.0
    }

    /// Returns the URL with nothing after its host.
    pub(crate) fn masked(&self) -> Self {
        Url::parse(&self.to_string()).map_or_else(|_| self.clone(), Self)
    }
}

impl FromStr for SecretUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text.trim()).ok().filter(is_protected);
        url.map(Self).ok_or_else(|| Error::invalid("it must be a URL that begins with https://"))
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/...", self.0.origin().ascii_serialization())
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl TryFrom<String> for SecretUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<SecretUrl> for String {
    fn from(url: SecretUrl) -> Self {
        url.0.into()
    }
}
