//! Which of a tenant's users and sites are backed up. A pattern that matches a user covers both
//! their OneDrive and their mailbox, unless it names a workload.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use wildmatch::WildMatch;

use super::{DirectorySite, DirectoryUser, Owner, Workload};
use crate::error::{Error, Result};
use crate::pasted::{self, SiteLink};

const MAX_PATTERN_BYTES: usize = 1024;

/// Everyone that `include` matches, or everyone if it is empty, except those that `exclude`
/// matches.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// Only these.
    pub include: Vec<OwnerPattern>,
    /// Never these.
    pub exclude: Vec<OwnerPattern>,
    /// Only these kinds of data. Empty for all.
    pub workloads: Vec<Workload>,
}

impl Selection {
    /// Selects by these patterns.
    pub fn new(include: Vec<OwnerPattern>, exclude: Vec<OwnerPattern>) -> Self {
        Self { include, exclude, workloads: Vec::new() }
    }

    /// Whether a user's OneDrive or mailbox is selected.
    pub fn has_user(&self, user: &DirectoryUser) -> bool {
        self.has(&Aliases::from(user))
    }

    /// Whether a site is selected.
    pub fn has_site(&self, site: &DirectorySite) -> bool {
        self.has(&Aliases::from(site))
    }

    /// Whether an owner is selected by the `names` that it had at its last backup.
    pub(crate) fn has_owner(&self, owner: &Owner, names: &[String]) -> bool {
        self.covers(owner.workload()) && self.has_in(&Aliases::of(owner, names), owner.workload())
    }

    /// Whether a user's data of one workload is selected.
    pub(crate) fn has_user_in(&self, user: &DirectoryUser, workload: Workload) -> bool {
        self.has_in(&Aliases::from(user), workload)
    }

    /// Returns the workloads in which someone can be selected. The others need not be listed.
    pub(crate) fn covered_workloads(&self) -> Vec<Workload> {
        let is_chosen =
            |workload: &Workload| self.workloads.is_empty() || self.workloads.contains(workload);
        let is_included = |workload: &Workload| {
            self.include.is_empty() || self.include.iter().any(|it| it.is_for(*workload))
        };
        let is_not_excluded =
            |workload: &Workload| !self.exclude.iter().any(|it| it.matches_all_of(*workload));
        let chosen = Workload::ALL.into_iter().filter(is_chosen);
        chosen.filter(is_included).filter(is_not_excluded).collect()
    }

    /// Whether someone can be selected in this workload.
    pub(crate) fn covers(&self, workload: Workload) -> bool {
        self.covered_workloads().contains(&workload)
    }

    /// Whether this workload is asked for by its name.
    pub(crate) fn names(&self, workload: Workload) -> bool {
        self.workloads.contains(&workload)
            || self.include.iter().any(|it| split_workload(&it.typed).0 == Some(workload))
    }

    /// Returns the reasons why the patterns must be a mistake, given everyone who was `found`.
    pub(crate) fn errors(&self, found: &[Aliases]) -> Vec<String> {
        let mut errors = self.unmatched(&self.include, "include", found);
        if errors.is_empty() && !found.iter().any(|names| self.has(names)) {
            errors.push("The patterns leave nobody to back up.".to_owned());
        }
        errors
    }

    /// Returns a warning for each exclusion that matches nobody. That is no error, because an
    /// exclusion can outlast its user or site.
    pub(crate) fn warnings(&self, found: &[Aliases]) -> Vec<String> {
        self.unmatched(&self.exclude, "exclude", found)
    }

    /// Returns a message for each pattern that matches none of those who have backups.
    pub(crate) fn unmatched_patterns(&self, stored: &[Aliases]) -> Vec<String> {
        let patterns = self.include.iter().chain(&self.exclude);
        let unmatched = patterns.filter(|it| !stored.iter().any(|names| it.matches(names)));
        let advice = "`svc list-owners` shows who has some";
        unmatched.map(|it| format!("Nobody who has backups matches '{it}'. {advice}.")).collect()
    }

    fn unmatched(&self, patterns: &[OwnerPattern], verb: &str, found: &[Aliases]) -> Vec<String> {
        let listed = self.covered_workloads();
        let is_unmatched = |pattern: &&OwnerPattern| {
            listed.iter().any(|workload| pattern.is_for(*workload))
                && !found.iter().any(|names| pattern.matches(names))
        };
        patterns
            .iter()
            .filter(is_unmatched)
            .map(|it| format!("No user or site was found to {verb} by '{it}'."))
            .collect()
    }

