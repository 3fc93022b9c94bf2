//! The list of what is to be done for whom.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::health::{NamedOwner, named_owners};
use crate::jobs::JobStep;
use crate::model::{Action, Aliases, OwnerResult, Selection};

/// What one owner gets.
#[derive(Serialize, Deserialize)]
pub struct Assignment<C> {
    /// Its row in the result, as far as that is known beforehand.
    pub row: OwnerResult<C>,
    /// `None` if the row says all.
    pub action: Option<Action>,
}

impl<C> Assignment<C> {
    pub fn new(stored: NamedOwner, counts: C, action: Option<Action>) -> Self {
        let name = stored.label().to_owned();
        let row = OwnerResult { owner: stored.owner, name, job_id: None, problem: None, counts };
        Self { row, action }
    }
}

/// Everything that a job is to do. It is stored once, so that every invocation goes by one list.
#[derive(Serialize, Deserialize)]
pub struct Assignments<C> {
    pub owners: Vec<Assignment<C>>,
    pub errors: Vec<String>,
}

/// Assigns work to the owners that have snapshots and that `selection` picks. If one of its
/// patterns matches nobody, nobody gets any: a mistyped exclusion must not cost someone their files.
pub async fn assign<C>(
    step: &JobStep<'_>,
    selection: &Selection,
    assignment: impl Fn(NamedOwner) -> Option<Assignment<C>>,
) -> Result<Assignments<C>> {
    let mut stored = named_owners(&step.bucket, step.limits.requests_at_once, |_| true).await?;
    let aliases = Vec::from_iter(stored.iter().map(|it| Aliases::of(&it.owner, &it.names)));
    let errors = selection.unmatched_patterns(&aliases);
    stored.retain(|it| errors.is_empty() && selection.has_owner(&it.owner, &it.names));
    Ok(Assignments { owners: stored.into_iter().filter_map(assignment).collect(), errors })
}
