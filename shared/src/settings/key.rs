//! The names of the settings, and which of them a misspelt name stands for.

use std::str::FromStr;

use crate::error::Error;
use crate::input;

pub(super) const VARIABLE_PREFIX: &str = "SVC_";

const SECRETS: [&str; 4] =
    ["client_secret", "client_certificate", "encryption_passphrase", "store_secret_key"];
const OTHERS: [&str; 15] = [
    "tenant_id",
    "client_id",
    "store_endpoint",
    "store_bucket",
    "store_bucket_owner",
    "store_access_key",
    "store_region",
    "store_object_lock",
    "store_storage_class",
    "cloud",
    "graph_url",
    "login_url",
    "graph_ru_per_minute",
    "state_dir",
    "stack",
];

/// The name of one setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key(&'static str);

impl Key {
    pub const CERTIFICATE: Self = Self("client_certificate");
    pub const PASSPHRASE: Self = Self("encryption_passphrase");
    pub const TENANT: Self = Self("tenant_id");
    /// These two hold JSON, and only a file can set them.
    pub(super) const POLICY: Self = Self("policy");
    pub(super) const REPLICAS: Self = Self("replicas");

    /// Returns every setting, secrets first.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        SECRETS.into_iter().chain(OTHERS).map(Self)
    }

    /// Looks up the name of a setting, ignoring case.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|key| key.0.eq_ignore_ascii_case(name))
    }

    /// Returns `policy` or `replicas` if the name is within this many typos of it.
    pub(super) fn of_upkeep(name: &str, typos: usize) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let is_near = |key: &Self| strsim::damerau_levenshtein(key.0, &name) <= typos;
        [Self::POLICY, Self::REPLICAS].into_iter().find(is_near)
    }

    /// Whether it is `policy` or `replicas`.
    pub(super) fn is_upkeep(self) -> bool {
        self == Self::POLICY || self == Self::REPLICAS
    }

    /// Looks up the name of an environment variable, ignoring case.
    pub(super) fn from_variable(variable: &str) -> Option<Self> {
        Self::all().find(|key| key.variable().eq_ignore_ascii_case(variable))
    }

    /// Returns the setting that is one typo away from `variable`. Anything further off may be
    /// another program's.
    pub(super) fn mistyped_as(variable: &str) -> Option<Self> {
        let variable = variable.to_ascii_uppercase();
        Self::all().find(|key| strsim::damerau_levenshtein(&key.variable(), &variable) == 1)
    }

    /// The setting whose name is most like `name`, however that is prefixed, capitalised or
    /// shortened.
    pub(super) fn nearest(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let name = name.strip_prefix("svc_").unwrap_or(&name);
        input::nearest(name, Self::all().map(Self::name)).map(Self)
    }

    /// Its name in the configuration file: `tenant_id`.
    pub fn name(self) -> &'static str {
        self.0
    }

    /// Its name in the environment: `SVC_TENANT_ID`.
    pub(super) fn variable(self) -> String {
        format!("{VARIABLE_PREFIX}{}", self.0.to_ascii_uppercase())
    }

    /// Whether it says where the store is or how to reach it.
    pub(super) fn is_about_store(self) -> bool {
        self.0.starts_with("store_")
    }

    /// Whether its value must never be shown.
    pub fn is_secret(self) -> bool {
        SECRETS.contains(&self.0)
    }
}

/// Reads a name from the command line, in any of its spellings.
impl FromStr for Key {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let name = name.trim().replace('-', "_");
        if name.contains('=') {
            return Err(Error::invalid("Put a space between the name and the value, not =."));
        }
        if let Some(key) = Self::of_upkeep(&name, 0) {
            return Err(Error::invalid(format!("Only svc.config.json can hold \"{}\".", key.0)));
        }
        let key = Self::from_name(&name).or_else(|| Self::from_variable(&name));
        // Text that resembles no name may be a misplaced secret, so it is not repeated.
        key.ok_or_else(|| {
            let nearest = Self::nearest(&name);
            unknown(if nearest.is_some() { &name } else { "That" }, nearest, |key| key.0.to_owned())
        })
    }
}

/// Makes the error for an unknown setting, with a suggestion. Ignoring the name could send backups
/// to the wrong place.
pub(super) fn unknown(origin: &str, nearest: Option<Key>, spell: impl Fn(Key) -> String) -> Error {
    let advice = match nearest {
        Some(key) => format!("Did you mean {}?", spell(key)),
        None => {
            format!("The settings are {}.", Key::all().map(spell).collect::<Vec<_>>().join(", "))
        }
    };
    Error::config(format!("{origin} is not a setting. {advice}"))
}
