//! The changes in one folder of messages or contacts.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::query::{Filter, Shape};
use super::{Visit, bad};
use crate::Refusal;
use crate::http::paging::{decode_token, encode_token};
use crate::http::reply::{Outcome, Reply};
use crate::model::mailbox::{Change, ChangeKind, property};

const FILTERED_LIMIT: usize = 5000;

/// What a next link or a delta link stands for. Positions are those of the folder's journal.
#[derive(Clone, Serialize, Deserialize)]
struct Cursor {
    folder: String,
    generation: u64,
    shape: Shape,
    /// The client had everything up to here when the round began. `None` in the first round.
    known: Option<u64>,
    /// Where the first round began. It reports no earlier removal.
    began: u64,
    /// The last position that was sent.
    after: u64,
    /// Where the next round starts if changes are replayed.
    replay_from: Option<u64>,
    /// How many more entries `$top` or `$filter` allows in this round.
    allowance: usize,
    received_since: Option<jiff::Timestamp>,
    /// The next page is to be an empty one.
    pauses: bool,
}

impl Visit<'_> {
    pub(super) fn delta(&mut self, key: usize) -> Outcome {
        if self.mailbox.folders[key].shows.is_some() {
            return Err(bad("ErrorInvalidOperation", "A search folder has no delta."));
        }
        let options = self.mailbox.options;
        let start = match self.call.query("skiptoken").or(self.call.query("deltatoken")) {
            Some(token) => self.resume(key, &token)?,
            None => self.first_cursor(key)?,
        };
        let mut cursor = Cursor { pauses: options.empty_pages && !start.pauses, ..start.clone() };
        let size = if start.pauses { 0 } else { self.page_size(None).min(cursor.allowance) };
        let (mut entries, has_more) = self.changes(key, &mut cursor, size)?;
        if options.repeats {
            entries.extend(entries.clone());
        }
        let is_stuck = options.looping_links || options.repeating_pages;
        let (link, parameter) = if is_stuck || cursor.pauses || has_more && cursor.allowance > 0 {
            cursor = if is_stuck { start } else { cursor };
            ("@odata.nextLink", "skiptoken")
        } else {
            cursor = self.next_round(cursor);
            ("@odata.deltaLink", "deltatoken")
        };
        if !options.looping_links || cursor.generation == 0 {
            self.mailbox.folders[key].generation += 1;
            cursor.generation = self.mailbox.folders[key].generation;
        }
        let (origin, path) = (&self.graph_origin, self.call.head.uri.path());
        let mut body = json!({});
        body[link] = format!("{origin}{path}?${parameter}={}", encode_token(&cursor)).into();
        body["value"] = entries.into();
        Ok(Reply::json(200, &body))
    }

    fn first_cursor(&self, key: usize) -> Result<Cursor, Refusal> {
        let shape = Shape::of(self.call, self.class)?;
        if shape.properties.iter().any(|id| property::is_named(id)) {
            return Err(bad("ErrorInvalidUrlQuery", "Delta cannot expand a named property."));
        }
        let received_since = match Filter::of(self.call, self.class)? {
            Some(Filter::ReceivedSince(time)) => Some(time),
            Some(_) => return Err(bad("ErrorInvalidUrlQuery", "Delta cannot filter on that.")),
            None => None,
        };
        let limit = received_since.map_or(usize::MAX, |_| FILTERED_LIMIT);
        Ok(Cursor {
            folder: self.mailbox.folder_id(key),
            generation: 0,
            shape,
            known: None,
            began: self.mailbox.position,
            after: 0,
            replay_from: None,
            allowance: self.call.top()?.unwrap_or(usize::MAX).min(limit),
            received_since,
            pauses: false,
        })
    }

    fn resume(&self, key: usize, token: &str) -> Result<Cursor, Refusal> {
        let cursor = decode_token::<Cursor>(token).ok();
        let cursor = cursor
            .filter(|cursor| cursor.folder == self.mailbox.folder_id(key))
            .ok_or_else(|| bad("ErrorInvalidSyncStateData", "The token is not valid here."))?;
        let (folder, options) = (&self.mailbox.folders[key], &self.mailbox.options);
        let dead = folder.generation.saturating_sub(options.live_tokens);
        if cursor.generation <= dead.max(folder.reset_generation) {
            let (status, code) = options.dead_token;
            return Err(Refusal::new(status, code).message("The sync state is not found."));
        }
        Ok(cursor)
    }

    fn next_round(&self, cursor: Cursor) -> Cursor {
        let now = self.mailbox.position;
        let after = cursor.replay_from.filter(|_| self.mailbox.options.replays).unwrap_or(now);
        Cursor {
            known: Some(after),
            after,
            replay_from: Some(now),
            allowance: usize::MAX,
            ..cursor
        }
    }

    /// Up to `size` entries, and whether there are more. What changes meanwhile joins the round.
    fn changes(
        &self,
        key: usize,
        cursor: &mut Cursor,
        size: usize,
    ) -> Result<(Vec<Value>, bool), Refusal> {
        let mut entries = Vec::new();
        let journal = self.mailbox.folders[key].journal.range(cursor.after.saturating_add(1)..);
        for (&position, change) in journal {
            if !self.is_reported(cursor, position, change) {
                continue;
            }
            if entries.len() == size {
                return Ok((entries, true));
            }
            entries.push(self.change_json(cursor, change)?);
            cursor.after = position;
            cursor.allowance -= 1;
        }
        Ok((entries, false))
    }

    fn is_reported(&self, cursor: &Cursor, position: u64, change: &Change) -> bool {
        let received = self.mailbox.items[change.key].received;
        match change.kind {
            ChangeKind::Removal => position > cursor.began,
            _ if cursor.received_since.is_some_and(|since| received < since) => false,
            ChangeKind::Arrival => cursor.known.is_none() || self.mailbox.options.arrivals_reported,
            _ => !self.is_only_read(cursor, change) || cursor.shape.selection.includes("isRead"),
        }
    }

    /// Whether the client has everything of an item but its read state.
    fn is_only_read(&self, cursor: &Cursor, change: &Change) -> bool {
        cursor.known.is_some_and(|known| self.mailbox.items[change.key].content_position <= known)
    }

    fn change_json(&self, cursor: &Cursor, change: &Change) -> Result<Value, Refusal> {
        let mailbox = &*self.mailbox;
        let item = &mailbox.items[change.key];
        let id = mailbox.item_id(change.key.into(), self.moves_in_id(change.moves));
        let mut json = if change.kind == ChangeKind::Removal {
            json!({ "id": id, "@removed": { "reason": "deleted" } })
        } else if mailbox.options.partial_reads && self.is_only_read(cursor, change) {
            let folder = mailbox.folder_id(item.folder);
            json!({ "id": id, "isRead": item.fields["isRead"], "parentFolderId": folder })
        } else {
            self.entry(change.key, &cursor.shape)?
        };
        if json["@odata.type"].is_null() {
            let name = ["message", "event", "contact"][self.class as usize];
            json["@odata.type"] = format!("#microsoft.graph.{name}").into();
        }
        Ok(json)
    }
}
