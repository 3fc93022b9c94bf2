//! The report as CSV.

use jiff::Timestamp;
use svc_shared::{HealthReport, OwnerHealth, Result};

use crate::outcome::cannot;
use crate::text::coverage::days::{Day, Days};
use crate::text::coverage::facts;
use crate::text::escape;

/// Without it, Excel reads UTF-8 as the machine's legacy code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

type Cell = fn(&OwnerHealth, &HealthReport) -> String;

/// Scripts count on the order, so a new column goes last.
const COLUMNS: &[(&str, Cell)] = &[
    ("status", |it, _| it.status.to_string().replace(' ', "_")),
    ("workload", |it, _| it.owner.workload().to_string()),
    ("name", |it, _| optional(it.name.as_ref())),
    ("display_name", |it, _| optional(it.display_name.as_ref())),
    ("id", |it, _| it.owner.id().to_owned()),
    ("last_good_run_at", |it, _| time(it.last_good_run_at)),
    ("last_run_at", |it, _| time(it.last_run_at)),
    ("snapshots", |it, _| it.snapshots.to_string()),
    ("files", |it, _| it.files.to_string()),
    ("bytes", |it, _| it.bytes.to_string()),
    ("failure_count", |it, _| it.failure_count.to_string()),
    ("scope", |it, _| optional(it.scope.as_ref())),
    ("problems", |it, _| list(&it.problems, String::clone)),
    ("history_pending", |it, _| it.history_pending.to_string()),
    ("organisation", |_, report| optional(report.organisation.as_ref())),
    ("period_since", |_, report| report.period.since.to_string()),
    ("period_until", |_, report| report.period.until.to_string()),
    ("days_backed_up", |it, report| Days::of(it, report).backed_up().to_string()),
    ("days_missed", |it, report| Days::of(it, report).missed().to_string()),
    ("days_unknown", |it, report| Days::of(it, report).count(Day::Unknown).to_string()),
    ("recovery_point_at", |it, _| time(it.recovery_point.as_ref().map(|it| it.as_of))),
    ("snapshot_id", |it, _| optional(it.recovery_point.as_ref().map(|it| &it.snapshot_id))),
    ("verified_at", |it, _| time(it.verification.as_ref().map(|it| it.verified_at))),
    ("verified_intact", |it, _| optional(it.verification.as_ref().map(|it| it.intact))),
    ("all_read_since", |it, _| time(it.verification.as_ref().and_then(|it| it.all_read_since))),
    ("replicas", |it, _| list(&it.replicas, facts::replica)),
    ("replica_lag_seconds", |it, _| optional(it.replicas.iter().map(|it| it.lag_seconds).max())),
    ("lock_mode", |it, _| optional(it.lock.map(|it| it.mode))),
    ("locked_until", |it, _| time(it.lock.map(|it| it.until))),
    ("lock_confirmed", |it, _| optional(it.lock.map(|it| it.confirmed))),
    ("holds", |it, _| list(&it.holds, facts::hold)),
    ("acknowledged_reason", |it, _| optional(it.acknowledgement.as_ref().map(|it| &it.reason))),
    ("acknowledged_until", |it, _| time(it.acknowledgement.as_ref().map(|it| it.until))),
    ("incidents", |it, _| list(&it.incidents, |one| facts::incident(it, one))),
    ("drilled_at", |it, _| time(it.drill.map(|it| it.drilled_at))),
    ("drill_passed", |it, _| optional(it.drill.map(|it| it.passed))),
];

/// Writes a header and one row for each owner, with a byte-order mark in front.
pub fn csv(report: &HealthReport) -> Result<String> {
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(COLUMNS.iter().map(|(name, _)| name)).map_err(cannot("write CSV"))?;
    for owner in &report.owners {
        let row = COLUMNS.iter().map(|(_, cell)| escape_formulas(&cell(owner, report)));
        writer.write_record(row).map_err(cannot("write CSV"))?;
    }
    let bytes = writer.into_inner().map_err(cannot("write CSV"))?;
    Ok(format!("{BYTE_ORDER_MARK}{}", String::from_utf8_lossy(&bytes)))
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn time(at: Option<Timestamp>) -> String {
    optional(at.map(|at| format!("{at:.0}")))
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(" | ")
}

/// Puts an apostrophe before whatever a spreadsheet would take for a formula: at the start of the
/// cell, and after a semicolon, where some languages' spreadsheets begin a new one in spite of the
/// quotes.
fn escape_formulas(cell: &str) -> String {
    let escaped = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    escape(cell).split(';').map(escaped).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_be_a_formula() {
        for (cell, written) in [
            ("=1+1", "'=1+1"),
            ("  @SUM(A1)", "'  @SUM(A1)"),
            ("-2", "'-2"),
            ("＋1", "'＋1"),
            ("\t=1\n=2", r"\t=1\n=2"),
            ("a;=1;\"+2", "a;'=1;'\"+2"),
            ("ada@example.com; a-b", "ada@example.com; a-b"),
        ] {
            assert_eq!(escape_formulas(cell), written);
        }
    }
}
