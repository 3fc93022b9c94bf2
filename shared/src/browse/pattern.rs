//! What `find` looks for.

use std::str::FromStr;

use wildmatch::WildMatch;

use crate::error::{Error, Result};
use crate::format::{Record, fold_name, folded_names};

/// An id, a part of a name, or a name or the end of a path with wildcards. No wildcard reaches
/// across a slash.
#[derive(Clone)]
pub struct Pattern {
    typed: String,
    /// The folders directly above the name.
    folders: Vec<WildMatch>,
    name: WildMatch,
    /// Whether the path has to start at the top.
    is_anchored: bool,
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let typed = text.trim().to_owned();
        let mut folders = folded_names(text);
        let name = folders.pop().ok_or_else(|| {
            Error::invalid(
                "There is nothing to look for. Give a part of a name, or a pattern such as \
                 '*.xlsx'.",
            )
        })?;
        let is_anchored = typed.starts_with(['/', '\\']);
        let is_part_of_name = !is_anchored && folders.is_empty() && !name.contains(['*', '?']);
        let name = WildMatch::new(&if is_part_of_name { format!("*{name}*") } else { name });
        Ok(Self {
            typed,
            folders: folders.iter().map(|folder| WildMatch::new(folder)).collect(),
            name,
            is_anchored,
        })
    }
}

impl Pattern {
    /// Whether an item can come to match because a folder above it has moved.
    pub fn is_about_folders(&self) -> bool {
        self.is_anchored || !self.folders.is_empty()
    }

    /// Whether the item's id or name matches. This needs no path, which takes requests to work out.
    pub fn matches_record(&self, record: &Record) -> bool {
        record.id.eq_ignore_ascii_case(&self.typed) || self.name.matches(&fold_name(&record.name))
    }

    /// Whether the folders of `path` match. An item must pass this and [`Self::matches_record`].
    pub fn matches_folders_of(&self, path: &str) -> bool {
        let mut folders = folded_names(path);
        folders.pop();
        let Some(above) = folders.len().checked_sub(self.folders.len()) else { return false };
        (above == 0 || !self.is_anchored)
            && self
                .folders
                .iter()
                .zip(&folders[above..])
                .all(|(pattern, folder)| pattern.matches(folder))
    }
}
