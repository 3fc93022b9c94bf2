//! `$select`, `$expand`, `$filter` and `$skip`, as Exchange reads them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::schema::{Schema, lists};
use super::{Visit, bad};
use crate::Refusal;
use crate::http::call::Call;
use crate::http::paging::{self, Selection};
use crate::http::reply::{Outcome, Reply};
use crate::http::route::unquote;
use crate::model::mailbox::{Class, property};

/// Which parts of an item a request asks for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    pub selection: Selection,
    /// The canonical ids of extended properties.
    pub properties: Vec<String>,
    pub exceptions: bool,
    pub attachments: bool,
}

/// A `$filter` that the simulator knows.
pub enum Filter {
    /// A field or an extended property, and its value.
    Equals(String, String),
    ReceivedSince(Timestamp),
}

fn unparsable(message: impl Into<String>) -> Refusal {
    bad("RequestBroker--ParseUri", message)
}

/// Reads `$select`, and refuses a name that is not among `known`.
pub fn selection(call: &Call, known: &[&str]) -> Result<Selection, Refusal> {
    let selection = Selection::of(call);
    let is_known = |name: &&String| known.iter().any(|known| known.eq_ignore_ascii_case(name));
    if let Some(name) = selection.0.iter().flatten().find(|name| *name != "*" && !is_known(name)) {
        return Err(unparsable(format!("Could not find a property named '{name}'.")));
    }
    Ok(selection)
}

/// Drops what was not selected. The id and annotations always stay.
pub fn select(selection: &Selection, mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.retain(|name, _| name == "id" || name.starts_with('@') || selection.includes(name));
    }
    value
}

impl Shape {
    /// Reads `$select` and `$expand`, or refuses with 400.
    pub fn of(call: &Call, class: Class) -> Result<Self, Refusal> {
        let links = [
            "singleValueExtendedProperties attachments",
            "singleValueExtendedProperties attachments exceptionOccurrences",
            "singleValueExtendedProperties",
        ][class as usize];
        let known = Vec::from_iter(Schema::of(class).names().chain(links.split(' ')));
        let mut shape = Self { selection: selection(call, &known)?, ..Self::default() };
        let Some(expand) = call.query("expand") else { return Ok(shape) };
        for part in split_outside_brackets(&expand) {
            let (name, inner) = part.trim().split_once('(').unwrap_or((part.trim(), ""));
            match name {
                _ if !lists(links, name) => {
                    return Err(unparsable(format!("Cannot expand {name}.")));
                }
                "attachments" => shape.attachments = true,
                "exceptionOccurrences" => shape.exceptions = true,
                _ => shape.properties.extend(property_ids(inner).ok_or_else(|| {
                    bad("ErrorInvalidProperty", "The filter must name extended properties by id.")
                })?),
            }
        }
        Ok(shape)
    }

    /// Whether nothing but ids is asked for.
    pub fn is_ids_only(&self) -> bool {
        self.properties.is_empty()
            && self.selection.0.as_ref().is_some_and(|names| *names == ["id"])
    }
}

fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    list.split(move |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    })
}

/// Reads `$filter=id eq '…' or id eq '…')`.
fn property_ids(inner: &str) -> Option<Vec<String>> {
    let clauses = inner.trim_start_matches('$').strip_prefix("filter=")?.strip_suffix(')')?;
    let id = |clause: &str| {
        let (name, literal) = clause.trim_matches(['(', ')', ' ']).split_once(" eq ")?;
        property::canonical(&unquote(literal).filter(|_| name.eq_ignore_ascii_case("id"))?)
    };
    clauses.split(" or ").map(id).collect()
}

impl Filter {
    /// Reads `$filter`, or refuses with 400.
    pub fn of(call: &Call, class: Class) -> Result<Option<Self>, Refusal> {
        let parse = |filter: String| {
            let of_mail = || Self::of_mail(&filter).filter(|_| class == Class::Mail);
            Self::of_property(&filter).or_else(of_mail).ok_or_else(|| {
                bad("BadRequest", "The filter is malformed, or is not one that is simulated.")
            })
        };
        call.query("filter").map(parse).transpose()
    }

    fn of_mail(filter: &str) -> Option<Self> {
        if let Some(time) = filter.strip_prefix("receivedDateTime ge ") {
            return time.parse().ok().map(Self::ReceivedSince);
        }
        let id = unquote(filter.strip_prefix("internetMessageId eq ")?)?;
        Some(Self::Equals("internetMessageId".into(), id))
    }

    fn of_property(filter: &str) -> Option<Self> {
        let (any, lambda) =
            filter.strip_prefix("singleValueExtendedProperties/")?.split_once('(')?;
        let (variable, test) = lambda.strip_suffix(')')?.split_once(':')?;
        let variable = Some(variable.trim()).filter(|_| any.eq_ignore_ascii_case("any"))?;
        let test = test.trim().strip_prefix(&format!("{variable}/id eq "))?;
        let (id, value) = test.split_once(&format!(" and {variable}/value eq "))?;
        Some(Self::Equals(property::canonical(&unquote(id)?)?, unquote(value)?))
    }
}

impl Visit<'_> {
    /// The size of a page: `top`, or else the preference, or else the default.
    pub(super) fn page_size(&self, top: Option<usize>) -> usize {
        let preferred =
            self.call.preference("odata.maxpagesize").and_then(|size| size.parse().ok());
        let options = &self.mailbox.options;
        top.or(preferred).unwrap_or(options.page_size).min(options.max_page_size).max(1)
    }

    /// One page of a list. Its next link counts entries, so a deletion can hide another entry.
    pub(super) fn page<E>(
        &self,
        entries: impl Iterator<Item = E>,
        render: impl Fn(E) -> Result<Value, Refusal>,
    ) -> Outcome {
        let skip = self.call.query("skip").map_or(Ok(0), |skip| skip.parse::<usize>());
        let skip = skip.map_err(|_| unparsable("$skip must be a number."))?;
        let size = self.page_size(self.call.top()?);
        let mut rest = entries.skip(skip);
        let values: Result<Vec<_>, _> = rest.by_ref().take(size).map(render).collect();
        let mut body = json!({});
        body["value"] = values?.into();
        if rest.next().is_some() {
            let skip = (skip + size).to_string();
            body["@odata.nextLink"] =
                paging::next_link(&self.graph_origin, self.call, "skip=", &skip).into();
        }
        Ok(Reply::json(200, &body))
    }
}
