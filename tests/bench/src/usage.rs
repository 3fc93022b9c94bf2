//! The counts that AWS bills for.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, Mul};

use serde::Deserialize;

/// The fields of a job's `usage`, and then what only the stack's logs show.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    GraphUnits,
    S3Reads,
    /// PUT, COPY, POST and LIST.
    S3Writes,
    S3Deletes,
    SqsRequests,
    DynamodbReads,
    DynamodbWrites,
    Invocations,
    FunctionMs,
    SecretReads,
    Events,
    LogBytes,
    #[serde(other)]
    Other,
}

/// What one job or several have used.
#[derive(Clone, Default, Deserialize)]
pub struct Usage(BTreeMap<Count, f64>);

impl Usage {
    pub fn get(&self, count: Count) -> f64 {
        self.0.get(&count).copied().unwrap_or_default()
    }

    /// Returns how much more this is than `other`, in each count in which it is more.
    pub fn beyond(&self, other: &Self) -> Self {
        self.0.iter().map(|(&count, &own)| (count, (own - other.get(count)).max(0.0))).collect()
    }
}

/// Adds up the amounts of each count.
impl FromIterator<(Count, f64)> for Usage {
    fn from_iter<I: IntoIterator<Item = (Count, f64)>>(amounts: I) -> Self {
        let mut sums = BTreeMap::new();
        amounts.into_iter().for_each(|(count, amount)| *sums.entry(count).or_default() += amount);
        Self(sums)
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.flat_map(|part| part.0).collect()
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        [self, other].into_iter().sum()
    }
}

impl Mul<f64> for Usage {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.0.into_iter().map(|(count, amount)| (count, amount * factor)).collect()
    }
}
