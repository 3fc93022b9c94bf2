//! Putting the sources of settings together, without giving one tenant what was set for another.

use std::ffi::OsString;
use std::path::Path;

use super::{Key, Layer, SettingEntry, Settings, config_file, env_file, environment, file};
use crate::error::Result;
use crate::model::TenantId;

/// A setting that is not used, because its source names another tenant.
#[derive(Debug, Clone)]
pub(crate) struct Withheld {
    pub key: Key,
    /// Names it in a message: `SVC_STORE_BUCKET on line 3 of .env`.
    pub origin: String,
    /// The tenant that it is for.
    pub tenant: String,
}

/// The entries of all sources. Of those for one setting, the first applies.
#[derive(Default)]
pub(super) struct MergedSettings {
    pub entries: Vec<SettingEntry>,
    withheld: Vec<Withheld>,
}

/// Reads the environment, `.env` and `svc.config.json`, in that order. A `named` file comes first,
/// and `svc.config.json` is then not read.
pub(super) fn read(
    variables: impl Iterator<Item = (OsString, OsString)>,
    directory: &Path,
    named: Option<&Path>,
) -> Result<Vec<Vec<SettingEntry>>> {
    let mut sources = vec![
        environment::read(variables)?,
        file::read(&directory.join(env_file::NAME), env_file::parse)?,
    ];
    match named {
        Some(path) => sources.insert(0, config_file::read_named(path)?),
        None => sources.push(file::read(&directory.join(config_file::NAME), |text| {
            config_file::parse(text, config_file::NAME)
        })?),
    }
    Ok(sources)
}

/// Merges the sources, and withholds what belongs to another tenant. `chosen` is a tenant that was
/// asked for by name, which comes before every source.
pub(super) fn merge(
    mut sources: Vec<Vec<SettingEntry>>,
    chosen: Option<&TenantId>,
) -> MergedSettings {
    let chosen = chosen
        .and_then(|id| SettingEntry::new(Key::TENANT, id.as_str(), "the command line".to_owned()));
    sources.insert(0, Vec::from_iter(chosen));
    let in_force = sources.iter().find_map(|source| tenant_of(source));
    let has_stack = sources.iter().flatten().any(|entry| entry.key.name() == "stack");

    let mut merged = MergedSettings::default();
    for source in sources {
        let other_tenant = tenant_of(&source).filter(|tenant| Some(tenant) != in_force.as_ref());
        // A certificate is preferred to a secret, but not to one from an earlier source.
        let has_secret = merged.has("client_secret");
        for entry in source {
            if has_secret && entry.key == Key::CERTIFICATE {
                continue;
            }
            match &other_tenant {
                Some(tenant) if !is_shared(entry.key, has_stack) => merged.withhold(entry, tenant),
                _ => merged.entries.push(entry),
            }
        }
    }
    if let Some(tenant) = in_force {
        warn_of(&merged.withheld, &tenant);
    }
    merged
}

impl MergedSettings {
    /// Parses the merged values. Fails with `Config` if one is malformed.
    pub fn settings(self) -> Result<Settings> {
        Ok(Settings { withheld: self.withheld, ..Settings::from_entries(&self.entries)? })
    }

    fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.key.name() == name)
    }

    fn withhold(&mut self, entry: SettingEntry, tenant: &str) {
        if !self.has(entry.key.name()) {
            self.withheld.push(Withheld {
                key: entry.key,
                origin: entry.origin,
                tenant: tenant.to_owned(),
            });
        }
    }
}

impl Settings {
    /// Returns the settings for a tenant that is asked for by name. If these settings are for
    /// another tenant, their store, its keys, the passphrase, the replicas and the policy are
    /// dropped. With a stack, which has each tenant's own sign-in, that is dropped too.
    pub fn for_tenant(self, id: TenantId) -> Self {
        let Some(other) = self.tenant_id.as_ref().filter(|other| **other != id) else {
            return Self { tenant_id: Some(id), ..self };
        };
        let given = Layer::of(&self);
        let mut withheld = self.withheld;
        for key in
            Key::all().filter(|key| given.has(*key) && !is_shared(*key, self.stack.is_some()))
        {
            withheld.push(Withheld { key, origin: key.variable(), tenant: other.to_string() });
        }
        warn_of(&withheld, id.as_str());
        let kept = Self {
            tenant_id: Some(id),
            stack: self.stack,
            state_dir: self.state_dir,
            withheld,
            ..Self::default()
        };
        if kept.stack.is_some() {
            return kept;
        }
        Self {
            client_id: self.client_id,
            client_secret: self.client_secret,
            client_certificate: self.client_certificate,
            cloud: self.cloud,
            graph_url: self.graph_url,
            login_url: self.login_url,
            graph_ru_per_minute: self.graph_ru_per_minute,
            ..kept
        }
    }
}

/// Whether one tenant may use another's value. One application can sign in to many, but a stack has
/// each one's own.
fn is_shared(key: Key, has_stack: bool) -> bool {
    if has_stack {
        matches!(key.name(), "stack" | "state_dir")
    } else {
        !key.is_about_store() && !key.is_upkeep() && key != Key::PASSPHRASE
    }
}

/// Returns the tenant that a source names. An invalid id may be a misplaced secret, and is not
/// repeated.
fn tenant_of(source: &[SettingEntry]) -> Option<String> {
    let entry = source.iter().find(|entry| entry.key == Key::TENANT)?;
    Some(entry.tenant_id().map_or_else(|_| "(not a valid id)".to_owned(), |id| id.to_string()))
}

fn warn_of(withheld: &[Withheld], in_force: &str) {
    for group in withheld.chunk_by(|a, b| a.tenant == b.tenant) {
        let origins: Vec<_> = group.iter().map(|setting| setting.origin.as_str()).collect();
        tracing::warn!(
            "Set for tenant {}, and so not used for {in_force}: {}.",
            group[0].tenant,
            origins.join(", ")
        );
    }
}
