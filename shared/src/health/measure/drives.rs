//! Sizes up OneDrives and sites. Graph tells each drive's size, but not how many files or versions
//! it has, so those come from a sample.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{Measure, ask_each, known_sum, spread};
use crate::crypto::Checksum;
use crate::graph::Graph;
use crate::model::{Owner, VersionPolicy};
use crate::source::{PagePosition, Source, SourceError, SourceResult};

/// The largest drives are always sampled, and say nothing of the others.
const LARGEST_DRIVES: usize = 8;
const OTHER_DRIVES: usize = 24;
const PAGES_OF_A_DRIVE: usize = 3;
const VERSION_LISTS: usize = 100;

/// The older versions that a backup would store.
#[derive(Clone, Copy, Default)]
pub struct History {
    pub versions_per_file: f64,
    /// For each byte of the current files.
    pub bytes_per_byte: f64,
}

struct Drive {
    id: String,
    /// Its owner's place in the list.
    owner: usize,
    size: Result<u64, String>,
}

/// The start of a drive's listing.
#[derive(Default)]
struct Sample {
    /// The sizes, by id.
    files: HashMap<String, u64>,
    is_whole: bool,
}

impl Sample {
    fn bytes(&self) -> f64 {
        self.files.values().map(|size| *size as f64).sum()
    }
}

/// Returns a measure for each owner, and the history of their files if that could be sampled.
pub async fn measure_drives(
    graph: &Graph,
    source: &dyn Source,
    owners: &[&Owner],
    versions: VersionPolicy,
) -> (Vec<Measure>, Option<History>) {
    let listed = ask_each(graph, owners.iter().map(|owner| source.drives(owner)).collect()).await;
    let mut ids = Vec::new();
    for (owner, discovery) in listed.iter().enumerate() {
        ids.extend(discovery.iter().flat_map(|it| &it.covered).map(|it| (owner, it.id.clone())));
    }
    let sizes = ask_each(graph, ids.iter().map(|(_, id)| graph.drive_size(id)).collect()).await;
    let drives = ids.into_iter().zip(sizes).map(|((owner, id), size)| {
        let size = size.and_then(|size| size.ok_or_else(|| "Graph gives no size".to_owned()));
        Drive { id, owner, size }
    });
    let mut drives: Vec<Drive> = drives.collect();
    drives.sort_by_key(|drive| Reverse(drive.size.as_ref().ok().copied()));

    let samples = sample_drives(graph, source, &drives).await;
    let typical = typical_files_per_byte(&drives, &samples);
    let mut parts: Vec<Vec<Measure>> = owners.iter().map(|_| Vec::new()).collect();
    for (place, drive) in drives.iter().enumerate() {
        parts[drive.owner].push(measure_drive(drive, samples.get(&place), typical));
    }
    let measures = listed.into_iter().zip(parts).map(|(discovery, parts)| match discovery {
        Err(why) => Measure::unknown(why),
        Ok(_) => Measure {
            parts: parts.len() as f64,
            files: known_sum(parts.iter().map(|it| it.files)),
            bytes: known_sum(parts.iter().map(|it| it.bytes)),
            gap: parts.into_iter().find_map(|it| it.gap),
        },
    });
    let measures: Vec<Measure> = measures.collect();
    let most = match versions {
        _ if measures.iter().all(|it| it.files == Some(0.0)) => 0,
        VersionPolicy::None => 0,
        VersionPolicy::Newest(count) => count as usize,
        VersionPolicy::All => usize::MAX,
    };
    (measures, sample_history(graph, source, &drives, &samples, most).await)
}

/// Returns the samples by the places of their drives, which are sorted largest first.
async fn sample_drives(
    graph: &Graph,
    source: &dyn Source,
    drives: &[Drive],
) -> HashMap<usize, Sample> {
    let filled: Vec<usize> = (0..drives.len()).filter(|at| drives[*at].size != Ok(0)).collect();
    let (largest, others) = filled.split_at(LARGEST_DRIVES.min(filled.len()));
    let chosen = [largest, &spread(others, OTHER_DRIVES)].concat();
    let listings = chosen.iter().map(|at| sample_drive(source, &drives[*at].id));
    let samples = ask_each(graph, listings.collect()).await;
    chosen.into_iter().zip(samples).filter_map(|(at, sample)| Some((at, sample.ok()?))).collect()
}

