//! Matching the libraries of a snapshot with those of the site that it is restored to.

use std::collections::{BTreeMap, HashSet};

use super::new_library::NewLibrary;
use super::{DriveTarget, free_subfolder};
use crate::error::{Error, Result};
use crate::format::{DriveInfo, Manifest, fold_name};
use crate::model::{Conflict, RestoreOptions};
use crate::repository::DriveSelection;
use crate::util::shell_word;

/// The site that is restored to.
pub struct TargetSite<'a> {
    /// There is at least one besides Site Assets.
    pub libraries: &'a [DriveInfo],
    /// `None` if only an attempt can tell.
    pub may_make_libraries: Option<bool>,
}

/// Why a library goes where it does, from the surest reason down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    Mapped,
    SameId,
    SameName,
    SameUrl,
    Missing,
}

/// Where one library of the snapshot goes.
struct LibraryMatch<'a> {
    source: &'a DriveInfo,
    has_files: bool,
    rule: Rule,
    /// `None` if the target lacks it.
    live: Option<&'a DriveInfo>,
    name: &'a str,
    /// Equal for two matches that lead to the same library.
    place: String,
    subfolder: Option<String>,
}

impl<'a> TargetSite<'a> {
    /// Returns for each selection where it goes, or why it can go nowhere. Fails if the options map
    /// a library that the snapshot lacks.
    pub fn targets(
        &self,
        options: &'a RestoreOptions,
        manifest: &'a Manifest,
        selections: &[DriveSelection],
    ) -> Result<Vec<Result<DriveTarget, String>>> {
        let mapped = mapped_names(options, manifest)?;
        let mut matches = Vec::new();
        let mut unmatched = BTreeMap::new();
        for tree in &manifest.drives {
            let source = &tree.drive;
            match self.match_for(source, mapped.get(source.id.as_str()).copied()) {
                Ok(found) => {
                    matches.push(LibraryMatch { has_files: tree.totals.files > 0, ..found })
                }
                Err(why) => drop(unmatched.insert(&source.id, why)),
            }
        }
        // All of the snapshot counts here, so that a filter does not change where a file lands.
        give_subfolders(&mut matches);
        let is_selected = |id: &str| selections.iter().any(|it| it.tree.drive.id == id);
        matches.retain(|found| is_selected(&found.source.id));
        let only_choice = self.only_choice(manifest);
        let target_of = |selection: &DriveSelection| {
            let id = &selection.tree.drive.id;
            match matches.iter().position(|found| found.source.id == *id) {
                Some(index) => {
                    check_rivals(&matches, index)?;
                    self.target_for(&matches[index], only_choice, options.conflict_behavior)
                }
                None => Err(unmatched.get(id).cloned().unwrap_or_default()),
            }
        };
        Ok(selections.iter().map(target_of).collect())
    }

    /// Finds the library that `source` is mapped to, or else itself or the one of its name. Names
    /// are translated, and URLs are not.
    fn match_for(
        &self,
        source: &'a DriveInfo,
        mapped: Option<&'a str>,
    ) -> Result<LibraryMatch<'a>, String> {
        let (id, name, url_name) = match mapped {
            Some(name) => (name, name, name),
            None => (&*source.id, &*source.name, &*source.url_name),
        };
        let (rule, live) = match find(self.libraries.iter(), id, name, url_name) {
            None => (Rule::Missing, None),
            Some((rule, found)) => match found[..] {
                [library] => (rule, Some(library)),
                _ => return Err(format!("the target site has several libraries called {name}")),
            },
        };
        Ok(LibraryMatch {
            source,
            has_files: false,
            rule: if mapped.is_some() { Rule::Mapped } else { rule },
            live,
            name: live.map_or(name, |library| &library.name),
            place: live.map_or_else(|| format!("/{}", fold_name(name)), |it| it.id.clone()),
            subfolder: None,
        })
    }

    /// Nobody counts Site Assets among a site's libraries, and its files belong in no other.
    fn visible(&self) -> impl Iterator<Item = &'a DriveInfo> + Clone {
        self.libraries.iter().filter(|library| !library.is_site_assets())
    }

    /// Returns the target's only library, if the snapshot has files in no more than one.
    fn only_choice(&self, manifest: &Manifest) -> Option<&'a DriveInfo> {
        let trees = manifest.drives.iter();
        let filled = trees.filter(|tree| tree.totals.files > 0 && !tree.drive.is_site_assets());
        self.visible().next().filter(|_| filled.count() <= 1 && self.visible().count() == 1)
    }

    fn target_for(
        &self,
        found: &LibraryMatch<'_>,
        only_choice: Option<&DriveInfo>,
        conflict: Conflict,
    ) -> Result<DriveTarget, String> {
        let subfolder = found.subfolder.clone();
        if let Some(library) = found.live {
            return Ok(DriveTarget { subfolder, ..DriveTarget::named(library) });
        }
        let fallback =
            only_choice.filter(|_| found.rule != Rule::Mapped && !found.source.is_site_assets());
        let names: Vec<&str> = self.libraries.iter().map(|it| it.name.as_str()).collect();
        // The default library is the likeliest to have the site's own permissions.
        let like = self.visible().find(|it| it.is_at("SharedDocuments"));
        let like = like.or_else(|| self.visible().next());
        let library = NewLibrary {
            name: found.name.to_owned(),
            stored_name: found.source.name.clone(),
            others: names.join(", "),
            like: like.map(|library| library.id.clone()).unwrap_or_default(),
            fallback: fallback.filter(|_| self.may_make_libraries.is_none()).cloned(),
            is_in_doubt: self.may_make_libraries.is_none(),
        };
        match (self.may_make_libraries, fallback) {
            (Some(false), Some(only)) => Ok(DriveTarget::instead_of(found.name, only)),
            (Some(false), None) => Err(library.why_not_allowed()),
            // Whoever has agreed to a plan must not find other files overwritten than it showed.
            (None, Some(only)) if conflict == Conflict::Replace => {
                Ok(DriveTarget::instead_of(found.name, only))
            }
            _ => Ok(DriveTarget {
                drive_id: String::new(),
                root_path: format!("/{}", library.name),
                subfolder,
                new_library: Some(library),
                warning: None,
            }),
        }
    }
}

