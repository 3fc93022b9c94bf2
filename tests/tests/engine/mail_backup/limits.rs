//! What a backup asks of Exchange, and its limits for each mailbox.

use std::sync::Arc;
use std::time::Duration;

use svc_graph_sim::{Fault, Kind, When};
use svc_shared::BackupOptions;
use svc_shared::internals::clock::SystemClock;
use svc_tests::world::ADA;

use super::Office;

fn mail_requests(office: &Office) -> u64 {
    let counters = office.world.graph.counters().by_kind.into_iter();
    counters.filter(|(kind, _)| kind.is_mail()).map(|(_, stats)| stats.requests).sum()
}

#[tokio::test]
async fn a_message_costs_one_request_and_a_quiet_night_one_for_each_folder() {
    let office = Office::new().await;
    office.world.graph.configure(|options| options.latency = Duration::from_millis(5));
    for folder in 0..12 {
        office.deliver(&format!("Inbox/Folder {folder}"), 25);
    }
    office.backup_exactly().await;
    assert!(mail_requests(&office) <= 400, "{:#?}", office.world.graph.counters());
    assert_eq!((office.requests(Kind::Mime), office.mailbox.most_at_once()), (300, 4));

    office.backup_exactly().await;
    let folders = office.mailbox.folders().len() as u64;
    assert_eq!(office.requests(Kind::MessageDelta), folders);
    // The inbox, two lists of folders, two requests for the calendar and four for the contacts.
    assert_eq!(mail_requests(&office), folders + 9, "{:#?}", office.world.graph.counters());
}

#[tokio::test]
async fn two_processes_share_one_mailboxs_four_connections() {
    let office = Office::new().await;
    office.world.graph.configure(|options| options.latency = Duration::from_millis(10));
    office.deliver("inbox", 40);
    // On a clock that jumps whenever one of them waits, the other's lease would run out.
    let connect = || office.world.connect(|_, overrides| overrides.clock = Arc::new(SystemClock));
    let (one, other) = (connect().await.unwrap(), connect().await.unwrap());
    one.mail().backup(ADA, BackupOptions::default()).await.unwrap();
    office.deliver("sentitems", 60);
    office.world.graph.reset_traffic();
    let (one, other) = (one.mail(), other.mail());
    let statuses = async {
        for _ in 0..2 {
            other.check_status(ADA).await.unwrap();
        }
    };
    let (backup, ()) = tokio::join!(one.backup(ADA, BackupOptions::default()), statuses);
    assert!(backup.unwrap().healthy);
    assert_eq!(office.mailbox.most_at_once(), 4);
}

#[tokio::test]
async fn a_pause_that_exchange_asks_for_is_kept() {
    let office = Office::new().await;
    office.deliver("inbox", 1);
    office.world.graph.inject(When::kind(Kind::Mime).once(), Fault::throttle(429, 600));
    let began = office.world.graph.now();
    office.backup_exactly().await;
    assert!(office.world.graph.now().duration_since(began).as_secs() >= 600);
    // The other three connections may have had a request on its way.
    let mut early = office.world.graph.requests();
    early.retain(|request| request.early);
    assert!(early.len() <= 3 && early.iter().all(|it| it.kind != Kind::Mime), "{early:#?}");
}
