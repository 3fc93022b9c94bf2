//! The ids of extended properties.

pub const FLAGS: &str = "Integer 0x0E07";
pub const SIZE: &str = "Integer 0x0E08";
pub const RECEIVED: &str = "SystemTime 0x0E06";
pub const SENT: &str = "SystemTime 0x0039";
pub const IN_REPLY_TO: &str = "String 0x1042";
pub const REFERENCES: &str = "String 0x1039";
pub const THREAD_INDEX: &str = "Binary 0x0071";
pub const MESSAGE_CLASS: &str = "String 0x001A";

const TYPES: &[&str] =
    &["Binary", "Boolean", "CLSID", "Double", "Integer", "Long", "Short", "String", "SystemTime"];

/// One spelling for all that name the same property; `None` if the id is malformed.
pub fn canonical(id: &str) -> Option<String> {
    let (kind, rest) = id.split_once(' ')?;
    let kind = TYPES.iter().find(|known| known.eq_ignore_ascii_case(kind))?;
    if let Some(tag) = rest.strip_prefix("0x") {
        return Some(format!("{kind} 0x{:04X}", u16::from_str_radix(tag, 16).ok()?));
    }
    let (set, name) = rest.strip_prefix('{')?.split_once("} ")?;
    let is_guid = set.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && set.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    let is_named = name.starts_with("Name ") || name.starts_with("Id 0x");
    (is_guid && is_named).then(|| format!("{kind} {{{}}} {name}", set.to_lowercase()))
}

/// Whether a property has a name, and not a tag.
pub fn is_named(id: &str) -> bool {
    id.contains('{')
}

/// A canonical id with its tag in lower case, and without leading zeros.
pub fn shortened(id: &str) -> String {
    match id.split_once(" 0x").filter(|_| !is_named(id)) {
        Some((kind, tag)) => format!("{kind} 0x{}", tag.trim_start_matches('0').to_lowercase()),
        None => id.into(),
    }
}
