//! Choosing where each drive of a snapshot is restored to.

use super::state::{Destination, DriveTarget};
use crate::error::Error;
use crate::graph::Drive;
use crate::jobs::{Admission, StepResult};
use crate::model::{Owner, RestoreOptions};
use crate::repository::{Manifest, Scope, fold_name};

pub async fn choose(
    admission: &Admission<'_>,
    options: &RestoreOptions,
    manifest: &Manifest,
) -> StepResult<Destination> {
    let folder = match &options.destination {
        Some(path) => match Scope::parse(path) {
            Some(folder)
                if folder
                    .names()
                    .any(|name| name.ends_with('.') || name.contains(['"', '*', ':', '<', '>', '?', '|'])) =>
            {
                let rule = r#"OneDrive allows none of " * : < > ? | in a name, and no dot at its end"#;
                return Err(Error::invalid(format!("The destination cannot be made: {rule}.")).into());
            }
            folder => folder.map(|folder| folder.to_string()).unwrap_or_default(),
        },
        None => admission.services.now().strftime("/Restore-%Y-%m-%dT%H-%M-%S").to_string(),
    };
    let target = match &options.target {
        Some(target) => admission.graph.resolve(manifest.owner.workload(), target).await?,
        None => manifest.owner.clone(),
    };
    let sources = manifest.drives.iter().map(|tree| &tree.drive);
    let drives = match &target {
        Owner::User(user) => {
            let primary = admission.graph.primary_drive(user).await?;
            let subfolder = |source: &Drive| (!source.is_primary).then(|| source.name.clone());
            sources
                .map(|source| Ok(DriveTarget { drive_id: primary.id.clone(), subfolder: subfolder(source) }))
                .collect()
        }
        Owner::Site(_) => {
            let libraries = admission.graph.drives(&target).await?.covered;
            if libraries.is_empty() {
                return Err(Error::not_found(format!(
                    "Nothing can be restored to {target}: it has no document library."
                ))
                .into());
            }
            let is_only_source = manifest.drives.iter().filter(|tree| tree.totals.files > 0).count() <= 1;
            let target_of = |source| library_for(source, &libraries, is_only_source);
            sources.map(|source| Ok(DriveTarget { drive_id: target_of(source)?.id.clone(), subfolder: None })).collect()
        }
    };
    Ok(Destination { target_id: target.id().to_owned(), folder, conflict: options.conflict_behavior, drives })
}

/// The library itself, or else its namesake, or else the only one there is. Names are translated, and URLs are not.
fn library_for<'a>(source: &Drive, libraries: &'a [Drive], is_only_source: bool) -> Result<&'a Drive, String> {
    let is_same = |ours: &str, theirs: &str| !ours.is_empty() && fold_name(ours) == fold_name(theirs);
    let rules: [&dyn Fn(&Drive) -> bool; 4] = [
        &|library| library.id == source.id,
        &|library| is_same(&library.name, &source.name),
        &|library| is_same(&library.url_name, &source.url_name),
        &|_| is_only_source && libraries.len() == 1,
    ];
    for rule in rules {
        match libraries.iter().filter(|library| rule(library)).collect::<Vec<_>>()[..] {
            [] => {}
            [library] => return Ok(library),
            _ => return Err(format!("the target site has several libraries called {}", source.name)),
        }
    }
    let names: Vec<&str> = libraries.iter().map(|library| library.name.as_str()).collect();
    Err(format!("the target site has no library called {}; it has {}", source.name, names.join(", ")))
}
