//! Restores, each to a user of its own, judged by what the Graph simulator then shows.

use svc_graph_sim::Drive;
use svc_shared::internals::crypto::Checksum;
use svc_shared::{Action, JobReport, RestoreOptions};

use super::Simulation;
use super::snapshot::Stored;

/// A path below the folder that is restored into, with `None` for a folder.
type Entry = (String, Option<Checksum>);

pub struct Restore {
    job_id: String,
    target: Drive,
    /// Sorted. Taken at the start, since the snapshot may be removed.
    expected: Vec<Entry>,
}

impl Simulation {
    /// A restore for the job of this id to do, which the audits will look at.
    pub async fn restore(&mut self, job_id: &str, snapshot_id: &str) -> Action {
        let manifest = self.repository.manifest(snapshot_id).await.unwrap();
        let Stored { items, files, .. } =
            Stored::read(&self.repository, &manifest.drives[0], manifest.scope.as_ref()).await;
        let can_be_restored = items.into_iter().filter(|(id, item)| item.checksum.is_some() || !files.contains_key(id));
        let mut expected: Vec<Entry> = can_be_restored.map(|(_, item)| (item.path, item.checksum)).collect();
        expected.sort_by(|a, b| a.0.cmp(&b.0));

        let target = self.directory.add_user(&format!("{job_id}@example.com"));
        self.auditor.restores.push(Restore { job_id: job_id.to_owned(), target: target.drive(), expected });
        let mut options = RestoreOptions::new(snapshot_id);
        options.target = Some(target.principal_name());
        Action::Restore(options)
    }

    /// No restore has made a second folder, or a second copy of a file. One that says it is complete is exact.
    pub(super) async fn check_restores(&self) {
        for Restore { job_id, target, expected } in &self.auditor.restores {
            let listing = target.listing();
            let folders: Vec<_> = listing.keys().filter(|path| !path.contains('/')).collect();
            let is_tidy = folders.len() <= 1 && folders.iter().all(|name| name.starts_with("Restore-"));
            assert!(is_tidy, "{job_id} has made {folders:?}");
            let mut missing = expected.clone();
            for (path, entry) in &listing {
                let Some(start) = path.find('/') else { continue };
                let checksum = entry.content.as_ref().map(|content| self.model.lock().unwrap().checksum(content));
                let place = missing.iter().position(|it| it.1 == checksum && is_for(&path[start..], it, expected));
                missing.remove(place.unwrap_or_else(|| panic!("{job_id} has made {path}, which is one too many")));
            }
            if let Some(JobReport::Restore(result)) = self.report(job_id).await {
                // Folders of one name become one.
                missing.retain(|(path, checksum)| checksum.is_some() || !is_ambiguous(path, expected));
                assert!(missing.is_empty() || !result.is_complete(), "{job_id} says it is complete: {missing:?}");
                let delivered = listing.values().filter(|entry| entry.content.is_some()).count() as u64;
                assert!(result.files_restored <= delivered, "{job_id} counts files that are not there");
            }
        }
    }
}

fn is_for(path: &str, (wanted, _): &Entry, expected: &[Entry]) -> bool {
    path == wanted || is_ambiguous(wanted, expected)
}

/// A snapshot of a drive that was being edited can have two items of one name. Then one of them is numbered.
fn is_ambiguous(path: &str, expected: &[Entry]) -> bool {
    let is_within = |outer: &str| path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    expected.windows(2).any(|pair| pair[0].0 == pair[1].0 && is_within(&pair[0].0))
}
