//! Takes an erased owner's names and paths out of what belongs to the whole tenant: the audit
//! trail, and the reports of tenant-wide jobs. They are edited as plain JSON, so that the records
//! of every release are covered.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::format::fold_name;
use crate::format::layout::{AUDIT, TENANT_REPORTS, is_own};
use crate::model::Owner;
use crate::pasted::bare_name;
use crate::repository::{AuditKey, Repository};
use crate::store::{ObjectVersion, Put, Removal};
use crate::util::in_parallel;

/// Numbers and flags stay too. Any other field goes, so that a new option is left out until it is
/// listed here.
const KEPT_FIELDS: [&str; 16] = [
    "owner_id",
    "site_id",
    "mailbox_id",
    "target_id",
    "target_tenant",
    "target_tenant_id",
    "snapshot_id",
    "incident_id",
    "hold_id",
    "version_id",
    "before",
    "conflict_behavior",
    "policy",
    "keep_within",
    "keep_versions_within",
    "retained_until",
];
const REMOVED_MESSAGE: &str = "The message was removed when its owner was erased.";

/// Keyed tags of an owner's addresses or URLs. Unlike the names, they may be kept in the ledger.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct NameTags(BTreeSet<String>);

/// Where an owner is named outside its own directories.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SharedRecords {
    AuditTrail,
    TenantReports,
}

/// What came of redacting one batch.
pub struct RedactedBatch {
    /// The versions that still held a name or a path, each with what came of deleting it.
    pub superseded: Vec<(ObjectVersion, Removal)>,
    /// The key to go on after, if there may be more.
    pub next: Option<String>,
}

impl Repository {
    /// Returns the tags of the names that backups have recorded, and of the one that was typed.
    pub async fn name_tags(&self, typed: &str) -> Result<NameTags> {
        let names = match self.names().await {
            Err(error) if error.is_unreadable() => None,
            names => names?,
        };
        let recorded = names.iter().flat_map(|names| names.all()).map(String::as_str);
        recorded
            .chain([typed])
            .map(|name| self.tag_of_name(name))
            .collect::<Result<_>>()
            .map(NameTags)
    }

    /// Redacts the next batch of about `limit` objects. Safe to repeat.
    pub async fn redact(
        &self,
        records: SharedRecords,
        names: &NameTags,
        after: Option<String>,
        limit: usize,
    ) -> Result<RedactedBatch> {
        let prefix = match records {
            SharedRecords::AuditTrail => AUDIT,
            SharedRecords::TenantReports => TENANT_REPORTS,
        };
        let (mut versions, next) = self.store.list_whole_keys(prefix, after, limit).await?;
        versions.retain(|version| is_own(&version.key));
        // An audit record's two objects differ only in their extension.
        let stem =
            |version: &ObjectVersion| version.key.rsplit_once('.').map(|(stem, _)| stem.to_owned());
        let redactions = versions.chunk_by(|a, b| stem(a) == stem(b)).map(|versions| async move {
            match records {
                SharedRecords::AuditTrail => self.redact_audit_record(versions, names).await,
                SharedRecords::TenantReports => self.redact_report(versions, names).await,
            }
        });
        let superseded = in_parallel(self.width, redactions).await?.into_iter().flatten().collect();
        Ok(RedactedBatch { superseded, next })
    }

    async fn redact_audit_record(
        &self,
        versions: &[ObjectVersion],
        names: &NameTags,
    ) -> Result<Vec<(ObjectVersion, Removal)>> {
        let Some(key) = versions.first().and_then(|version| AuditKey::parse(&version.key)) else {
            return Ok(Vec::new());
        };
        if is_scheduled_prune(&key) {
            return Ok(Vec::new());
        }
        let parts = self.readable(versions).await?;
        let is_target = |part: &Value| {
            part["result"]["target_id"] == self.owner.id()
                || part["request"]["target"]
                    .as_str()
                    .is_some_and(|target| self.is_named_by(target, names))
        };
        // A user's OneDrive and mailbox have the same id and names, and are erased apart.
        let is_of_other_workload = |part: &Value| {
            let owner = owner_in(part).or_else(|| owner_in(&part["result"]));
            owner.is_some_and(|owner| owner.workload() != self.owner.workload())
        };
        let edit = if parts
            .iter()
            .any(|part| self.is_about_owner(part) || self.is_about_owner(&part["result"]))
        {
            remove_details
        } else if parts.iter().any(is_target) && !parts.iter().any(is_of_other_workload) {
            remove_target
        } else {
            return Ok(Vec::new());
        };
        let mut superseded = Vec::new();
        for part in ["began", "ended"] {
            superseded.extend(
                self.replace_all_versions(&key.object(part), |part| edit(part, self.owner.id()))
                    .await?,
            );
        }
        Ok(superseded)
    }

