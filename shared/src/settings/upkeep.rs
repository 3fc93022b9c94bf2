//! A tenant's policy and replicas, as `svc.config.json` and a stack's secret both spell them.
//!
//! A mistake in either is only reported by what needs it, so that it stops no restore.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Key, SettingEntry, Settings};
use crate::error::{Error, Result};
use crate::model::{ReplicaOptions, TenantPolicy};

/// Why the policy, or a replica, that a file defines cannot be used.
#[derive(Debug, Clone, Default)]
pub(crate) struct Mistakes {
    policy: Option<Error>,
    replicas: Option<Error>,
}

impl Settings {
    /// Adds the policy and the replicas that the entries define.
    pub(super) fn with_upkeep(mut self, entries: &[SettingEntry]) -> Self {
        let entry = |key| entries.iter().find(|entry| entry.key == key);
        if let Some(entry) = entry(Key::POLICY) {
            let policy = parse_policy(&entry.json());
            let policy = policy.map_err(|why| entry.refuse(&format!("is wrong: {why}")));
            self.mistakes.policy = policy.as_ref().err().cloned();
            self.policy = policy.ok();
        }
        if let Some(entry) = entry(Key::REPLICAS) {
            match parse_replicas(entry) {
                Ok(replicas) => self.replicas = replicas,
                Err(error) => self.mistakes.replicas = Some(error),
            }
        }
        self
    }

    /// Returns [`Self::policy`]. Fails with `Config` if a file has one that cannot be used.
    pub fn checked_policy(&self) -> Result<Option<&TenantPolicy>> {
        match (&self.policy, &self.mistakes.policy) {
            (None, Some(error)) => Err(error.clone()),
            (policy, _) => Ok(policy.as_ref()),
        }
    }

    /// Fails with `Config` if a file has replicas that cannot be used.
    pub(crate) fn check_replicas(&self) -> Result<()> {
        self.mistakes.replicas.clone().map_or(Ok(()), Err)
    }
}

impl SettingEntry {
    fn json(&self) -> Value {
        serde_json::from_str(&self.value).unwrap_or_default()
    }
}

/// Reads and checks a policy, of which `null` is the default. The error is a clause that quotes no
/// value.
pub(crate) fn parse_policy(json: &Value) -> Result<TenantPolicy, String> {
    let policy: Option<TenantPolicy> = serde_path_to_error::deserialize(json)
        .map_err(|error| without_values(error.to_string().trim_start_matches(".: ")))?;
    let policy = policy.unwrap_or_default();
    policy.validate().map_err(|error| error.to_string().trim_end_matches('.').to_owned())?;
    Ok(policy)
}

fn parse_replicas(entry: &SettingEntry) -> Result<BTreeMap<String, Settings>> {
    let Value::Object(replicas) = entry.json() else {
        return Err(entry.refuse(
            r#"must name each replica, such as {"offsite": {"store_endpoint": "https://HOST"}}"#,
        ));
    };
    let parse = |(name, json): (String, Value)| {
        ReplicaOptions::new(&name)
            .validate(false)
            .map_err(|error| Error::config(format!("{} is wrong. {error}", entry.origin)))?;
        let place = format!("replica {name} of {}", entry.origin);
        Ok((name, Settings::from_json(&json.to_string(), &place)?))
    };
    replicas.into_iter().map(parse).collect()
}

/// The parser puts a text that it did not expect in double quotes, and that may be an address.
fn without_values(message: &str) -> String {
    match (message.find('"'), message.rfind('"')) {
        (Some(first), Some(last)) => format!("{}...{}", &message[..first], &message[last + 1..]),
        _ => message.to_owned(),
    }
}
