//! Seeded years of faults. `docs/simulation.md` says how to run more of them, and how to replay one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{env, thread};

use svc_tests::simulation::history::{self, Day, Outcome};
use svc_tests::simulation::mail;

/// Begins with a seed that has a large file.
const QUICK_SEEDS: Range<u64> = 0..10;
/// What the trace says of each kind of fault, and of the other things that the quick seeds must not leave out.
const EVENTS: [&str; 23] = [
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
    "passing 404s",
    "odd entries",
    "under old tags",
    "day: Erasure",
    " of stack ",
    "store.copy_part",
    "store.put probe",
    "foreign files appear",
    "store.extend_lock",
    "store.put manifests",
    "delete_versions manifests",
    "delete_versions data",
];

const MAIL_EVENTS: [&str; 6] =
    ["=> Die", "(Lost)", "=> Duplicate", "mail faults", "tokens are reset", "edited meanwhile"];

fn chosen_seeds() -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    if let Ok(seed) = env::var("SVC_SIM_SEED") {
        return Some(number(&seed)..number(&seed) + 1);
    }
    let range = env::var("SVC_SIM_SEEDS").ok()?;
    let (start, end) = range.split_once("..").expect("SVC_SIM_SEEDS is written as 0..1000");
    Some(number(start)..number(end))
}

#[derive(Default)]
struct Findings {
    failures: BTreeMap<u64, String>,
    counts: BTreeMap<String, usize>,
}

impl Findings {
    fn add(&mut self, seed: u64, outcome: Outcome, events: &[String]) {
        for event in events {
            *self.counts.entry(event.clone()).or_default() += outcome.trace.count(event);
        }
        if let Some(violation) = outcome.violation {
            self.failures.insert(seed, format!("SVC_SIM_SEED={seed}: {violation}"));
        }
    }
}

#[test]
fn every_history_keeps_the_promises() {
    let days = Day::RARE.map(|day| format!("day: {day:?},"));
    run_seeds(history::run, &[&EVENTS.map(str::to_owned)[..], &days].concat());
}

#[test]
fn every_history_of_a_mailbox_keeps_the_promises() {
    run_seeds(mail::run, &MAIL_EVENTS.map(str::to_owned));
}

fn run_seeds(run: fn(u64) -> Outcome, events: &[String]) {
    let seeds = chosen_seeds().unwrap_or(QUICK_SEEDS);
    let pending = Mutex::new(seeds.clone());
    let findings = Mutex::new(Findings::default());
    let next_seed = || pending.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let outcome = run(seed);
            if seeds.end - seeds.start == 1 {
                println!("{}", outcome.trace.lines().join("\n"));
            }
            println!(
                "seed {seed} {}",
                if outcome.violation.is_some() { "FAILS" } else { "passes" }
            );
            findings.lock().unwrap().add(seed, outcome, events);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    let Findings { failures, counts } = findings.into_inner().unwrap();
    let failures: Vec<String> = failures.into_values().collect();
    println!("seeds {seeds:?}: {counts:?}");
    assert!(
        failures.is_empty(),
        "{} of the seeds {seeds:?} failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
    assert!(
        seeds != QUICK_SEEDS || counts.values().all(|count| *count > 0),
        "something never happens: {counts:?}"
    );
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    let mut lengths = Vec::new();
    for (run, seed) in [(history::run as fn(u64) -> Outcome, 1), (history::run, 2), (mail::run, 1)]
    {
        let (first, second) = (run(seed).trace.lines(), run(seed).trace.lines());
        assert_eq!(
            first.iter().zip(&second).find(|(first, second)| first != second),
            None,
            "seed {seed}"
        );
        assert_eq!(first.len(), second.len(), "seed {seed}");
        lengths.push(first.len());
    }
    assert!(lengths.iter().any(|length| *length != lengths[0]), "the seed makes no difference");
}