    async fn redact_report(
        &self,
        versions: &[ObjectVersion],
        names: &NameTags,
    ) -> Result<Vec<(ObjectVersion, Removal)>> {
        let edit = |report: &mut Value| self.remove_mentions(report, names);
        let reports = self.readable(versions).await?;
        match versions.first() {
            Some(version) if reports.iter().any(|report| edited(report, edit) != *report) => {
                self.replace_all_versions(&version.key, edit).await
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Removes from every list the entries that are about the owner.
    fn remove_mentions(&self, value: &mut Value, names: &NameTags) {
        match value {
            Value::Array(entries) => {
                entries.retain(|entry| match entry {
                    Value::String(line) => !self.is_named_by(line, names),
                    entry => !self.is_about_owner(entry),
                });
                entries.iter_mut().for_each(|entry| self.remove_mentions(entry, names));
            }
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.remove_mentions(field, names))
            }
            _ => {}
        }
    }

    fn is_about_owner(&self, value: &Value) -> bool {
        owner_in(value).as_ref() == Some(&self.owner)
    }

    /// Returns whether the text is, or has among its words, the owner's id or one of its names.
    fn is_named_by(&self, text: &str, names: &NameTags) -> bool {
        let words = text
            .split_whitespace()
            .map(|word| word.trim_matches([':', ',', '.', ';', '"', '(', ')']));
        words.chain([text]).any(|word| {
            word.eq_ignore_ascii_case(self.owner.id())
                || self.tag_of_name(word).is_ok_and(|tag| names.0.contains(&tag))
        })
    }

    fn tag_of_name(&self, name: &str) -> Result<String> {
        self.key.tag(&fold_name(&bare_name(name)))
    }

    /// Leaves an edited copy of a document's newest readable version as its only one.
    async fn replace_all_versions(
        &self,
        key: &str,
        edit: impl Fn(&mut Value),
    ) -> Result<Vec<(ObjectVersion, Removal)>> {
        let current = self.store.get(key).await?;
        let versions = self.store.versions_of(key).await?;
        let Some(newest) = self.readable(&versions).await?.into_iter().next() else {
            return Ok(Vec::new());
        };
        let clean = edited(&newest, edit);
        let stored = current
            .as_ref()
            .and_then(|object| self.decode::<Value>(key, object.bytes.clone()).ok());
        if stored.as_ref() != Some(&clean)
            && self.write(key, &clean, current.map(|object| object.etag)).await? == Put::Rejected
        {
            return Err(Error::unavailable(format!("{key} is being changed by another writer.")));
        }
        let mut older = self.store.versions_of(key).await?;
        older.retain(|version| !version.is_latest);
        if older.is_empty() {
            return Ok(Vec::new());
        }
        let removals = self.store.delete_versions(&older).await?;
        Ok(older.into_iter().zip(removals).collect())
    }

    /// Returns what the versions hold, without those that are damaged.
    async fn readable(&self, versions: &[ObjectVersion]) -> Result<Vec<Value>> {
        let mut documents = Vec::new();
        for version in versions.iter().filter(|version| !version.is_delete_marker) {
            match self.read_version(version).await {
                Err(error) if error.is_unreadable() => {}
                document => documents.extend(document?),
            }
        }
        Ok(documents)
    }
}

/// A tenant's run names owners by id and a prune holds no path. They are most of the trail, and
/// need not be read.
fn is_scheduled_prune(key: &AuditKey) -> bool {
    key.operation == "prune"
        && key.id.rsplit_once('.').is_some_and(|(_, child)| child.contains("-prune-"))
}

/// Returns the owner that a JSON object names among its fields.
fn owner_in(value: &Value) -> Option<Owner> {
    #[derive(Deserialize)]
    struct About {
        #[serde(flatten)]
        owner: Owner,
    }
    value.is_object().then(|| About::deserialize(value).ok())?.map(|about| about.owner)
}

fn edited(document: &Value, edit: impl Fn(&mut Value)) -> Value {
    let mut copy = document.clone();
    edit(&mut copy);
    copy
}

/// Redacts either object of an audit record that is about the owner.
fn remove_details(part: &mut Value, _owner_id: &str) {
    edit_fields(part, |fields| {
        fields.retain(|name, value| {
            value.is_number() || value.is_boolean() || KEPT_FIELDS.contains(&name.as_str())
        });
    });
    if let Some(message) = part.pointer_mut("/error/message") {
        *message = REMOVED_MESSAGE.into();
    }
}

/// Redacts the record of a restore of someone else's data to the owner.
fn remove_target(part: &mut Value, owner_id: &str) {
    edit_fields(part, |fields| {
        fields.remove("destination");
        if let Some(target) = fields.get_mut("target") {
            *target = owner_id.into();
        }
    });
}

/// Edits a record's request or its result. A record whose request has lost something says so.
fn edit_fields(part: &mut Value, edit: impl Fn(&mut Map<String, Value>)) {
    let Value::Object(part) = part else { return };
    if let Some(Value::Object(result)) = part.get_mut("result") {
        edit(result);
    }
    if let Some(Value::Object(request)) = part.get_mut("request") {
        let before = request.clone();
        edit(request);
        if *request != before {
            part.insert("redacted".to_owned(), true.into());
        }
    }
}
