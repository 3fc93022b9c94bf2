//! Finds whose backups a restore reads, and whom it writes to. After a disaster, one name can mean
//! both: a new site may have the URL of the deleted one.

use super::{
    ambiguous, briefly, inner_link, is_unknown, leads_inside, other_owners, owners_recorded_as,
    reconcile_exactly, settle,
};
use crate::error::{Error, ErrorKind, NAME, Result, TARGET};
use crate::graph::Graph;
use crate::model::{Owner, RestoreOptions, Workload};
use crate::pasted;
use crate::repository::Bucket;
use crate::source::{SourceError, SourceResult, is_name, owner_by_id};

/// Returns the owner whose backups are restored. Fails if the name is unknown, or has changed hands
/// and the options do not show which owner is meant. `graph` is that of the target's tenant.
pub async fn restore_source(
    bucket: &Bucket,
    graph: &Graph,
    workload: Workload,
    reference: &str,
    options: &RestoreOptions,
) -> SourceResult<Owner> {
    if options.target_tenant.is_some() {
        return Ok(recorded_source(bucket, workload, reference, options).await?);
    }
    let lookup =
        briefly(graph, |graph| async move { graph.resolve(workload, reference).await }).await;
    let is_site_url = workload == Workload::Site && is_name(workload, reference);
    if !is_site_url || leads_inside(workload, reference, &lookup) {
        return reconcile_exactly(bucket, workload, reference, lookup).await;
    }
    let others = other_owners(bucket, workload, reference, &lookup).await?;
    let holder = lookup.as_ref().ok().map(|holder| &holder.owner);
    if others.len() + usize::from(holder.is_some()) < 2 {
        return settle(bucket, lookup, &others).await;
    }
    let target = restore_target(bucket, graph, workload, options).await?;
    let is_into_holder = target.is_some() && target.as_ref() == holder;
    Ok(SitesAtUrl { bucket, holder, former: &others }.choose(options, is_into_holder).await?)
}

/// Goes by the backups alone, since their tenant may be gone.
async fn recorded_source(
    bucket: &Bucket,
    workload: Workload,
    reference: &str,
    options: &RestoreOptions,
) -> Result<Owner> {
    let reference = pasted::unwrap(reference);
    if !is_name(workload, reference) {
        return owner_by_id(workload, reference);
    }
    let owners = owners_recorded_as(bucket, workload, reference).await?;
    match &owners[..] {
        [] => Err(Error::not_found(format!(
            "No backups are recorded under {NAME}: `svc list-owners` shows who has some."
        ))),
        [owner] => Ok(owner.clone()),
        former if workload == Workload::Site => {
            SitesAtUrl { bucket, holder: None, former }.choose(options, false).await
        }
        _ => Err(ambiguous(bucket, None, &owners).await?),
    }
}

/// Returns the owner that the options name as the target, if they name one. `graph` is that of the
/// target's tenant, and has to answer.
pub async fn restore_target(
    bucket: &Bucket,
    graph: &Graph,
    workload: Workload,
    options: &RestoreOptions,
) -> SourceResult<Option<Owner>> {
    let Some(reference) = &options.target else { return Ok(None) };
    let workload = if options.into_onedrive { Workload::Drive } else { workload };
    let lookup = graph.resolve(workload, reference).await;
    let is_inner = leads_inside(workload, reference, &lookup);
    let owner = match lookup {
        Ok(live) if is_inner => Err(inner_link(&live.owner).into()),
        // The names in the backups say nothing of another tenant.
        lookup if options.target_tenant.is_some() => lookup.map(|live| live.owner),
        // A site's URL means what a browser shows there, whichever site had it before.
        Ok(live) if workload == Workload::Site => Ok(live.owner),
        Err(error) if !is_unknown(&error) => Err(error),
        lookup => reconcile_exactly(bucket, workload, reference, lookup).await,
    };
    owner.map(Some).map_err(|error| match error {
        SourceError::Fatal(error) => error.filling(NAME, TARGET).into(),
        error => error,
    })
}

/// The sites that have had one URL.
struct SitesAtUrl<'a> {
    bucket: &'a Bucket,
    /// The one that has it now, if Graph has named one.
    holder: Option<&'a Owner>,
    former: &'a [Owner],
}

impl SitesAtUrl<'_> {
    fn all(&self) -> impl Iterator<Item = &Owner> {
        self.holder.into_iter().chain(self.former)
    }

    /// Returns the only site whose snapshot can be meant.
    async fn choose(&self, options: &RestoreOptions, is_into_holder: bool) -> Result<Owner> {
        let wanted = options.snapshot_id.trim();
        // Whoever names the new site as the target has the old one's last snapshot in mind.
        let passed_over =
            self.holder.filter(|_| is_into_holder && wanted.eq_ignore_ascii_case("latest"));
        let mut fitting = Vec::new();
        for site in self.all() {
            match self.bucket.repository(site.clone()).stored_snapshot_id(wanted).await {
                Ok(id) if id == wanted => return Ok(site.clone()),
                Ok(_) => fitting.push(site),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        if fitting.len() > 1 {
            fitting.retain(|site| Some(*site) != passed_over);
        }
        match fitting[..] {
            // Without a target, the choice would also decide which site is written to.
            [site] if options.target.is_some() => {
                if Some(site) != self.holder {
                    tracing::warn!(
                        "Several sites have had this URL. This restores the backups of {site}, \
                         which had it before."
                    );
                }
                Ok(site.clone())
            }
            _ => Err(self.how_to_choose().await?),
        }
    }

    async fn how_to_choose(&self) -> Result<Error> {
        let mut sites = Vec::new();
        for site in self.all() {
            let latest = match self.bucket.repository(site.clone()).timeline().await?.0.pop() {
                Some(it) => format!("last snapshot {}, of {:.0}", it.snapshot_id, it.taken_at),
                None => "no snapshot".to_owned(),
            };
            let role = if Some(site) == self.holder { "has it now" } else { "had it" };
            sites.push(format!("{site} {role} ({latest})"));
        }
        Ok(Error::invalid(format!(
            "{NAME} has changed hands: {}. Choose with -s and a snapshot's id, or give the site's \
             id. For a site that has been deleted, also name the new one with --target-site.",
            sites.join(", and ")
        )))
    }
}
