//! Chooses which faults a simulated day has, and how often. Each day leaves some kinds out, so that
//! jobs get further under the others.

use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use svc_graph_sim::{Fault as GraphFault, Kind, OfficeOverwrites, Refusal, Urls, When};

use super::{Fault, MessageFault, Reply, Simulation};

/// The calls that decide a job's outcome. They get more faults than the others, most of which are
/// reads and bookkeeping.
const DECISIVE: [&str; 8] = [
    "store.put _meta/",
    "store.put manifests",
    "_upload ",
    "_part ",
    "delete_versions manifests",
    "delete_versions index",
    "delete_versions tree",
    "delete_versions data",
];
const DECISIVE_WEIGHT: u32 = 25;
/// The one write that can do harm however late it comes. So every day with faults often delays it
/// by hours.
const CURSOR: &str = "store.put _meta/delta.json";

/// The writes that are conditional on what the writer has read. A writer that repeats one has to
/// recognise its own first attempt.
const CONDITIONAL: [&str; 3] = ["store.put runs/", "store.put _meta/", "store.put index/"];

/// The requests by which a restore changes a drive.
const WRITES: [Kind; 11] = [
    Kind::CreateFolder,
    Kind::Upload,
    Kind::Update,
    Kind::CreateSession,
    Kind::Chunk,
    Kind::CheckOut,
    Kind::CheckIn,
    Kind::Delete,
    Kind::CreateLink,
    Kind::DeletePermission,
    Kind::Invite,
];

/// Chooses at random how Microsoft 365 treats uploads for the whole year.
pub fn draw_uploads(simulation: &mut Simulation, rng: &mut Rng) {
    // With this limit, every file that is not empty needs an upload session.
    if rng.u8(..3) > 0 {
        simulation.stage.limits.small_upload = 0;
    }
    simulation.graph.configure(|options| {
        options.transfer.secret_tokens = rng.u8(..3) > 0;
        let upload = &mut options.upload;
        upload.placeholders = rng.bool();
        let holding = rng.u8(..4);
        upload.sessions_hold_names = holding > 0;
        upload.held_names_refuse_renames = holding > 1;
        upload.late_conflicts = rng.bool();
        upload.publication = rng.bool();
        upload.changes_need_check_out = rng.bool();
        // Most names here have no extension.
        upload.office_extensions.push(String::new());
        let overwrites =
            [OfficeOverwrites::Work, OfficeOverwrites::SessionsFail, OfficeOverwrites::AllFail];
        upload.office_overwrites = overwrites[rng.usize(..3)];
    });
    for account in &simulation.accounts {
        account.drive.set_requires_check_out(rng.u8(..3) == 0);
    }
}

/// Chooses at random how Microsoft 365 serves content for the whole year. At least one download
/// method always works.
pub fn draw_downloads(simulation: &Simulation, rng: &mut Rng) {
    simulation.graph.configure(|options| {
        let transfer = &mut options.transfer;
        let urls = [
            Urls::PreAuthenticated,
            Urls::OtherwiseSigned,
            Urls::Disabled,
            Urls::SharePoint,
            Urls::Graph,
        ];
        transfer.urls = urls[rng.usize(..urls.len())];
        let urls_work = match transfer.urls {
            Urls::PreAuthenticated | Urls::OtherwiseSigned => true,
            Urls::Disabled => false,
            Urls::SharePoint | Urls::Graph => transfer.secret_tokens,
        };
        transfer.content_stream = rng.bool();
        transfer.content_redirects = rng.bool() && (urls_work || transfer.content_stream);
        transfer.version_content_redirects = rng.bool() && urls_work;
        transfer.content_ranges = rng.bool();
        transfer.content_length = rng.bool();
        transfer.useless_tokens = rng.bool();
    });
}

/// The calls for which S3 returns 200 before it has carried them out.
const COMPLETIONS: [&str; 2] = ["store.copy ", "store.complete_upload "];

