//! Values that look random but follow from a seed.

pub const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// The `index`th number of the SplitMix64 sequence that starts at `seed`.
#[inline(always)]
pub fn nth(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_RATIO));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

/// A version 4 UUID determined by `seed`.
pub fn uuid(seed: u64) -> String {
    let hex = format!("{:016x}{:016x}", nth(seed, 0), nth(seed, 1));
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