    /// Whether any data of the user or site with these names is selected.
    pub(crate) fn has(&self, names: &Aliases) -> bool {
        names.0.iter().any(|workload| self.has_in(names, *workload))
    }

    fn has_in(&self, names: &Aliases, workload: Workload) -> bool {
        let matches = |patterns: &[OwnerPattern]| {
            patterns.iter().any(|pattern| pattern.is_for(workload) && pattern.matches(names))
        };
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }
}

/// An address, a site's URL or path, or an id, in any case. `*` stands for any text and `?` for one
/// character. What matches a site also matches its subsites. After `drive:`, `mail:` or `site:`, it
/// matches only in that workload.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct OwnerPattern {
    typed: String,
    wildcards: WildMatch,
}

impl OwnerPattern {
    /// Whether the pattern matches any name of a user or site.
    pub(crate) fn matches(&self, names: &Aliases) -> bool {
        names.0.iter().any(|workload| self.is_for(*workload))
            && names.1.iter().any(|name| self.wildcards.matches(name))
    }

    /// Only sites have slashes, and otherwise only users have at signs.
    fn is_for(&self, workload: Workload) -> bool {
        let (named, bare) = split_workload(&self.typed);
        let could_match = match workload {
            Workload::Drive | Workload::Mail => !bare.contains('/'),
            Workload::Site => bare.contains('/') || !bare.contains('@'),
        };
        could_match && named.is_none_or(|named| named == workload)
    }

    fn matches_all_of(&self, workload: Workload) -> bool {
        self.is_for(workload) && matches!(split_workload(&self.typed).1, "*" | "*@*" | "https://*")
    }
}

/// Returns the workload that a pattern starts with, if any, and the rest without its wrapping.
fn split_workload(typed: &str) -> (Option<Workload>, &str) {
    let split = typed.split_once(':').and_then(|(name, rest)| {
        let named = Workload::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name))?;
        Some((Some(named), rest.trim()))
    });
    let (named, rest) = split.unwrap_or((None, typed));
    (named, pasted::unwrap(rest))
}

impl FromStr for OwnerPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let typed = text.trim().to_owned();
        let (_, bare) = split_workload(&typed);
        let folded = if bare.contains('/') {
            fold(&SiteLink::parse_lenient(bare).down_to(usize::MAX))
        } else {
            fold(bare)
        };
        if folded.is_empty() || typed.len() > MAX_PATTERN_BYTES {
            return Err(Error::invalid(format!(
                "a pattern is an address, a URL or an id of up to {MAX_PATTERN_BYTES} bytes, such \
                 as '*@example.com' or '/sites/archive-*'"
            )));
        }
        let pattern = Self { wildcards: WildMatch::new(&folded), typed };
        if !Workload::ALL.into_iter().any(|workload| pattern.is_for(workload)) {
            return Err(Error::invalid(
                "a pattern has an address after drive: or mail:, and a URL or a path after site:",
            ));
        }
        Ok(pattern)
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

