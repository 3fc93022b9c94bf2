//! Settings in `svc.config.json`, and in other JSON of its form.

use std::path::Path;

use serde_json::Value;

use super::key::{self, Key};
use super::{SettingEntry, file, refuse};
use crate::error::{Error, Result};
use crate::input::{Fields, JSON_ADVICE, is_blank};

pub(super) const NAME: &str = "svc.config.json";

/// Reads a file that someone has named, and that so must exist.
pub(super) fn read_named(path: &Path) -> Result<Vec<SettingEntry>> {
    let name = path.display().to_string();
    if path.is_dir() || path.try_exists().is_ok_and(|exists| !exists) {
        return Err(refuse(
            &name,
            "is not a file. Name one with JSON in the form of svc.config.json",
        ));
    }
    file::read(path, |text| parse(text, &name))
}

/// Parses one JSON object of settings. `place` names its source in errors, which never quote a
/// value.
pub(super) fn parse(text: &str, place: &str) -> Result<Vec<SettingEntry>> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let Fields(fields) = serde_json::from_str(text).map_err(|error| malformed(&error, place))?;
    fields.iter().filter_map(|(name, value)| entry(name, value, place).transpose()).collect()
}

fn entry(name: &str, value: &Value, place: &str) -> Result<Option<SettingEntry>> {
    // Cut at the first odd character: a missing pair of quotes puts the value into the name.
    let name = name.trim_matches(is_blank);
    let shown: String =
        name.chars().take_while(|c| c.is_alphanumeric() || "_-$ ".contains(*c)).take(40).collect();
    let origin = format!("\"{shown}\" in {place}");
    let key = Key::from_name(name).or_else(|| Key::of_upkeep(name, 0)).ok_or_else(|| {
        let nearest = Key::of_upkeep(&shown, 3).or_else(|| Key::nearest(&shown));
        key::unknown(&origin, nearest, |key| format!("\"{}\"", key.name()))
    })?;
    match value {
        Value::Null => Ok(None),
        json if key.is_upkeep() => Ok(SettingEntry::new(key, &json.to_string(), origin)),
        Value::String(text) => Ok(SettingEntry::new(key, text, origin)),
        Value::Number(_) | Value::Bool(_) if !key.is_secret() => {
            // Some programs write every number with a point.
            let text = value.to_string();
            Ok(SettingEntry::new(key, text.strip_suffix(".0").unwrap_or(&text), origin))
        }
        _ => Err(refuse(&origin, "must be text in double quotes")),
    }
}

fn malformed(error: &serde_json::Error, place: &str) -> Error {
    // Unlike a syntax error, an error about a type quotes what it found.
    if error.is_data() {
        return refuse(place, r#"must hold one JSON object, such as {"tenant_id": "..."}"#);
    }
    refuse(place, &format!("is not valid JSON: {error}. {JSON_ADVICE}"))
}
