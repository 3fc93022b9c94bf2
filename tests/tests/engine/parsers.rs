//! Seeded damage to every kind of stored object, and the inputs on which the fuzzer has found a fault.

#[path = "../../../shared/src/mutants.rs"]
#[allow(dead_code, reason = "the library's own tests use the rest")]
mod mutants;

use svc_tests::parsers::TARGETS;

#[test]
fn good_input_is_accepted_and_no_damage_to_it_is_more_than_an_error() {
    for target in TARGETS {
        let samples = (target.samples)();
        assert!(samples.iter().all(|sample| (target.check)(sample)), "{}", target.name);
        let samples: Vec<&[u8]> = samples.iter().map(Vec::as_slice).collect();
        let refused = mutants::of_bytes(&samples).take(1000).filter(|input| !(target.check)(input)).count();
        assert!(refused > 100, "{}: {refused}", target.name);
    }
}
