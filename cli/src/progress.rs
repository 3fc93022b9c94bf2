//! A running job's progress: a bar on a terminal, and elsewhere a line for each long wait and one
//! every ten minutes.

use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use jiff::{SignedDuration, Timestamp};
use svc_shared::{GraphBudget, LockHolder, Progress, Svc, TenantProgress, WaitReason};

use crate::terminal::{self, BARS};
use crate::text::{self, Mark, count, duration, grouped, size, time};

const LONG_WAIT: SignedDuration = SignedDuration::from_secs(10);
const LOG_EVERY: SignedDuration = SignedDuration::from_mins(10);
/// Before this, the pace says little.
const ESTIMATE_AFTER: Duration = Duration::from_secs(5);

/// Shows progress until it is dropped.
pub struct Meter(ProgressBar);

impl Meter {
    /// Follows the jobs that `svc` runs in this process.
    pub fn follow(svc: &Svc, activity: &str) -> Self {
        Self::of(svc, activity, "looking for files")
    }

    /// Follows a job that runs elsewhere, of which only its owners are known.
    pub fn follow_queued(svc: &Svc) -> Self {
        Self::of(svc, "Waiting", "for the job to end")
    }

    fn of(svc: &Svc, activity: &str, at_first: &'static str) -> Self {
        let stats = SharedStats(Arc::new(Mutex::new(ProgressStats {
            at_first,
            budget: Some(svc.graph_budget()),
            began_at: Timestamp::now(),
            logged_at: Timestamp::now(),
            ..ProgressStats::default()
        })));
        let shown = stats.clone();
        let style = style("{spinner} {prefix} {bar:10} {stats}").with_key(
            "stats",
            move |_: &ProgressState, out: &mut dyn Write| {
                let _ = out.write_str(&shown.lock().describe(Timestamp::now()));
            },
        );
        let meter = Self::start(style, activity);
        let bar = meter.0.clone();
        svc.on_progress(move |progress| {
            // Drawing takes the same lock, so it is released first.
            let (line, update, per_mille) = {
                let (mut stats, now, has_bar) = (stats.lock(), Timestamp::now(), !BARS.is_hidden());
                let line = stats.record(progress, now, has_bar);
                (line, if has_bar { None } else { stats.update_for_log(now) }, stats.per_mille())
            };
            bar.set_position(per_mille);
            if let Some(line) = line {
                terminal::note(Mark::Warning, line);
            }
            if let Some(update) = update {
                terminal::note(Mark::Success, update);
            }
        });
        meter
    }

    /// Shows a spinner, for work whose size is not known.
    pub fn spinner(activity: &str) -> Self {
        Self::start(style("{spinner} {prefix} ({elapsed})"), activity)
    }

