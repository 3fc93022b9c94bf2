//! `list-users` and `site list`.

use svc_shared::{Result, Selection, Svc};

use super::connect;
use crate::args::{ListUsers, Patterns};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::text;

pub async fn list_users(args: ListUsers) -> Result<Outcome> {
    let (svc, selection) = (connect(args.tenant).await?, Selection::from(args.patterns));
    let _meter = Meter::spinner("Listing");
    let mut users = svc.list_users().await?;
    users.retain(|user| selection.has_user(user));
    Outcome::new(&users, text::users(&users))
}

pub(super) async fn list_sites(svc: &Svc, patterns: Patterns) -> Result<Outcome> {
    let (_meter, selection) = (Meter::spinner("Listing"), Selection::from(patterns));
    let mut sites = svc.site().list_sites().await?;
    sites.retain(|site| selection.has_site(site));
    let is_whole = sites.iter().all(|site| site.subsites_error.is_none());
    Ok(Outcome::new(&sites, text::sites(&sites))?.exiting_with(if is_whole { 0 } else { 2 }))
}