/// Returns the libraries with this id, or else those with this name, or else those at this URL.
fn find<'a>(
    libraries: impl Iterator<Item = &'a DriveInfo> + Clone,
    id: &str,
    name: &str,
    url_name: &str,
) -> Option<(Rule, Vec<&'a DriveInfo>)> {
    let (name, url_name) = (fold_name(name), fold_name(url_name));
    let is_same = |ours: &str, folded: &str| !ours.is_empty() && fold_name(ours) == folded;
    let fits = |library: &DriveInfo, rule| match rule {
        Rule::SameId => library.id == id,
        Rule::SameName => is_same(&library.name, &name),
        _ => is_same(&library.url_name, &url_name),
    };
    [Rule::SameId, Rule::SameName, Rule::SameUrl].into_iter().find_map(|rule| {
        let found: Vec<_> = libraries.clone().filter(|library| fits(library, rule)).collect();
        (!found.is_empty()).then_some((rule, found))
    })
}

/// Returns the name that the options give each library of the snapshot, by its id.
fn mapped_names<'a>(
    options: &'a RestoreOptions,
    manifest: &'a Manifest,
) -> Result<BTreeMap<&'a str, &'a str>> {
    let mut mapped = BTreeMap::new();
    for (number, (old, new)) in (1..).zip(&options.libraries) {
        let stored = manifest.drives.iter().map(|tree| &tree.drive);
        let Some((_, sources)) = find(stored, old.trim(), old, old) else {
            return Err(Error::unmatched_library(number, &manifest.snapshot_id));
        };
        for source in sources {
            if mapped.insert(source.id.as_str(), new.trim()).is_some() {
                return Err(Error::library_mapped_twice(number));
            }
        }
    }
    Ok(mapped)
}

/// Gives a library a folder of its own, if it is mapped to one that another goes into as well.
fn give_subfolders(matches: &mut [LibraryMatch<'_>]) {
    let mut taken = HashSet::new();
    for index in 0..matches.len() {
        let ours = &matches[index];
        let shares_it = |other: &LibraryMatch<'_>| {
            other.has_files && other.place == ours.place && other.source.id != ours.source.id
        };
        if ours.rule == Rule::Mapped
            && fold_name(&ours.source.name) != fold_name(ours.name)
            && matches.iter().any(shares_it)
        {
            matches[index].subfolder = free_subfolder(&ours.source.name, &mut taken);
        }
    }
}

/// The files of two libraries would be mixed up in one, and could overwrite each other. The surer
/// match gets it.
fn check_rivals(matches: &[LibraryMatch<'_>], index: usize) -> Result<(), String> {
    let ours = &matches[index];
    let fills_root = |found: &LibraryMatch<'_>| found.has_files && found.subfolder.is_none();
    let outranks = |(its_index, other): &(usize, &LibraryMatch<'_>)| {
        fills_root(other)
            && other.place == ours.place
            && (other.rule, *its_index) < (ours.rule, index)
    };
    match matches.iter().enumerate().find(outranks) {
        Some((_, other)) if fills_root(ours) => Err(format!(
            "the snapshot's library {} goes into {}; name another for this one with `--library {}`",
            other.source.name,
            ours.name,
            shell_word(&format!("{}=NAME", ours.source.name))
        )),
        _ => Ok(()),
    }
}
