//! Checks everything that a backup depends on, by reading or with a round trip of test files.
//!
//! It may import any module but `sdk`.

mod mail;
mod microsoft;
mod round_trip;
mod stack;
mod storage;
mod transfers;

use crate::error::Result;
use crate::jobs::Tenants;
use crate::model::CheckState::{Passed, Skipped};
use crate::model::{Check, Checkup, TenantId};
use crate::runtime::ConfiguredTenant;

pub use self::microsoft::interactive_graph;
pub use self::round_trip::{round_trip, round_trip_not_started};

/// Runs every check. It continues after a failure, so that one run shows all the independent
/// faults. Fails only if the tenant or the sign-in settings are missing or unusable.
pub async fn run_checks(configured: &ConfiguredTenant) -> Result<Checkup> {
    let ConfiguredTenant { settings, wiring, .. } = configured;
    let id = settings.required_tenant()?;
    let cloud = settings
        .graph_url
        .clone()
        .unwrap_or_else(|| format!("the {} cloud", settings.cloud.unwrap_or_default()));
    let mut checks = vec![Passed.of("settings", format!("Tenant {id}, in {cloud}."))];
    checks.extend(check_policy(configured, id).await);
    let client = wiring.graph(settings, id)?;
    let tenant = configured.get(id).await;
    let stored_mailbox = match &tenant {
        Ok(tenant) => mail::stored_mailbox(&*tenant.store).await,
        Err(_) => None,
    };
    let graph = interactive_graph(client, wiring);
    checks.extend(microsoft::check(&graph, settings, wiring.clock.now(), stored_mailbox).await);
    match tenant {
        Ok(tenant) => checks.extend(storage::check(&tenant, configured).await),
        Err(error) => {
            checks.extend([Check::failed("store", &error), storage::passphrase_unchecked()])
        }
    }
    match &settings.stack {
        Some(stack) => checks.extend(stack::check(stack, id, configured).await),
        None => {
            checks.push(Skipped.of("stack", "SVC_STACK is not set, so jobs run on this machine."))
        }
    }
    Ok(checks.into())
}

/// Checks the policy and the replicas of the settings, if they have either.
async fn check_policy(configured: &ConfiguredTenant, id: &TenantId) -> Option<Check> {
    let settings = &configured.settings;
    let checked = async {
        settings.check_replicas()?;
        let Some(policy) = settings.checked_policy()? else { return Ok(None) };
        policy.validate()?;
        for name in &policy.replicate_to {
            configured.replica(id, name).await?;
        }
        Ok(Some(Passed.of("policy", "It is valid, and each replica that it names is defined.")))
    };
    checked.await.unwrap_or_else(|error| Some(Check::failed("policy", &error)))
}
