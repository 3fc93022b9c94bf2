//! Which of a tenant's users and sites are backed up.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use wildmatch::WildMatch;

use super::{DirectorySite, DirectoryUser, Workload};
use crate::error::{Error, Result};

const MAX_PATTERN_BYTES: usize = 1024;
/// What is directly below one of these is a site of its own, and no subsite of the root site.
const COLLECTION_PATHS: [&str; 3] = ["sites", "teams", "portals"];

/// Everyone that `include` matches, or everyone if it is empty, except those that `exclude` matches.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// Only these.
    pub include: Vec<OwnerPattern>,
    /// Never these.
    pub exclude: Vec<OwnerPattern>,
}

impl Selection {
    /// Selects by these patterns.
    pub fn new(include: Vec<OwnerPattern>, exclude: Vec<OwnerPattern>) -> Self {
        Self { include, exclude }
    }

    /// Whether a user is selected.
    pub fn has_user(&self, user: &DirectoryUser) -> bool {
        self.has(&Aliases::from(user))
    }

    /// Whether a site is selected.
    pub fn has_site(&self, site: &DirectorySite) -> bool {
        self.has(&Aliases::from(site))
    }

    /// Those in which someone can be selected, and which are therefore worth listing.
    pub(crate) fn workloads(&self) -> Vec<Workload> {
        let is_included =
            |workload: &Workload| self.include.is_empty() || self.include.iter().any(|it| it.is_for(*workload));
        [Workload::Drive, Workload::Site].into_iter().filter(is_included).collect()
    }

    pub(crate) fn has(&self, names: &Aliases) -> bool {
        let matches = |patterns: &[OwnerPattern]| patterns.iter().any(|pattern| pattern.matches(names));
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }
}

/// An address, a site's URL or path, or an id, in any case. `*` stands for any text and `?` for one character. What
/// matches a site also matches its subsites.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct OwnerPattern {
    typed: String,
    wildcards: WildMatch,
}

impl OwnerPattern {
    pub(crate) fn matches(&self, names: &Aliases) -> bool {
        self.is_for(names.0) && names.1.iter().any(|name| self.wildcards.matches(name))
    }

    /// Only sites have slashes, and otherwise only users have at signs.
    pub(crate) fn is_for(&self, workload: Workload) -> bool {
        match workload {
            Workload::Drive => !self.typed.contains('/'),
            Workload::Site => self.typed.contains('/') || !self.typed.contains('@'),
        }
    }
}

impl FromStr for OwnerPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let typed = text.trim().to_owned();
        // A browser's query string, unlike a wildcard, has an equals sign after it.
        let meant = typed.split_once('?').filter(|(_, query)| query.contains('=')).map_or(&*typed, |(url, _)| url);
        let folded = fold(meant);
        if folded.is_empty() || typed.len() > MAX_PATTERN_BYTES {
            return Err(Error::invalid(format!(
                "a pattern is an address, a URL or an id of up to {MAX_PATTERN_BYTES} bytes, such as '*@example.com' or \
                 '/sites/archive-*'"
            )));
        }
        Ok(Self { wildcards: WildMatch::new(&folded), typed })
    }
}

impl fmt::Display for OwnerPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

impl PartialEq for OwnerPattern {
    fn eq(&self, other: &Self) -> bool {
        self.typed == other.typed
    }
}

impl Eq for OwnerPattern {}

impl TryFrom<String> for OwnerPattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<OwnerPattern> for String {
    fn from(pattern: OwnerPattern) -> Self {
        pattern.typed
    }
}

/// Everything by which a pattern can mean one user or site.
pub(crate) struct Aliases(Workload, Vec<String>);

impl From<&DirectoryUser> for Aliases {
    fn from(user: &DirectoryUser) -> Self {
        Self(
            Workload::Drive,
            user.user_principal_name.iter().chain(&user.mail).chain([&user.id]).map(|name| fold(name)).collect(),
        )
    }
}

impl From<&DirectorySite> for Aliases {
    fn from(site: &DirectorySite) -> Self {
        let url = fold(site.web_url.as_deref().unwrap_or_default());
        let parts: Vec<&str> = url.split('/').collect();
        let top = if parts.len() > 2 && COLLECTION_PATHS.contains(&parts[1]) { 3 } else { 1 };
        let lineage = (top..=parts.len()).map(|length| parts[..length].join("/"));
        let with_paths = lineage.flat_map(|url| [url[parts[0].len()..].to_owned(), url]);
        Self(Workload::Site, with_paths.chain([fold(&site.id)]).filter(|name| !name.is_empty()).collect())
    }
}

/// Takes away all in which two spellings of one address or URL can differ.
fn fold(name: &str) -> String {
    let name = name.split_once("://").map_or(name, |(_, rest)| rest).trim_end_matches('/');
    percent_decode_str(name).decode_utf8_lossy().to_lowercase().nfc().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn selection(include: &[&str], exclude: &[&str]) -> Selection {
        let parse = |patterns: &[&str]| patterns.iter().map(|pattern| pattern.parse().unwrap()).collect();
        Selection::new(parse(include), parse(exclude))
    }

    #[test]
    fn a_user_goes_by_either_address_or_the_id_and_exclusion_wins() {
        let ada = json!({"id": "A1", "userPrincipalName": "Ada@example.com", "mail": "a.o@mail.example"});
        let ada: DirectoryUser = from_value(ada).unwrap();
        for pattern in [" ADA@example.com ", "*@mail.example", "a1", "ad?@*", "*"] {
            assert!(selection(&[pattern], &[]).has_user(&ada), "{pattern}");
            assert!(!selection(&["*"], &[pattern]).has_user(&ada), "{pattern}");
        }
        assert!(selection(&[], &["ada", "da@example.com", "https://*"]).has_user(&ada));
        assert!(!selection(&["bob@example.com"], &[]).has_user(&ada));
    }

    #[test]
    fn what_matches_a_site_matches_its_subsites_and_no_other_site() {
        let paths = ["", "/news", "/sites/r%C3%A9seau", "/sites/r%C3%A9seau/old", "/sites/r%C3%A9seau2"];
        let site = |path| from_value(json!({"id": "h,1,2", "webUrl": format!("https://x.example{path}")})).unwrap();
        for (pattern, matched) in [
            ("https://X.example/", &paths[..2]),
            ("https://x.example/sites/R%C3%A9seau/?web=1", &paths[2..4]),
            ("/sites/re\u{301}seau", &paths[2..4]),
            ("/sites/*", &paths[2..]),
            ("https://*", &paths[..]),
            ("*/old", &paths[3..4]),
        ] {
            let found: Vec<_> =
                paths.into_iter().filter(|path| selection(&[pattern], &[]).has_site(&site(*path))).collect();
            assert_eq!(found, matched, "{pattern}");
        }
        assert!(["", " ", "/", "https://"].iter().all(|pattern| pattern.parse::<OwnerPattern>().is_err()));
    }
}
