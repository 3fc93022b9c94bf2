//! Results as text. Every line passes through [`escape`], so no file name can control the terminal.
//!
//! It may import only the SDK's types, and prints nothing itself.

mod audit;
mod backup_plan;
mod browse;
pub mod coverage;
mod directory;
mod each_owner;
mod figures;
mod holds;
mod incidents;
mod jobs;
mod listings;
mod mail;
mod protection;
mod questions;
mod recovery;
mod replica;
mod reports;
mod setup;
mod sharing;
mod tenants;
mod upkeep;
mod verify;

use std::fmt::{self, Display};

use console::{Alignment, StyledObject, measure_text_width, pad_str, style};
pub use svc_shared::internals::{escape, shell_word};

pub use self::audit::audit;
pub use self::backup_plan::backup_all_plan;
pub use self::browse::*;
pub use self::coverage::{
    discovery_warnings, health_report, item_noun, label, status_counts, stored_owners,
};
pub use self::directory::{sites, users};
pub use self::figures::{cost, count, duration, grouped, size, time};
pub use self::holds::{
    acknowledged, acknowledgement, added_hold, holds, removed_hold, unacknowledged,
};
pub use self::incidents::{dismissed, incidents};
pub use self::jobs::{cancellation, job, job_summary, jobs, lock_wait, owners_done, queued};
pub use self::listings::{snapshots, status};
pub use self::mail::{RestoreCommand, flag_with, mail_folder, mail_matches};
pub use self::protection::{rewrap, storage_check};
pub use self::questions::{
    Facts, owner_name, plan, plan_summary, question, snapshot_summary, tenant_summary,
};
pub use self::recovery::versions;
pub use self::reports::report;
pub use self::setup::{checkup, settings};
pub use self::sharing::sharing;
pub use self::tenants::{added_tenant, removed_tenant, tenants};
pub use self::upkeep::{owner_stats, stats};

/// Longer lists would scroll the verdict's context off the screen.
const MAX_LIST_LINES: usize = 20;
const MAX_TABLE_ROWS: usize = 50;

/// The marker in front of a line, which also gives its colour.
#[derive(Clone, Copy)]
pub enum Mark {
    Success,
    Warning,
    Failure,
}

impl Mark {
    /// Returns `[+]`, `[!]` or `[x]` in its colour.
    pub fn styled(self) -> StyledObject<&'static str> {
        self.paint(match self {
            Self::Success => "[+]",
            Self::Warning => "[!]",
            Self::Failure => "[x]",
        })
    }

    fn paint(self, text: &str) -> StyledObject<&str> {
        match self {
            Self::Success => style(text).green(),
            Self::Warning => style(text).yellow(),
            Self::Failure => style(text).red(),
        }
    }
}

/// A status in a word or two, with its colour.
pub type Verdict = (Mark, &'static str);

/// Returns `HEALTHY` or `UNHEALTHY`.
pub fn health(is_healthy: bool) -> Verdict {
    if is_healthy { (Mark::Success, "HEALTHY") } else { (Mark::Failure, "UNHEALTHY") }
}

/// Lines for standard output.
#[derive(Default)]
pub struct Text(Vec<String>);

impl Text {
    /// Wraps a document that has done its own escaping.
    pub fn verbatim(document: &str) -> Self {
        Self(document.lines().map(str::to_owned).collect())
    }

    /// Adds a line without a marker.
    pub fn plain(&mut self, line: impl Display) {
        self.0.push(escape(line));
    }

    /// Adds a line before all the others.
    pub fn prepend(&mut self, line: impl Display) {
        self.0.insert(0, escape(line));
    }

    /// Adds a line in bold.
    pub fn heading(&mut self, line: impl Display) {
        self.0.push(style(escape(line)).bold().to_string());
    }

    /// Adds a line with a marker.
    pub fn line(&mut self, mark: Mark, line: impl Display) {
        self.0.push(format!("{} {}", mark.styled(), escape(line)));
    }

    /// Adds a `[+]` line.
    pub fn success(&mut self, line: impl Display) {
        self.line(Mark::Success, line);
    }

    /// Adds a `[!]` line.
    pub fn warning(&mut self, line: impl Display) {
        self.line(Mark::Warning, line);
    }

    /// Adds a line for each of the first few items, and says how many more there are.
    pub fn list(
        &mut self,
        mark: Mark,
        items: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>,
    ) {
        let items = items.into_iter();
        let left_out = items.len().saturating_sub(MAX_LIST_LINES);
        items.take(MAX_LIST_LINES).for_each(|item| self.line(mark, item));
        if left_out > 0 {
            self.line(mark, more(left_out));
        }
    }

    /// Adds a table of the first few rows, and says how many more there are.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) {
        let left_out = rows.len().saturating_sub(MAX_TABLE_ROWS);
        self.whole_table(header, rows.take(MAX_TABLE_ROWS));
        if left_out > 0 {
            self.plain(more(left_out));
        }
    }

    /// Adds a table with every row, for a command whose purpose is to list them.
    pub fn whole_table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) {
        let rows: Vec<_> =
            std::iter::once(header.map(escape)).chain(rows.map(|row| row.map(escape))).collect();
        let width = |column: usize| {
            rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
        };
        let widths: [usize; N] = std::array::from_fn(width);
        for row in &rows {
            let cells = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
            self.0.push(cells.collect::<Vec<_>>().join("  ").trim_end().to_owned());
        }
    }

    /// Adds the last line, such as `Status: HEALTHY`.
    pub fn verdict(&mut self, (mark, verdict): Verdict) {
        self.0.push(format!("Status: {}", mark.paint(verdict).bold()));
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

fn more(left_out: usize) -> String {
    format!("... and {} more; --json lists them.", grouped(left_out as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(text: &Text) -> String {
        console::strip_ansi_codes(&text.to_string()).into_owned()
    }

    #[test]
    fn a_name_cannot_steer_the_terminal() {
        assert_eq!(escape("a\x1b[2J\nb\u{202e}fdp.exe"), r"a\u{1b}[2J\nb\u{202e}fdp.exe");
        assert_eq!(escape(r"Résumé 日本語 'a\b'"), r"Résumé 日本語 'a\b'");
    }

    #[test]
    fn a_long_list_says_how_much_it_leaves_out() {
        let mut text = Text::default();
        text.list(Mark::Failure, 0..1020);
        assert!(plain(&text).ends_with("[x] 19\n[x] ... and 1,000 more; --json lists them.\n"));
    }

    #[test]
    fn columns_line_up_under_wide_characters() {
        let mut text = Text::default();
        text.table(["Name", "Size"], [["日本語".to_owned(), "1".to_owned()]].into_iter());
        assert_eq!(plain(&text), "Name    Size\n日本語  1\n");
    }
}
