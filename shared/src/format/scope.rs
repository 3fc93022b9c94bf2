//! Matching names and paths as OneDrive does.

use std::fmt;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// Returns the form in which two names that OneDrive takes for one are equal.
pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase().nfc().collect()
}

/// Returns the names of a path with either kind of slash, each as [`fold_name`] gives it.
pub fn folded_names(path: &str) -> Vec<String> {
    Scope::parse(path).iter().flat_map(Scope::names).map(fold_name).collect()
}

/// A folder, and everything below it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scope(String);

impl Scope {
    /// Reads a path with either kind of slash. Returns `None` for the root, which is no limit at
    /// all.
    pub fn parse(path: &str) -> Option<Self> {
        let names = path.split(['/', '\\']).map(str::trim).filter(|name| !name.is_empty());
        let path: String = names.flat_map(|name| ["/", name]).collect();
        (!path.is_empty()).then(|| Self(path.nfc().collect()))
    }

    /// Returns the names of the folders on the path, from the top down.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        names(&self.0)
    }

    /// Returns whether a backup of `outer` holds all that one of `inner` does. `None` is the whole
    /// drive.
    pub fn covers(outer: Option<&Self>, inner: Option<&Self>) -> bool {
        outer.is_none_or(|outer| inner.is_some_and(|inner| outer.contains(&inner.0)))
    }

    /// Returns whether the path is the folder or lies in it.
    pub fn contains(&self, path: &str) -> bool {
        self.touches(path) && names(path).count() >= self.names().count()
    }

    /// Returns whether a file at this path is in the folder. One that has the folder's own name is
    /// not.
    pub fn holds_file(&self, path: &str) -> bool {
        self.touches(path) && names(path).count() > self.names().count()
    }

    /// Returns whether the path is in the folder, or on the way to it.
    pub fn touches(&self, path: &str) -> bool {
        self.names().zip(names(path)).all(|(ours, theirs)| fold_name(ours) == fold_name(theirs))
    }
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').skip(1)
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.contains(&other.0) && other.contains(&self.0)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::damaged;

    #[test]
    fn any_path_reads_back_as_itself_and_holds_what_lies_below_it() {
        damaged::check_text(&["/Finance/2026 Q4/Re\u{301}sume\u{301}", r" \\a\\b / c\\"], |path| {
            let Some(scope) = Scope::parse(&path) else { return };
            assert_eq!(Scope::parse(&scope.0).unwrap().0, scope.0, "{path:?}");
            assert!(scope.names().all(|name| !name.is_empty()), "{path:?}");
            assert!(
                scope.contains(&format!("{scope}/below")) && !scope.contains(&format!("{scope}x")),
                "{path:?}"
            );
        });
    }
}
