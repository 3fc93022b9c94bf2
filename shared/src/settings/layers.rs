//! Laying one set of settings over another: this machine's over a tenant's secret, and that over
//! the stack's.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::{Key, Settings};
use crate::error::Result;

/// Settings by their names in `svc.config.json`. It holds secrets, so it cannot be printed.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Layer(BTreeMap<&'static str, String>);

impl Layer {
    /// Takes the settings that mean the same on any machine.
    pub fn of(settings: &Settings) -> Self {
        // Every field is named, so that a new one cannot be forgotten.
        let Settings {
            client_id,
            client_secret,
            client_certificate,
            encryption_passphrase,
            store_endpoint,
            store_bucket,
            store_bucket_owner,
            store_access_key,
            store_secret_key,
            store_region,
            store_object_lock,
            store_storage_class,
            cloud,
            graph_url,
            login_url,
            graph_ru_per_minute,
            tenant_id: _,
            state_dir: _,
            stack: _,
            replicas: _,
            target_tenants: _,
            policy: _,
            mistakes: _,
            withheld: _,
        } = settings.clone();
        let secret =
            |secret: Option<SecretString>| secret.map(|secret| secret.expose_secret().to_owned());
        let values = [
            ("client_id", client_id),
            ("client_secret", secret(client_secret)),
            ("client_certificate", secret(client_certificate)),
            ("encryption_passphrase", secret(encryption_passphrase)),
            ("store_endpoint", store_endpoint),
            ("store_bucket", store_bucket),
            ("store_bucket_owner", store_bucket_owner),
            ("store_access_key", store_access_key),
            ("store_secret_key", secret(store_secret_key)),
            ("store_region", store_region),
            ("store_object_lock", store_object_lock.map(|switch| switch.to_string())),
            ("store_storage_class", store_storage_class.map(|class| class.to_string())),
            ("cloud", cloud.map(|cloud| cloud.to_string())),
            ("graph_url", graph_url),
            ("login_url", login_url),
            ("graph_ru_per_minute", graph_ru_per_minute.map(|units| units.to_string())),
        ];
        Self(values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    /// Fills in from `lower` what is not set here. Settings that belong together are never mixed,
    /// so that no access key is sent to another server than its own.
    pub fn over(mut self, lower: &Self) -> Self {
        let has_any = |names: &[&str]| names.iter().any(|name| self.0.contains_key(name));
        let differs = |name: &str, unset: &str| {
            self.0.get(name).is_some_and(|it| it != lower.0.get(name).map_or(unset, String::as_str))
        };
        let is_superseded = |name: &str| match name {
            "client_secret" | "client_certificate" => {
                differs("client_id", "") || has_any(&["client_secret", "client_certificate"])
            }
            "graph_url" | "login_url" => differs("cloud", "global"),
            "store_access_key" | "store_secret_key"
                if has_any(&["store_access_key", "store_secret_key"]) =>
            {
                true
            }
            // That owner goes with the usual AWS credentials. Keys may be of any account.
            "store_bucket_owner"
                if has_any(&["store_access_key"]) && !lower.0.contains_key("store_access_key") =>
            {
                true
            }
            _ => name.starts_with("store_") && differs("store_endpoint", "s3://"),
        };
        let mut inherited = lower.0.clone();
        inherited.retain(|name, _| !self.0.contains_key(name) && !is_superseded(name));
        self.0.extend(inherited);
        self
    }

    /// Drops what `lower` would supply anyway, so that a later change to `lower` takes effect.
    pub fn without_inherited(mut self, lower: &Self) -> Self {
        let whole = self.clone().over(lower);
        for name in whole.0.keys() {
            let mut fewer = self.clone();
            fewer.0.remove(name);
            if fewer.clone().over(lower) == whole {
                self = fewer;
            }
        }
        self
    }

    /// Whether this layer sets the setting.
    pub fn has(&self, key: Key) -> bool {
        self.0.contains_key(key.name())
    }

    /// Returns the layer in the form of `svc.config.json`, secrets included.
    pub fn to_json(&self) -> serde_json::Value {
        json!(self.0)
    }

    /// Turns the layer into settings. Those that no layer holds, such as the tenant, come from
    /// `rest`.
    pub fn settings(&self, rest: &Settings) -> Result<Settings> {
        let Settings {
            tenant_id,
            state_dir,
            stack,
            replicas,
            target_tenants,
            policy,
            mistakes,
            withheld,
            ..
        } = rest.clone();
        let layered = Settings::from_json(&self.to_json().to_string(), "the settings")?;
        Ok(Settings {
            tenant_id,
            state_dir,
            stack,
            replicas,
            target_tenants,
            policy,
            mistakes,
            withheld,
            ..layered
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn layer(json: &Value) -> Layer {
        Layer::of(&Settings::from_json(&json.to_string(), "a test").unwrap())
    }

    #[test]
    fn settings_that_belong_together_are_inherited_together_or_not_at_all() {
        let lower = json!({
            "client_id": "a", "client_certificate": "pem", "graph_url": "https://graph.example",
            "store_bucket": "b", "store_access_key": "k", "store_secret_key": "s",
        });
        for (upper, lost) in [
            (json!({"client_id": "a", "store_endpoint": "s3://", "cloud": "global"}), &[][..]),
            (json!({"client_id": "other"}), &["client_certificate"]),
            (json!({"client_secret": "new"}), &["client_certificate"]),
            (json!({"cloud": "china"}), &["graph_url"]),
            (json!({"store_access_key": "other"}), &["store_secret_key"]),
            (
                json!({"store_endpoint": "https://s3.example"}),
                &["store_bucket", "store_access_key", "store_secret_key"],
            ),
        ] {
            let mut expected = lower.as_object().unwrap().clone();
            expected.retain(|name, _| !lost.contains(&name.as_str()));
            expected.extend(upper.as_object().unwrap().clone());
            assert_eq!(layer(&upper).over(&layer(&lower)).to_json(), json!(expected));
        }
    }

    #[test]
    fn a_tenant_with_its_own_keys_does_not_inherit_the_stacks_bucket_owner() {
        let stack = layer(&json!({"store_bucket_owner": "111111111111"}));
        let owner = |layer: Layer| layer.over(&stack).to_json()["store_bucket_owner"].take();
        let mut tenant = json!({"store_access_key": "k", "store_secret_key": "s"});
        assert_eq!(owner(layer(&json!({"store_bucket": "b"}))), "111111111111");
        assert_eq!(owner(layer(&tenant)), Value::Null);

        // An owner that is named survives being registered, and new keys.
        tenant["store_bucket_owner"] = json!("111111111111");
        let new_keys = layer(&json!({"store_access_key": "k2", "store_secret_key": "s2"}));
        assert_eq!(owner(new_keys.over(&layer(&tenant)).without_inherited(&stack)), "111111111111");
    }

    #[test]
    fn a_storage_class_is_kept_and_stays_with_its_server() {
        let registered = layer(&json!({"store_storage_class": "intelligent-tiering"}));
        let class = |upper| layer(&upper).over(&registered).to_json()["store_storage_class"].take();
        assert_eq!(class(json!({"store_bucket": "b"})), "INTELLIGENT_TIERING");
        assert_eq!(class(json!({"store_endpoint": "https://s3.example"})), Value::Null);
    }

    #[test]
    fn only_what_the_lower_layer_would_supply_is_left_out() {
        let stack = layer(&json!({"store_bucket": "b", "graph_ru_per_minute": 1250}));
        let same_store = json!({"store_bucket": "b", "graph_ru_per_minute": 600});
        assert_eq!(
            layer(&same_store).without_inherited(&stack).to_json(),
            json!({"graph_ru_per_minute": "600"})
        );
        let other_store = json!({"store_bucket": "b", "store_endpoint": "https://s3.example"});
        assert_eq!(layer(&other_store).without_inherited(&stack).to_json(), other_store);
    }
}
