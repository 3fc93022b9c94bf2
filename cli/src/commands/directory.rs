//! `list-users` and `site list`.

use svc_shared::{Result, Selection, Svc, Workload};

use super::connect;
use crate::args::ListUsers;
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::text;

pub async fn list_users(args: ListUsers) -> Result<Outcome> {
    list(&connect(args.tenant).await?, Workload::Drive, args.patterns.into()).await
}

pub(super) async fn list(svc: &Svc, workload: Workload, selection: Selection) -> Result<Outcome> {
    let _meter = Meter::spinner("Listing");
    if workload == Workload::Drive {
        let mut users = svc.list_users().await?;
        users.retain(|user| selection.has_user(user));
        return Outcome::new(&users, text::users(&users));
    }
    let mut sites = svc.site().list_sites().await?;
    sites.retain(|site| selection.has_site(site));
    let is_whole = sites.iter().all(|site| site.subsites_error.is_none());
    Ok(Outcome::new(&sites, text::sites(&sites))?.exiting_with(if is_whole { 0 } else { 2 }))
}
