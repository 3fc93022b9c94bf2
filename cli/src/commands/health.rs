//! Runs `report` and `list-owners`.

use svc_shared::{ReportOptions, Result};

use super::connect;
use crate::args::{ListOwners, Report};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::text::{self, Mark, Text};
use crate::{export, terminal};

/// Prints the health report as text, CSV or HTML. Exits with 2 if it is not healthy.
pub async fn report(args: Report) -> Result<Outcome> {
    let svc = connect(args.tenant).await?;
    let _meter = Meter::spinner("Looking at every owner");
    let mut options = ReportOptions::new(args.max_age);
    options.patterns = args.patterns.into();
    options.patterns.workloads = args.kinds.workloads;
    (options.since, options.until) = (args.since, args.until);
    options.organisation = args.organisation;
    let report = svc.report(options).await?;
    let text = if args.csv {
        // CSV has no place for these warnings.
        text::discovery_warnings(&report)
            .for_each(|warning| terminal::note(Mark::Warning, warning));
        Text::verbatim(&export::csv(&report)?)
    } else if args.html {
        Text::verbatim(&export::html(&report)?)
    } else {
        text::health_report(&report)
    };
    let outcome = Outcome::new(&report, text)?.exiting_with(report.exit_code());
    // A leading line that names the store would make these documents invalid.
    if args.csv || args.html { Ok(outcome) } else { outcome.in_store_of(&svc).await }
}

/// Lists the users and sites that have backups.
pub async fn list_owners(args: ListOwners) -> Result<Outcome> {
    let svc = connect(args.tenant).await?;
    let _meter = Meter::spinner("Listing");
    let owners = svc.list_owners().await?;
    Outcome::new(&owners, text::stored_owners(&owners))?.in_store_of(&svc).await
}
