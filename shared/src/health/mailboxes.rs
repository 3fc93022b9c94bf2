//! Which users without a backup of their mail belong in a report: those who have a mailbox that
//! the application may read.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::ReportRequest;
use super::coverage::{ATTEMPTS, OwnerCoverage, OwnerPresence};
use crate::error::Error;
use crate::format::fold_name;
use crate::model::{Owner, Workload};
use crate::source::{ForbiddenMailboxes, MailGap, Presence};

const PROBES_AT_ONCE: usize = 16;
/// A first backup in another process keeps a mailbox to itself for as long as it takes.
const PROBE_TIME: Duration = Duration::from_secs(20);

impl OwnerCoverage {
    /// Asks for each selected mailbox that is not `stored`, and drops those that are missing or
    /// forbidden. If Graph fails, those that it has not confirmed are dropped, with an error.
    pub async fn keep_readable_mailboxes(
        &mut self,
        request: &ReportRequest<'_>,
        stored: &HashSet<Owner>,
    ) {
        let is_new = |owner: &Owner| owner.workload() == Workload::Mail && !stored.contains(owner);
        let mut candidates: Vec<_> = self.owners.extract_if(|owner, _| is_new(owner)).collect();
        candidates.sort_by_cached_key(|(owner, presence)| fold_name(name_of(owner, presence)));
        let mail = request.mail.briefly(ATTEMPTS);
        let mut forbidden = ForbiddenMailboxes::default();
        while !candidates.is_empty() {
            let group: Vec<_> = candidates.drain(..PROBES_AT_ONCE.min(candidates.len())).collect();
            let probes = group.iter().map(|(owner, _)| timeout(PROBE_TIME, mail.presence(owner)));
            let answers = join_all(probes).await;
            request.graph.leave_mailboxes().await;
            let is_outage = answers.len() == PROBES_AT_ONCE
                && answers.iter().all(|answer| !matches!(answer, Ok(Ok(_))));
            for ((owner, presence), answer) in group.into_iter().zip(answers) {
                match answer {
                    Ok(Ok(Presence::Missing)) => {}
                    Ok(Ok(Presence::Forbidden | Presence::Refused)) => {
                        forbidden.add(name_of(&owner, &presence))
                    }
                    Ok(Err(error)) if !error.is_final() => {
                        let error = error.essential("find out who has a mailbox", "Mail.Read");
                        self.errors.push(Error::from(error).to_string());
                    }
                    // One that is blocked or busy exists.
                    _ => _ = self.owners.insert(owner, presence),
                }
            }
            // Going on could take hours.
            if is_outage && !candidates.is_empty() {
                let rest = std::mem::take(&mut candidates).len();
                self.errors.push(format!("Exchange was not asked about {rest} more user(s)."));
            }
        }
        self.errors.dedup();
        let has_others = self.owners.iter().any(|(owner, presence)| {
            matches!((owner, presence), (Owner::Mailbox(_), OwnerPresence::Selected(_)))
        });
        match forbidden.gap(&request.selection, has_others) {
            Some(MailGap::Warning(warning)) => self.warnings.push(warning),
            Some(MailGap::Error(error)) => self.errors.push(error),
            None => {}
        }
    }
}

fn name_of<'a>(owner: &'a Owner, presence: &'a OwnerPresence) -> &'a str {
    match presence {
        OwnerPresence::Selected(profile) => {
            profile.names.first().map_or(owner.id(), String::as_str)
        }
        _ => owner.id(),
    }
}
