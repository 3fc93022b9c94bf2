//! `svc demo --serve`: a simulated tenant to try every command on.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;
use svc_graph_sim::sample::{ADA, BOB, SITE_URL};
use svc_shared::Result;

use super::Sandbox;
use crate::outcome::{Format, Outcome};
use crate::signals::Signals;
use crate::terminal;
use crate::text::{Mark, Text, count, shell_word};

const MAX_SKIPPED_SHOWN: usize = 10;

/// Starts the simulated tenant, prints its settings, and runs until Ctrl+C.
pub async fn serve(from: Option<&Path>, format: Format, signals: &mut Signals) -> Result<Outcome> {
    let sandbox = Sandbox::start(from)?;
    let variables = sandbox.variables()?;
    let mut exports = Text::default();
    for (name, value) in &variables {
        exports.plain(format!("export {name}={}", shell_word(value)));
    }
    let settings = BTreeMap::from_iter(variables);
    format.print(&Outcome::new(
        &json!({ "settings": settings, "owners": [ADA, BOB], "sites": [SITE_URL] }),
        exports,
    )?)?;

    name_skipped_files(&sandbox);
    terminal::aside(&format!(
        "
A simulated tenant is up. Give those settings to another shell, and try:

  svc drive backup -o {ADA}
  svc drive status -o {ADA}
  svc drive verify -o {ADA} -s latest
  svc drive restore -o {ADA} -s latest --target-owner {BOB}
  svc site backup --site {SITE_URL} --include-subsites
  svc mail backup -o {ADA}
  svc mail find -o {ADA} invoice
  svc jobs list

Ctrl+C stops it and deletes its backups.
"
    ));
    signals.next().await;
    Ok(Outcome::default())
}

fn name_skipped_files(sandbox: &Sandbox) {
    let skipped = sandbox.sample.ada.drive().skipped();
    for file in skipped.iter().take(MAX_SKIPPED_SHOWN) {
        terminal::note(
            Mark::Warning,
            format!("Not served: {} -- {}", file.path.display(), file.reason),
        );
    }
    if skipped.len() > MAX_SKIPPED_SHOWN {
        terminal::note(
            Mark::Warning,
            format!("In all, {} are not served.", count(skipped.len() as u64, "item")),
        );
    }
}