/// Replaces the faults of a simulation, including Graph's, with a new random set.
pub fn draw_faults(simulation: &mut Simulation, rng: &mut Rng) {
    simulation.calm();
    simulation.has_faults = true;
    let loses_store_replies = rng.u8(..3) == 0;
    let kinds: Vec<u8> = (0..7).filter(|_| rng.u8(..3) > 0).collect();
    let per_mille = [3, 8, 20][rng.usize(..3)];
    let mut calls = rng.fork();
    simulation.on_call = Box::new(move |label| {
        if label == CURSOR && calls.u8(..8) == 0 {
            return Fault::Freeze(Duration::from_secs(calls.u64(3600..6 * 3600)));
        }
        if loses_store_replies
            && CONDITIONAL.iter().any(|call| label.starts_with(call))
            && calls.u8(..10) == 0
        {
            return Fault::Reply(Reply::Retried);
        }
        if COMPLETIONS.iter().any(|call| label.starts_with(call)) && calls.bool() {
            return Fault::Reply(Reply::Empty);
        }
        let weight =
            if DECISIVE.iter().any(|call| label.contains(call)) { DECISIVE_WEIGHT } else { 1 };
        let is_due = calls.u32(..1000) < (per_mille * weight).min(250);
        match calls.choice(&kinds).filter(|_| is_due) {
            None => Fault::None,
            Some(0) => Fault::Die,
            Some(1) => Fault::Reply(Reply::Refused),
            Some(2) => Fault::Reply(Reply::Lost),
            Some(3) => Fault::Reply(Reply::Retried),
            Some(4) => Fault::RunLate,
            Some(5) => Fault::Freeze(a_while(&mut calls)),
            Some(_) => Fault::Suspend(a_while(&mut calls)),
        }
    });

    let (percent, mut messages) = ([0, 5, 20][rng.usize(..3)], rng.fork());
    simulation.on_message =
        Box::new(move |_| match (messages.u8(..100) < percent).then(|| messages.u8(..5)) {
            None => MessageFault::None,
            Some(0) => MessageFault::Lose,
            Some(1) => MessageFault::Delay(a_while(&mut messages)),
            Some(2) => MessageFault::Duplicate(a_while(&mut messages)),
            Some(_) => MessageFault::Duplicate(Duration::ZERO),
        });

    if rng.u8(..3) == 0 {
        let retry_after = [1, 20, 3600][rng.usize(..3)];
        simulation.graph.inject(now_and_then(rng, 3), GraphFault::throttle(429, retry_after));
        simulation.graph.inject(now_and_then(rng, 3), GraphFault::status(503));
    }
    if rng.bool() {
        let done_in_vain =
            vec![GraphFault::LoseReply, GraphFault::RefuseAfterwards(Refusal::status(503))];
        let when = now_and_then(rng, 15).matching(|request| WRITES.contains(&request.kind));
        simulation.graph.inject(when, GraphFault::OneOf(done_in_vain));
    }
    if rng.bool() {
        let when = now_and_then(rng, 10).matching(|request| WRITES.contains(&request.kind));
        simulation.graph.inject(when, GraphFault::error(409, "resourceModified"));
        simulation.graph.inject(When::kind(Kind::Update).percent(10), GraphFault::status(404));
        simulation.graph.inject(When::kind(Kind::Chunk).percent(20), GraphFault::Disconnect);
    }
}

/// Makes live files, their versions and their lists of versions return 404 now and then, until the
/// faults are ended or replaced.
pub fn hide_files(simulation: &mut Simulation, rng: &mut Rng) {
    use Kind::{Content, Download, Item, VersionContent, VersionDownload, Versions};
    simulation.note("passing 404s");
    simulation.has_faults = true;
    let kinds = [Content, Download, Item, VersionContent, VersionDownload, Versions];
    let when = now_and_then(rng, 25).matching(move |request| kinds.contains(&request.kind));
    simulation.graph.inject(when, GraphFault::status(404));
}

/// Edits the current account's drive between Graph's responses, until the faults are ended or
/// replaced.
pub fn edit_meanwhile(simulation: &Simulation, rng: &mut Rng) {
    let model = simulation.audit().model.clone();
    simulation.graph.before(now_and_then(rng, 8), move |_| model.lock().unwrap().edit_at_random());
}

/// Returns a random delay: shorter than a handler's claim on its work, longer than that, or longer
/// than the visibility timeout and the lease.
fn a_while(rng: &mut Rng) -> Duration {
    let seconds = [1..60, 300..2400, 2700..6 * 3600, 2700..6 * 3600][rng.usize(..4)].clone();
    Duration::from_secs(rng.u64(seconds))
}

/// Returns a seeded share of the requests to Graph.
pub fn now_and_then(rng: &mut Rng, percent: u8) -> When {
    let rng = Mutex::new(rng.fork());
    When::graph().matching(move |_| rng.lock().unwrap().u8(..100) < percent)
}