async fn sample_drive(source: &dyn Source, drive: &str) -> SourceResult<Sample> {
    let (mut sample, mut position) = (Sample::default(), PagePosition::default());
    for _ in 0..PAGES_OF_A_DRIVE {
        let page = source.delta(drive, &position, None).await?;
        let page = page.ok_or_else(|| SourceError::broken("the listing has expired"))?;
        let files = page.items().filter(|item| item.is_file());
        sample.files.extend(files.filter_map(|item| Some((item.id.clone(), item.size?))));
        if page.is_last {
            return Ok(Sample { is_whole: true, ..sample });
        }
        position = position.follow(page.link, true)?;
    }
    Ok(sample)
}

/// Returns what to assume of the drives that were not sampled.
fn typical_files_per_byte(drives: &[Drive], samples: &HashMap<usize, Sample>) -> Option<f64> {
    let among = |first: usize| {
        let sampled = samples.iter().filter(|(at, _)| **at >= first);
        let measures = sampled.map(|(at, sample)| measure_drive(&drives[*at], Some(sample), None));
        let known = measures.filter_map(|it| it.files.zip(it.bytes));
        let (files, bytes) = known.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        (bytes > 0.0).then(|| files / bytes)
    };
    among(LARGEST_DRIVES).or_else(|| among(0))
}

fn measure_drive(drive: &Drive, sample: Option<&Sample>, typical: Option<f64>) -> Measure {
    let (seen_files, seen_bytes) =
        sample.map_or((0.0, 0.0), |it| (it.files.len() as f64, it.bytes()));
    if sample.is_some_and(|sample| sample.is_whole) || drive.size == Ok(0) {
        return Measure { files: Some(seen_files), bytes: Some(seen_bytes), ..Measure::default() };
    }
    let bytes = match &drive.size {
        Ok(size) => seen_bytes.max(*size as f64),
        Err(why) => return Measure::unknown(why.clone()),
    };
    let files_per_byte = if seen_bytes > 0.0 { Some(seen_files / seen_bytes) } else { typical };
    let files = files_per_byte.map(|density| (bytes * density).max(seen_files).max(1.0));
    let gap = files.is_none().then(|| "no files could be listed, to count them".to_owned());
    Measure { files, bytes: Some(bytes), gap, ..Measure::default() }
}

/// Lists the versions of some of the sampled files, and counts the `most` newest of each.
async fn sample_history(
    graph: &Graph,
    source: &dyn Source,
    drives: &[Drive],
    samples: &HashMap<usize, Sample>,
    most: usize,
) -> Option<History> {
    if most == 0 {
        return Some(History::default());
    }
    let mut files = Vec::new();
    for (at, sample) in samples {
        files.extend(sample.files.iter().map(|(id, size)| (&drives[*at].id, id, *size as f64)));
    }
    // The order of a listing follows the folders, and that of the hashes follows nothing.
    files.sort_by_cached_key(|(drive, id, _)| {
        Checksum::of(format!("{drive}{id}").as_bytes()).short()
    });
    files.truncate(VERSION_LISTS);
    let lists = files.iter().map(|(drive, id, _)| source.versions(drive, id));
    let lists = ask_each(graph, lists.collect()).await;
    let (mut listed, mut bytes, mut older, mut older_bytes) = (0.0, 0.0, 0.0, 0.0);
    for ((_, _, size), list) in files.into_iter().zip(lists) {
        let Ok(list) = list else { continue };
        listed += 1.0;
        bytes += size;
        for version in list.iter().skip(1).take(most) {
            older += 1.0;
            older_bytes += version.mark.listed_size.map_or(size, |size| size as f64);
        }
    }
    (listed > 0.0).then(|| History {
        versions_per_file: older / listed,
        bytes_per_byte: older_bytes / f64::max(bytes, 1.0),
    })
}
