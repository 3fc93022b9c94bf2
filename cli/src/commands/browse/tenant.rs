//! Runs `svc find`.

use serde_json::{Value, json};
use svc_shared::{FindAllOptions, FindAllResult, OwnerMatches, Result, Svc};

use super::partial_unless;
use crate::args::FindAll;
use crate::commands::config::named_file;
use crate::commands::connect;
use crate::outcome::{Format, Outcome};
use crate::progress::Meter;
use crate::terminal::BARS;
use crate::text::{self, NextSteps, Text, tenant_flags};

/// Searches the whole tenant. It exits with 2 if anything that was asked for was not searched.
pub async fn find_all(args: FindAll, format: Format) -> Result<Outcome> {
    let (options, tenant) = args.into_parts();
    let context = tenant_flags(tenant.id.as_ref(), named_file());
    let svc = connect(tenant).await?;
    let _meter = Meter::spinner("Searching");
    match format {
        Format::Text => print_as_found(&svc, options, &context).await,
        Format::Json => {
            let result = svc.find(options).await?;
            let outcome = Outcome::new(&with_commands(&result, &context), Text::default())?;
            let exit_code = partial_unless(result.summary.is_complete());
            outcome.exiting_with(exit_code).in_store_of(&svc).await
        }
    }
}

/// Prints each owner as its search ends, and returns the totals.
async fn print_as_found(svc: &Svc, options: FindAllOptions, context: &str) -> Result<Outcome> {
    // The tenant and the store come first, but not before an error that ends the search at once.
    let mut header = Some(Outcome::default().in_store_of(svc).await?);
    let mut print = |outcome: Outcome| {
        let mut parts = header.take().into_iter().chain([outcome]);
        BARS.suspend(|| parts.try_for_each(|part| Format::Text.print(&part)))
    };
    let mut incomplete = Vec::new();
    let report = |found: OwnerMatches| {
        if !found.errors.is_empty() {
            incomplete.push(text::heading(&found));
        }
        print(Outcome::new(&(), text::owner_matches(&found, context))?)
    };
    let summary = svc.find_each(options, report).await?;
    print(Outcome::default())?;
    Ok(Outcome::new(&summary, text::find_summary(&summary, &incomplete))?
        .exiting_with(partial_unless(summary.is_complete())))
}

/// Returns the result as JSON, with the commands of each match among its fields.
fn with_commands(result: &FindAllResult, context: &str) -> Value {
    let mut document = json!(result);
    for (number, owner) in result.owners.iter().enumerate() {
        for (index, found) in owner.matches.iter().enumerate() {
            if let Some(steps) = NextSteps::for_match(&owner.owner, found, context) {
                let fields = &mut document["owners"][number]["matches"][index];
                fields["download_command"] = steps.download_command.into();
                fields["restore_command"] = steps.restore_command.into();
            }
        }
    }
    document
}
