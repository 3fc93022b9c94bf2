//! `$select`, `$top` and next links, for every list but delta.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::Call;
use super::reply::{Outcome, Reply};
use crate::Refusal;
use crate::model::World;

/// The properties that `$select` names, if it was given.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection(pub Option<Vec<String>>);

impl Selection {
    pub fn of(call: &Call) -> Self {
        Self(
            call.query("select")
                .map(|names| names.split(',').map(|name| name.trim().to_owned()).collect()),
        )
    }

    /// Whether `$select` names the property explicitly.
    pub fn names(&self, property: &str) -> bool {
        self.0.iter().flatten().any(|name| name.eq_ignore_ascii_case(property))
    }

    /// Whether the property is to be sent, which it is by default.
    pub fn includes(&self, property: &str) -> bool {
        self.0.is_none() || self.names(property) || self.names("*")
    }

    /// Drops the properties that were not selected.
    pub fn apply(&self, mut value: Value) -> Value {
        if let Value::Object(properties) = &mut value {
            properties.retain(|property, _| self.includes(property));
        }
        value
    }
}

pub fn encode_token(state: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(json!(state).to_string())
}

/// Reads what [`encode_token`] wrote, or refuses with 400.
pub fn decode_token<T: DeserializeOwned>(token: &str) -> Result<T, Refusal> {
    let state =
        URL_SAFE_NO_PAD.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok());
    state.ok_or_else(|| Refusal::invalid("The token is malformed."))
}

/// The mark of the last entry on the previous page.
pub fn resume_after<M: DeserializeOwned>(call: &Call) -> Result<Option<M>, Refusal> {
    Ok(page_token(call)?.map(|(_, mark)| mark))
}

/// The generation in which the token was issued, and its mark.
fn page_token<M: DeserializeOwned>(call: &Call) -> Result<Option<(u64, M)>, Refusal> {
    call.query("skiptoken").map(|token| decode_token(&token)).transpose()
}

/// Only the code for `/users` has been reported. The other lists get that of a malformed token.
fn check_page_token(world: &World, call: &Call) -> Result<(), Refusal> {
    if page_token::<Value>(call)?.is_none_or(|(generation, _)| generation == world.page_generation)
    {
        return Ok(());
    }
    let code = if call.head.uri.path().ends_with("/users") {
        "Directory_ExpiredPageToken"
    } else {
        "invalidRequest"
    };
    Err(Refusal::new(400, code).message("The page token has expired."))
}

/// One page of `entries`, which start after [`resume_after`]. `render` gives an entry's mark and
/// JSON.
pub fn page<E, M: Serialize>(
    world: &World,
    call: &Call,
    entries: impl Iterator<Item = E>,
    render: impl Fn(E) -> (M, Value),
) -> Outcome {
    page_of(world, call, world.options.page_size, entries, render)
}

/// The same, for a list whose pages hold at most `largest` entries.
pub fn page_of<E, M: Serialize>(
    world: &World,
    call: &Call,
    largest: usize,
    entries: impl Iterator<Item = E>,
    render: impl Fn(E) -> (M, Value),
) -> Outcome {
    check_page_token(world, call)?;
    let size = call.top()?.unwrap_or(usize::MAX).min(largest).max(1);
    let mut entries = entries.peekable();
    let (marks, values): (Vec<_>, Vec<_>) = entries.by_ref().take(size).map(render).unzip();
    let mut body = json!({});
    body["value"] = values.into();
    if world.options.repeating_pages {
        let lap = call.query("lap").and_then(|lap| lap.parse().ok()).unwrap_or(0u64);
        body["@odata.nextLink"] =
            next_link(&world.graph_origin, call, "lap=", &(lap + 1).to_string()).into();
    } else if let Some(last) = marks.last().filter(|_| entries.peek().is_some()) {
        body["@odata.nextLink"] = next_link(
            &world.graph_origin,
            call,
            "skiptoken=",
            &encode_token(&(world.page_generation, last)),
        )
        .into();
    }
    Ok(Reply::json(200, &body))
}

/// The request's own URL, with a new value for one parameter.
pub fn next_link(origin: &str, call: &Call, parameter: &str, value: &str) -> String {
    let path = call.head.uri.path().replace("/getAllSites", "/oneDrive.getAllSites");
    let kept =
        call.raw_query().split('&').filter(|pair| !pair.is_empty() && !pair.contains(parameter));
    let query: String = kept.flat_map(|pair| [pair, "&"]).collect();
    format!("{origin}{path}?{query}${parameter}{value}")
}

/// One page of a list that is short enough to walk from its start.
pub fn list<E>(
    world: &World,
    call: &Call,
    entries: impl Iterator<Item = E>,
    render: impl Fn(E) -> Value,
) -> Outcome {
    let selection = Selection::of(call);
    let rest = entries.zip(1usize..).skip(resume_after(call)?.unwrap_or(0));
    page(world, call, rest, |(entry, count)| (count, selection.apply(render(entry))))
}
