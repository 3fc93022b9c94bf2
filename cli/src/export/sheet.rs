//! The report as CSV.

use jiff::Timestamp;
use svc_shared::{HealthReport, OwnerHealth, Result};

use crate::outcome::cannot;
use crate::text::escape;

/// Without it, Excel reads UTF-8 as the machine's legacy code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

const HEADER: [&str; 14] = [
    "status",
    "workload",
    "name",
    "display_name",
    "id",
    "last_good_run_at",
    "last_run_at",
    "snapshots",
    "files",
    "bytes",
    "failure_count",
    "scope",
    "problems",
    "history_pending",
];

/// Writes a header and one row for each owner, with a byte-order mark in front.
pub fn csv(report: &HealthReport) -> Result<String> {
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for row in std::iter::once(HEADER.map(str::to_owned)).chain(report.owners.iter().map(row)) {
        writer.write_record(row.map(|cell| escape_formulas(&cell))).map_err(cannot("write CSV"))?;
    }
    let bytes = writer.into_inner().map_err(cannot("write CSV"))?;
    Ok(format!("{BYTE_ORDER_MARK}{}", String::from_utf8_lossy(&bytes)))
}

fn row(it: &OwnerHealth) -> [String; HEADER.len()] {
    let time = |at: Option<Timestamp>| at.map(|at| format!("{at:.0}")).unwrap_or_default();
    [
        it.status.to_string().replace(' ', "_"),
        it.owner.workload().to_string(),
        it.name.clone().unwrap_or_default(),
        it.display_name.clone().unwrap_or_default(),
        it.owner.id().to_owned(),
        time(it.last_good_run_at),
        time(it.last_run_at),
        it.snapshots.to_string(),
        it.files.to_string(),
        it.bytes.to_string(),
        it.failure_count.to_string(),
        it.scope.clone().unwrap_or_default(),
        it.problems.join(" | "),
        it.history_pending.to_string(),
    ]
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
