//! Seeded damage to good input, for the property tests of parsers.

const COUNT: usize = 3000;
const SPLINTERS: [&str; 16] = [
    "\"",
    "\\",
    "/",
    "-",
    ",",
    " ",
    "{",
    "]",
    "%",
    "\0",
    "\u{301}",
    "\u{feff}",
    "İ",
    "null",
    "1e999",
    "18446744073709551616",
];

/// Copies of the samples, each changed in up to three places. None equals a sample.
pub fn of_bytes(samples: &[&[u8]]) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mutants = (0..COUNT).map(move |number| {
        let mut bytes = samples[number % samples.len()].to_vec();
        for _ in 0..rng.usize(1..=3) {
            let start = rng.usize(..=bytes.len());
            let span = start..bytes.len().min(start + rng.usize(..8));
            match rng.u8(..5) {
                0 => bytes.truncate(start),
                1 => bytes[span].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
                2 => drop(bytes.drain(span)),
                3 => drop(bytes.splice(start..start, bytes[span].to_vec())),
                _ => drop(bytes.splice(span, SPLINTERS[rng.usize(..SPLINTERS.len())].bytes())),
            }
        }
        bytes
    });
    mutants.filter(|mutant| !samples.contains(&&mutant[..]))
}

pub fn of_text(samples: &[&str]) -> Vec<String> {
    let samples: Vec<&[u8]> = samples.iter().map(|sample| sample.as_bytes()).collect();
    of_bytes(&samples).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}
