//! Finds out roughly how much each owner has, with a few requests for each and a sample of fixed
//! size. Nothing here fails: what Graph does not tell is unknown.

mod drives;
mod mail;

use futures::future::join_all;

pub use self::drives::{History, measure_drives};
pub use self::mail::measure_mailboxes;
use crate::graph::Graph;
use crate::source::SourceResult;

const AT_ONCE: usize = 16;

/// What is known of one owner. The figures are estimates, and so have fractions.
#[derive(Default)]
pub struct Measure {
    /// Its drives, or its mail folders.
    pub parts: f64,
    pub files: Option<f64>,
    pub bytes: Option<f64>,
    /// Why a figure is missing, or leaves something out.
    pub gap: Option<String>,
}

impl Measure {
    fn unknown(why: String) -> Self {
        Self { gap: Some(why), ..Self::default() }
    }
}

/// Adds up what is known. Nothing, or nothing but zeros, beside something unknown is unknown.
pub fn known_sum(figures: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let (mut sum, mut is_whole) = (0.0, true);
    for figure in figures {
        sum += figure.unwrap_or(0.0);
        is_whole &= figure.is_some();
    }
    (is_whole || sum > 0.0).then_some(sum)
}

/// Returns up to `limit` of the items, at even distances.
fn spread<T: Copy>(items: &[T], limit: usize) -> Vec<T> {
    let taken = limit.min(items.len());
    (0..taken).map(|at| items[(2 * at + 1) * items.len() / (2 * taken)]).collect()
}

/// Runs the questions a group at a time, and returns each one's answer or why it has none. Once a
/// whole group has met an outage the rest are not asked, since that could take hours.
async fn ask_each<T, F: Future<Output = SourceResult<T>>>(
    graph: &Graph,
    questions: Vec<F>,
) -> Vec<Result<T, String>> {
    let (total, mut questions) = (questions.len(), questions.into_iter());
    let mut answers = Vec::new();
    while answers.len() < total {
        let group = join_all(questions.by_ref().take(AT_ONCE)).await;
        graph.leave_mailboxes().await;
        let is_outage = group.iter().all(|it| it.as_ref().is_err_and(|error| !error.is_final()));
        answers.extend(group.into_iter().map(|it| it.map_err(|error| error.to_string())));
        if is_outage {
            answers.resize_with(total, || Err("Graph had stopped answering".to_owned()));
        }
    }
    answers
}
