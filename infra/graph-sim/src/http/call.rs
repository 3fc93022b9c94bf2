//! A request that has been read in full.

use axum::http::request::Parts;
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::Refusal;

pub struct Call {
    pub head: Parts,
    pub body: Bytes,
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub fn raw_query(&self) -> &str {
        self.head.uri.query().unwrap_or_default()
    }

    /// Returns a query parameter. As in Graph, its case and its `$` do not matter.
    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.raw_query().as_bytes());
        pairs
            .find(|(key, _)| key.trim_start_matches('$').eq_ignore_ascii_case(name))
            .map(|(_, value)| value.into())
    }

    /// Returns `$top`, or refuses with 400 if it is not a positive number.
    pub fn top(&self) -> Result<Option<usize>, Refusal> {
        let parse = |top: String| top.parse().ok().filter(|&top| top > 0);
        self.query("top")
            .map(|top| {
                parse(top).ok_or_else(|| Refusal::invalid("$top must be a positive number."))
            })
            .transpose()
    }

    /// Whether any `Prefer` header names this preference.
    pub fn prefers(&self, preference: &str) -> bool {
        self.preferences().any(|value| value.eq_ignore_ascii_case(preference))
    }

    /// Returns the value of a preference such as `IdType="ImmutableId"`, without its quotes.
    pub fn preference(&self, name: &str) -> Option<&str> {
        let mut pairs = self.preferences().filter_map(|preference| preference.split_once('='));
        let (_, value) = pairs.find(|(given, _)| given.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches('"'))
    }

    fn preferences(&self) -> impl Iterator<Item = &str> {
        let values =
            self.head.headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split([',', ';'])).map(str::trim)
    }

    /// Parses the JSON body, or refuses with 400. No body reads as `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let body = if self.body.is_empty() { b"{}" } else { &self.body[..] };
        serde_json::from_slice(body)
            .map_err(|error| Refusal::invalid(format!("The body is malformed: {error}.")))
    }
}
