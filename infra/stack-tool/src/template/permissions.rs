//! What a role may do. No emulator enforces IAM, so tests ask here instead.

use serde_json::Value;

use super::Template;

impl Template {
    /// Whether the role with this ARN may take `action` on `resource`. Policies are taken to hold only plain grants.
    pub fn allows(&self, role: &str, action: &str, resource: &str) -> bool {
        let covers = |patterns, name| each(patterns).filter_map(Value::as_str).any(|pattern| matches(pattern, name));
        self.statements(role).any(|grant| covers(&grant["Action"], action) && covers(&grant["Resource"], resource))
    }

    /// The statements of a role's own policies and of those attached to it.
    pub fn statements(&self, role: &str) -> impl Iterator<Item = &Value> {
        let role = self.properties(role.rsplit('/').next().unwrap_or_default());
        let attached = each(&role["ManagedPolicyArns"]).filter_map(Value::as_str).map(|id| self.properties(id));
        each(&role["Policies"]).chain(attached).flat_map(|policy| each(&policy["PolicyDocument"]["Statement"]))
    }
}

/// IAM takes one value wherever it takes a list.
fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter(|item| !item.is_null())
}

/// Matches as IAM does, where `*` stands for any text, slashes included.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((literal, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(name) = name.strip_prefix(literal) else { return false };
    (0..=name.len()).filter_map(|skipped| name.get(skipped..)).any(|tail| matches(rest, tail))
}
