//! Finds the objects that a bucket's snapshots and cursor need. It reads the documents as
//! `docs/format.md` describes them, and uses none of the code that verify, prune and replicate
//! share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use svc_shared::internals::crypto::{self, DataKey};
use svc_shared::internals::store::{Object, Store};

use super::Account;
use crate::foreign;

pub struct Needs {
    account: Account,
    key: Arc<DataKey>,
    /// The keys that each document names, by its ETag.
    named: BTreeMap<String, Vec<String>>,
}

impl Needs {
    pub fn new(account: Account, key: Arc<DataKey>) -> Self {
        Self { account, key, named: BTreeMap::new() }
    }

    /// Checks that every object that a snapshot or the cursor needs is there. Returns their keys.
    pub async fn check_nothing_is_missing(&mut self, store: &dyn Store) -> BTreeSet<String> {
        let mut roots = keys_under(store, &self.account.key("manifests", "")).await;
        let cursor = self.account.key("_meta", "delta.json");
        roots.push(cursor.clone());
        let mut needs = self.reach(store, roots).await;
        needs.remove(&cursor);
        needs
    }

    pub async fn check_nothing_is_spare(&mut self, store: &dyn Store) {
        let needs = self.check_nothing_is_missing(store).await;
        for purpose in ["manifests", "tree", "index", "data", "runs"] {
            for key in keys_under(store, &self.account.key(purpose, "")).await {
                assert!(needs.contains(&key), "{key} is there, and nothing needs it");
            }
        }
    }

    /// Returns the keys of a snapshot's manifest, pages, indexes and blobs.
    pub async fn of_snapshot(&mut self, store: &dyn Store, snapshot_id: &str) -> BTreeSet<String> {
        self.reach(store, vec![self.account.key("manifests", format!("{snapshot_id}.json"))]).await
    }

    /// Returns the keys of the blobs that a file's index names, with patches and their bases.
    pub async fn of_file(&self, store: &dyn Store, file_id: &str) -> Vec<String> {
        let key = self.account.key("index", format!("files/{file_id}.json"));
        let index = store.get(&key).await.unwrap();
        index.map(|index| self.names_in(&self.open(&key, &index))).unwrap_or_default()
    }

    async fn reach(&mut self, store: &dyn Store, mut pending: Vec<String>) -> BTreeSet<String> {
        let mut reached = BTreeSet::new();
        while let Some(key) = pending.pop() {
            if reached.contains(&key) {
                continue;
            }
            let purpose = key.split('/').nth(1).unwrap();
            let Some(object) = store.get(&key).await.unwrap() else {
                // These are written after the manifest.
                assert!(matches!(purpose, "index" | "_meta"), "{key} is needed, and is not there");
                continue;
            };
            if purpose != "data" {
                if !self.named.contains_key(&object.etag.0) {
                    self.named
                        .insert(object.etag.0.clone(), self.names_in(&self.open(&key, &object)));
                }
                pending.extend(self.named[&object.etag.0].iter().cloned());
            }
            reached.insert(key);
        }
        reached
    }

    fn open(&self, key: &str, object: &Object) -> Value {
        let scope = &key[..=key.rfind('/').unwrap()];
        let compressed = crypto::open(&self.key, scope, object.bytes.to_vec()).unwrap();
        let mut document: Value =
            serde_json::from_slice(&zstd::decode_all(&compressed[..]).unwrap()).unwrap();
        document["body"].take()
    }

    /// Returns the keys that a document refers to. A field means the same in every kind of
    /// document, so the kind does not matter.
    fn names_in(&self, body: &Value) -> Vec<String> {
        let list = |field: &str| body[field].as_array().into_iter().flatten();
        let key =
            |purpose: &str, name: &Value| name.as_str().map(|name| self.account.key(purpose, name));
        let mut names = Vec::new();
        for drive in list("drives") {
            names.extend(key("tree", &drive.get("tree").unwrap_or(drive)["root_page"]));
        }
        names.extend(list("branch").filter_map(|link| key("tree", &link["page"])));
        for record in list("leaf").map(|entry| &entry[1]).filter(|record| record["kind"] == "file")
        {
            names.extend(key("data", &record["content"]["checksum"]));
            names.push(
                self.account.key("index", format!("files/{}.json", record["id"].as_str().unwrap())),
            );
        }
        for entry in list("rows").chain(list("versions")) {
            let blobs = match entry.get("patch") {
                Some(patch) => vec![&patch["blob"], &patch["base"]],
                None => vec![entry],
            };
            names.extend(blobs.into_iter().filter_map(|blob| key("data", &blob["checksum"])));
        }
        names
    }
}

/// Lists the keys under a prefix, except the files that other programs have added.
async fn keys_under(store: &dyn Store, prefix: &str) -> Vec<String> {
    let entries = store.list(prefix, None, usize::MAX).await.unwrap().into_iter();
    entries
        .filter(|entry| entry.size != foreign::CONTENT.len() as u64)
        .map(|entry| entry.key)
        .collect()
}
