//! Markdown tables, printed a row at a time so that a long case shows its progress.

use std::cell::RefCell;

use anyhow::{Result, ensure};

/// How a figure is written: its decimals and its unit.
#[derive(Clone, Copy)]
pub struct Unit(pub usize, pub &'static str);

pub const SECONDS: Unit = Unit(2, " s");
pub const MEBIBYTES: Unit = Unit(0, " MiB");
pub const MEGABYTES: Unit = Unit(2, " MB");
pub const COUNT: Unit = Unit(0, "");
pub const PERCENT: Unit = Unit(1, "%");

impl Unit {
    pub fn show(self, value: f64) -> String {
        let mut text = format!("{value:.*}", self.0);
        let whole = text.find('.').unwrap_or(text.len());
        (1..whole).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
        text + self.1
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    Under(f64),
    AtLeast(f64),
    /// At most the factor times another figure, which is named, and may not have been measured.
    Relative(f64, &'static str, Option<f64>),
}

impl Target {
    /// Returns the target in words, and whether the value meets it.
    pub fn cells(self, value: f64, unit: Unit) -> [String; 2] {
        let (text, is_met) = match self {
            Self::None => return Default::default(),
            Self::Relative(_, other, None) => return [format!("needs {other}"), String::new()],
            Self::AtMost(limit) => (format!("at most {}", unit.show(limit)), value <= limit),
            Self::Under(limit) => (format!("under {}", unit.show(limit)), value < limit),
            Self::AtLeast(limit) => (format!("at least {}", unit.show(limit)), value >= limit),
            Self::Relative(factor, other, Some(base)) => (
                format!("at most {} ({factor:.2} × {other})", unit.show(factor * base)),
                value <= factor * base,
            ),
        };
        [text, if is_met { "met" } else { "**MISSED**" }.into()]
    }
}

/// The rows of a case that have failed. The case goes on past them, and fails at its end.
#[derive(Default)]
pub struct Failures(RefCell<Vec<String>>);

impl Failures {
    /// Returns the value, or prints a row that says that there is none.
    pub fn check<T>(&self, row: &str, outcome: Result<T>) -> Option<T> {
        let note = |error: &anyhow::Error| {
            cells([row.into(), "**FAILED**".into()]);
            eprintln!("svc-bench: {row}: {error:#}");
            self.0.borrow_mut().push(row.into());
        };
        outcome.inspect_err(note).ok()
    }

    /// Fails if a row has.
    pub fn finish(self) -> Result<()> {
        let rows = self.0.into_inner();
        ensure!(rows.is_empty(), "these rows failed: {rows:?}");
        Ok(())
    }
}

pub fn heading(title: &str, description: &str) {
    println!("\n## {title}\n\n{description}");
}

pub fn columns(names: &[&str]) {
    println!("\n| {} |\n{}|", names.join(" | "), "|---".repeat(names.len()));
}

pub fn cells(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", Vec::from_iter(cells).join(" | "));
}

/// Starts a table of [`figure`] rows.
pub fn figures() {
    columns(&["Measure", "svc", "Target", "Verdict"]);
}

/// Prints a row with a figure, its target, and whether that is met.
pub fn figure(measure: &str, value: f64, unit: Unit, target: Target) {
    cells([measure.into(), unit.show(value)].into_iter().chain(target.cells(value, unit)));
}

/// Starts a table of [`comparison`] rows.
pub fn comparisons() {
    columns(&["Measure", "svc", "rclone", "Target", "Verdict"]);
}

/// Like [`figure`], with rclone's figure beside it.
pub fn comparison(measure: &str, value: f64, peer: Option<f64>, unit: Unit, target: Target) {
    let peer = peer.map(|peer| unit.show(peer)).unwrap_or_default();
    cells([measure.into(), unit.show(value), peer].into_iter().chain(target.cells(value, unit)));
}
