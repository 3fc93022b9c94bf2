//! Seeded histories of faults. `docs/simulation.md` says how to run more of them, and how to replay one.

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;

use svc_tests::simulation::history;

/// Begins with a seed that has a large file.
const QUICK_SEEDS: Range<u64> = 0..20;
/// What the trace says of each kind of fault.
const FAULTS: [&str; 12] = [
    "=> Die",
    "(Refused)",
    "(Lost)",
    "(Retried)",
    "=> RunLate",
    "=> Freeze",
    "=> Suspend",
    "=> Lose",
    "=> Delay",
    "=> Duplicate",
    "cancel job",
    "store.copy_part",
];

fn chosen_seeds() -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    if let Ok(seed) = env::var("SVC_SIM_SEED") {
        return Some(number(&seed)..number(&seed) + 1);
    }
    let range = env::var("SVC_SIM_SEEDS").ok()?;
    let (start, end) = range.split_once("..").expect("SVC_SIM_SEEDS is written as 0..1000");
    Some(number(start)..number(end))
}

#[test]
fn every_history_keeps_the_promises() {
    let seeds = chosen_seeds().unwrap_or(QUICK_SEEDS);
    let (mut failures, mut counts) = (Vec::new(), BTreeMap::new());
    for seed in seeds.clone() {
        let outcome = history::run(seed);
        if seeds.end - seeds.start == 1 {
            println!("{}", outcome.trace.lines().join("\n"));
        }
        for event in FAULTS.into_iter().chain([
            " of stack ",
            "store.put manifests",
            "delete_versions manifests",
            "delete_versions data",
        ]) {
            *counts.entry(event).or_insert(0) += outcome.trace.count(event);
        }
        failures.extend(outcome.violation.map(|violation| format!("SVC_SIM_SEED={seed}: {violation}")));
    }
    println!("seeds {seeds:?}: {counts:?}");
    assert!(failures.is_empty(), "{} of the seeds {seeds:?} failed:\n{}", failures.len(), failures.join("\n"));
    assert!(seeds != QUICK_SEEDS || counts.values().all(|count| *count > 0), "some fault never happens");
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    let mut lengths = Vec::new();
    for seed in 1..5 {
        let (first, second) = (history::run(seed).trace.lines(), history::run(seed).trace.lines());
        assert_eq!(first.iter().zip(&second).find(|(first, second)| first != second), None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
        lengths.push(first.len());
    }
    assert!(lengths.iter().any(|length| *length != lengths[0]), "the seed makes no difference");
}