/// The workloads of one user or site, and all the names by which a pattern can match it.
pub(crate) struct Aliases(&'static [Workload], Vec<String>);

impl From<&DirectoryUser> for Aliases {
    fn from(user: &DirectoryUser) -> Self {
        Self(
            &[Workload::Drive, Workload::Mail],
            user.user_principal_name
                .iter()
                .chain(&user.mail)
                .chain([&user.id])
                .map(|name| fold(name))
                .collect(),
        )
    }
}

impl From<&DirectorySite> for Aliases {
    fn from(site: &DirectorySite) -> Self {
        let link = SiteLink::parse_lenient(site.web_url.as_deref().unwrap_or_default());
        let ancestors =
            (link.collection_depth()..=link.names.len()).map(|depth| link.down_to(depth));
        let with_paths = ancestors.flat_map(|url| [fold(&url[link.host.len()..]), fold(&url)]);
        Self(
            &[Workload::Site],
            with_paths.chain([fold(&site.id)]).filter(|name| !name.is_empty()).collect(),
        )
    }
}

impl Aliases {
    /// Returns those of an owner that has these addresses, or this URL.
    pub(crate) fn of(owner: &Owner, names: &[String]) -> Self {
        if owner.workload() == Workload::Site {
            return Self::from(&DirectorySite::unlisted(owner.id(), names.first().cloned()));
        }
        let names = names.iter().map(|name| fold(name)).chain([fold(owner.id())]);
        Self(&[Workload::Drive, Workload::Mail], names.collect())
    }
}

fn fold(name: &str) -> String {
    name.to_lowercase().nfc().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn selection(include: &[&str], exclude: &[&str]) -> Selection {
        let parse =
            |patterns: &[&str]| patterns.iter().map(|pattern| pattern.parse().unwrap()).collect();
        Selection::new(parse(include), parse(exclude))
    }

    #[test]
    fn a_user_goes_by_either_address_or_the_id_and_exclusion_wins() {
        let ada =
            json!({"id": "A1", "userPrincipalName": "Ada@example.com", "mail": "a.o@mail.example"});
        let ada: DirectoryUser = from_value(ada).unwrap();
        for pattern in [
            " ADA@example.com ",
            "*@mail.example",
            "a1",
            "ad?@*",
            "*",
            "Ada, R/D <ada@example.com>",
            "mailto:ada@example.com",
        ] {
            assert!(selection(&[pattern], &[]).has_user(&ada), "{pattern}");
            assert!(!selection(&["*"], &[pattern]).has_user(&ada), "{pattern}");
        }
        assert!(selection(&[], &["ada", "da@example.com", "https://*"]).has_user(&ada));
        assert!(!selection(&["bob@example.com"], &[]).has_user(&ada));
    }

    #[test]
    fn a_pattern_that_names_a_workload_matches_only_there() {
        let ada: DirectoryUser =
            from_value(json!({"id": "A1", "userPrincipalName": "ada@example.com"})).unwrap();
        for (selection, expected) in [
            (selection(&[], &["Mail:ada@*"]), [true, false]),
            (selection(&["mail: <ada@example.com>"], &[]), [false, true]),
            (selection(&["drive:*", "mail:bob@*"], &[]), [true, false]),
            (selection(&["site:*"], &[]), [false, false]),
        ] {
            let has = [Workload::Drive, Workload::Mail].map(|it| selection.has_user_in(&ada, it));
            assert_eq!((has, selection.has_user(&ada)), (expected, expected.contains(&true)));
        }
        assert_eq!(
            selection(&[], &["mail:*"]).covered_workloads(),
            [Workload::Drive, Workload::Site]
        );
        for wrong in ["mail:", "mail:/sites/a", "site:ada@example.com"] {
            assert!(wrong.parse::<OwnerPattern>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn what_matches_a_site_matches_its_subsites_and_no_other_site() {
        let paths =
            ["", "/news", "/sites/r%C3%A9seau", "/sites/r%C3%A9seau/old", "/sites/r%C3%A9seau2"];
        let site = |path| {
            from_value(json!({"id": "h,1,2", "webUrl": format!("https://x.example{path}")}))
                .unwrap()
        };
        for (pattern, matched) in [
            ("https://X.example/", &paths[..2]),
            ("https://x.example/sites/R%C3%A9seau/?web=1", &paths[2..4]),
            ("/sites/re\u{301}seau", &paths[2..4]),
            ("<https://x.example/sites/réseau/SitePages/Home.aspx#top>", &paths[2..4]),
            (
                "https://x.example/sites/réseau/Plans/Forms/AllItems.aspx?id=%2Fsites&p=1",
                &paths[2..4],
            ),
            (
                "https://x.example/:w:/r/sites/réseau/old/Shared%20Documents/a.docx?d=1",
                &paths[3..4],
            ),
            ("https://x.example/:f:/s/réseau2/EaBc?e=1", &paths[4..]),
            ("/sites/r?seau?", &paths[4..]),
            ("/sites/réseau/misspelt", &[]),
            ("/sites/*", &paths[2..]),
            ("https://*", &paths[..]),
            ("*/old", &paths[3..4]),
        ] {
            let found: Vec<_> = paths
                .into_iter()
                .filter(|path| selection(&[pattern], &[]).has_site(&site(*path)))
                .collect();
            assert_eq!(found, matched, "{pattern}");
        }
        for empty in ["", " ", "/", "https://"] {
            let error = empty.parse::<OwnerPattern>().unwrap_err().to_string();
            assert!(error.starts_with("a pattern is an address"), "{empty:?}: {error}");
        }
    }
}
