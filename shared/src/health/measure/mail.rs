//! Sizes up mailboxes. Their folders tell how many messages they have, but not how large those
//! are, so that comes from a sample.

use std::time::Duration;

use super::{Measure, ask_each, spread};
use crate::graph::Graph;
use crate::model::Owner;
use crate::source::{MailCensus, SourceError, SourceResult};

const SAMPLED_MAILBOXES: usize = 32;
const MESSAGES_OF_A_MAILBOX: usize = 200;
/// A first backup in another process keeps a mailbox to itself for as long as it takes.
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns a measure for each mailbox.
pub async fn measure_mailboxes(
    graph: &Graph,
    owners: &[&Owner],
    with_recoverable: bool,
) -> Vec<Measure> {
    let counts = owners.iter().map(|it| in_time(graph.count_mail(it.id(), with_recoverable)));
    let counts = ask_each(graph, counts.collect()).await;
    let has_mail = |at: &usize| counts[*at].as_ref().is_ok_and(|count| count.messages > 0);
    let chosen = spread(&Vec::from_iter((0..owners.len()).filter(has_mail)), SAMPLED_MAILBOXES);
    let samples = chosen
        .iter()
        .map(|at| in_time(graph.message_sizes(owners[*at].id(), MESSAGES_OF_A_MAILBOX)));
    let samples = ask_each(graph, samples.collect()).await;
    let typical = mean(samples.iter().flatten().flatten());

    let measures = counts.into_iter().enumerate().map(|(at, count)| {
        let count = match count {
            Ok(count) => count,
            Err(why) => return Measure::unknown(why),
        };
        let sample = chosen.iter().position(|it| *it == at).map(|place| &samples[place]);
        let size = sample.and_then(|sizes| mean(sizes.iter().flatten())).or(typical);
        let messages = count.messages as f64;
        let bytes = if count.messages == 0 { Some(0.0) } else { size.map(|size| size * messages) };
        let gap = bytes.is_none().then(|| "Exchange gives no sizes of messages".to_owned());
        Measure { parts: count.folders as f64, files: Some(messages), bytes, gap }
    });
    measures.collect()
}

async fn in_time<T>(question: impl Future<Output = SourceResult<T>>) -> SourceResult<T> {
    let answer = tokio::time::timeout(PATIENCE, question).await;
    answer.unwrap_or_else(|_| Err(SourceError::broken("the mailbox is busy")))
}

fn mean<'a>(sizes: impl Iterator<Item = &'a u64>) -> Option<f64> {
    let (count, sum) =
        sizes.fold((0.0, 0.0), |(count, sum), size| (count + 1.0, sum + *size as f64));
    (count > 0.0).then(|| sum / count)
}