    fn start(style: ProgressStyle, activity: &str) -> Self {
        let bar =
            BARS.add(ProgressBar::new(1000).with_style(style).with_prefix(activity.to_owned()));
        bar.enable_steady_tick(Duration::from_millis(120));
        Self(bar)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

#[derive(Clone)]
struct SharedStats(Arc<Mutex<ProgressStats>>);

impl SharedStats {
    fn lock(&self) -> MutexGuard<'_, ProgressStats> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
struct ProgressStats {
    /// What to show until there is something to count.
    at_first: &'static str,
    budget: Option<GraphBudget>,
    began_at: Timestamp,
    /// When a log last got the counts.
    logged_at: Timestamp,
    owners: Option<TenantProgress>,
    has_begun_history: bool,
    graph_units: u64,
    files: Counter,
    bytes: Counter,
    /// The work of a resumed job was planned by another process, so its total is not known.
    is_resumed: bool,
    /// The wait that ends last.
    wait: Option<(Timestamp, WaitReason)>,
    /// The last wait that was given a line.
    announced: Option<(Timestamp, WaitReason)>,
    /// The last job that was named as holding the lock.
    holder: Option<String>,
}

#[derive(Default)]
struct Counter {
    done: u64,
    planned: u64,
}

impl Counter {
    /// Older versions and repeated work can take `done` past `planned`.
    fn total(&self) -> u64 {
        self.planned.max(self.done)
    }

    fn per_mille(&self) -> u64 {
        self.done.saturating_mul(1000).checked_div(self.total()).unwrap_or(0)
    }
}

impl ProgressStats {
    /// Counts an event, and returns a line to print if it needs one.
    fn record(&mut self, progress: Progress, now: Timestamp, has_bar: bool) -> Option<String> {
        match progress {
            Progress::Planned { files, bytes, .. } => self.plan(files, bytes),
            Progress::Advanced { files, bytes, .. } => self.advance(files, bytes),
            Progress::Waiting { until, reason, .. } => {
                return self.wait_for(reason, until, now, has_bar);
            }
            Progress::Spent { graph_units, .. } => self.graph_units += graph_units,
            Progress::Owners(owners) => {
                self.began_at = owners.began_at;
                self.graph_units = self.graph_units.max(owners.graph_units);
                self.owners = Some(owners);
            }
            Progress::Locked(holder) => return self.wait_for_lock(&holder),
            Progress::Resuming { job_id, .. } => {
                self.is_resumed = true;
                return Some(format!("Resuming interrupted job {job_id}."));
            }
            Progress::FillingHistory { files, .. } => {
                // The job before may have left some of what it had planned.
                self.files.planned = self.files.done;
                self.bytes.planned = self.bytes.done;
                if self.owners.is_some() {
                    let is_news = !std::mem::replace(&mut self.has_begun_history, true);
                    return is_news.then(|| {
                        "Current files are backed up. Storing older versions.".to_owned()
                    });
                }
                return Some(format!(
                    "Current files are backed up. Storing the older versions of {}.",
                    text::count(files, "file")
                ));
            }
            _ => {}
        }
        None
    }

    /// Each holder gets one line, however often it is polled.
    fn wait_for_lock(&mut self, holder: &LockHolder) -> Option<String> {
        // The jobs of a tenant's run take turns at an owner's lock, which is no news.
        let is_sibling = self.owners.is_some() && holder.job_id.contains('.');
        if self.is_resumed || is_sibling || self.holder.as_ref() == Some(&holder.job_id) {
            return None;
        }
        self.holder = Some(holder.job_id.clone());
        Some(text::lock_wait(holder))
    }

    fn plan(&mut self, files: u64, bytes: u64) {
        self.files.planned += files;
        self.bytes.planned += bytes;
    }

    fn advance(&mut self, files: u64, bytes: u64) {
        self.files.done += files;
        self.bytes.done += bytes;
    }

    fn wait_for(
        &mut self,
        reason: WaitReason,
        until: Timestamp,
        now: Timestamp,
        has_bar: bool,
    ) -> Option<String> {
        // The job that holds the lock is the one being resumed, in this very process.
        if reason == WaitReason::Locked && self.is_resumed {
            return None;
        }
        if self.wait.is_none_or(|(end, _)| end < until) {
            self.wait = Some((until, reason));
        }
        if has_bar { None } else { self.announce(until, reason, now) }
    }

    /// Every worker reports the same pause, and a lock is polled, but a log should show each wait
    /// once.
    fn announce(&mut self, until: Timestamp, reason: WaitReason, now: Timestamp) -> Option<String> {
        let line = if reason == WaitReason::Locked {
            let is_new =
                self.holder.is_none() && self.announced.is_none_or(|(_, last)| last != reason);
            is_new.then(|| format!("Waiting: {}. See `svc jobs list`.", cause(reason)))
        } else {
            let from = self.announced.map_or(now, |(end, _)| end.max(now));
            (until.duration_since(from) >= LONG_WAIT)
                .then(|| format!("Waiting until {}: {}.", time(until), cause(reason)))
        }?;
        self.announced = Some((until, reason));
        Some(line)
    }

    /// Many small files take as long as one large one, so both count. Of a tenant, only the files
    /// of the owners that have been started are known.
    fn share_done(&self) -> f64 {
        let of_files = self.files.per_mille().midpoint(self.bytes.per_mille()) as f64 / 1000.0;
        match self.owners {
            Some(it) if self.files.total() == 0 => it.owners_done as f64 / it.owners.max(1) as f64,
            Some(it) => of_files * it.owners_started as f64 / it.owners.max(1) as f64,
            None if self.is_resumed => 0.0,
            None => of_files,
        }
    }

    fn per_mille(&self) -> u64 {
        (self.share_done() * 1000.0) as u64
    }

    fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let elapsed = Duration::try_from(now.duration_since(self.began_at)).ok()?;
        let share = self.share_done();
        let is_telling = elapsed >= ESTIMATE_AFTER && share > 0.0 && share < 1.0;
        is_telling.then_some(self.budget?).map(|it| it.time_left(share, elapsed, self.graph_units))
    }

    fn update_for_log(&mut self, now: Timestamp) -> Option<String> {
        let is_due = now.duration_since(self.logged_at) >= LOG_EVERY;
        if !is_due || (self.owners.is_none() && self.files.total() == 0) {
            return None;
        }
        self.logged_at = now;
        Some(format!("So far: {}.", self.counts(now)))
    }

    fn counts(&self, now: Timestamp) -> String {
        let Self { files, bytes, .. } = self;
        let counts = match (&self.owners, files.total()) {
            (Some(owners), _) => text::owners_done(
                owners,
                files.done.max(owners.files),
                bytes.done.max(owners.bytes),
            ),
            _ if self.is_resumed => {
                format!("{} ({}) since resuming", count(files.done, "file"), size(bytes.done))
            }
            (None, 0) => self.at_first.to_owned(),
            (None, total) => {
                let done = grouped(files.done);
                let total = grouped(total);
                format!("{done} of {total} files, {} of {}", size(bytes.done), size(bytes.total()))
            }
        };
        match self.time_left(now) {
            Some(left) => format!("{counts}, about {} left", duration(left)),
            None => counts,
        }
    }

    fn describe(&self, now: Timestamp) -> String {
        let counts = self.counts(now);
        match self.wait.filter(|(until, _)| *until > now) {
            None => counts,
            // The other owners go on.
            Some((_, WaitReason::Locked)) if self.owners.is_some() => counts,
            Some((_, reason @ WaitReason::Locked)) => format!("waiting: {}", cause(reason)),
            Some((until, reason)) => {
                let left = SignedDuration::from_secs(until.duration_since(now).as_secs() + 1);
                format!("{counts}\n  Waiting {left:#}: {}", cause(reason))
            }
        }
    }
}

fn cause(reason: WaitReason) -> &'static str {
    match reason {
        WaitReason::Throttled => "Microsoft Graph limits the rate of requests",
        WaitReason::Retrying => "a request failed and will be tried again",
        WaitReason::Locked => "another job is working on these files",
        _ => "the job is paused",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_log_gets_one_line_for_each_long_wait() {
        let mut stats = ProgressStats::default();
        let mut is_printed =
            |now, until, reason| stats.wait_for(reason, at(until), at(now), false).is_some();
        assert!(!is_printed(0, 2, WaitReason::Retrying));
        assert!(is_printed(0, 60, WaitReason::Throttled));
        assert!(!is_printed(1, 61, WaitReason::Throttled));
        assert!(is_printed(70, 130, WaitReason::Throttled));
        assert!(is_printed(140, 141, WaitReason::Locked));
        assert!(!is_printed(141, 142, WaitReason::Locked));
    }

    #[test]
    fn the_bar_shows_a_wait_while_it_lasts() {
        let mut stats = ProgressStats::default();
        stats.plan(2000, 2048);
        stats.advance(1000, 4096);
        assert_eq!(stats.wait_for(WaitReason::Throttled, at(90), at(0), true), None);
        assert!(stats.describe(at(1)).contains("Waiting 1m 30s: Microsoft Graph"));
        assert_eq!(stats.describe(at(90)), "1,000 of 2,000 files, 4.00 KiB of 4.00 KiB");
        assert_eq!(stats.per_mille(), 750);
    }

    #[tokio::test]
    async fn a_tenants_job_shows_its_owners_and_an_estimate_that_allows_for_the_daily_budget() {
        let mut settings = svc_shared::Settings::default();
        let state = tempfile::tempdir().unwrap();
        settings.state_dir = Some(state.path().to_owned());
        let budget = Some(Svc::connect(settings).await.unwrap().graph_budget());
        let mut stats = ProgressStats { budget, ..ProgressStats::default() };
        let mut owners = TenantProgress::default();
        (owners.owners, owners.owners_started, owners.owners_done) = (320, 20, 4);
        owners.graph_units = 75_000;
        stats.record(Progress::Owners(owners), at(0), false);
        stats.plan(2000, 2048);
        stats.advance(1000, 1024);
        assert_eq!(stats.describe(at(1)), "4 of 320 owners, 1,000 files (1.00 KiB)");
        assert_eq!(stats.update_for_log(at(599)), None);
        let update = stats.update_for_log(at(3600)).unwrap();
        assert_eq!(update, "So far: 4 of 320 owners, 1,000 files (1.00 KiB), about 39 hours left.");
        assert_eq!(stats.update_for_log(at(3601)), None);
    }

    #[test]
    fn a_resumed_job_does_not_look_finished() {
        let mut stats = ProgressStats { is_resumed: true, ..ProgressStats::default() };
        stats.advance(3, 9);
        assert_eq!(stats.wait_for(WaitReason::Locked, at(1), at(0), false), None);
        assert_eq!(
            (stats.describe(at(0)).as_str(), stats.per_mille()),
            ("3 files (9 B) since resuming", 0)
        );
    }
}
