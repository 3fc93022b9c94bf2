//! What an administrator does for a whole tenant at once, and what a policy does each night.

mod acknowledgements;
mod drills;
mod holds;
mod incidents;
mod queued;
mod sampling;
mod upkeep;
mod webhooks;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use svc_graph_sim::{Content, Drive, NewMessage, Site, User};
use svc_shared::internals::Overrides;
use svc_shared::{BackupAllResult, Settings, Svc, TenantResult};
use svc_tests::world::{ADA, World};

const BOB: &str = "bob@example.com";
const NOTES: u64 = 8;

/// Ada, who has mail too, Bob and a site. Each drive has a few notes, and one snapshot.
struct Office {
    world: World,
    bob: User,
    site: Site,
    messages: Vec<String>,
}

impl std::ops::Deref for Office {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Office {
    async fn new() -> Self {
        let world = World::new().await;
        let (bob, site) = (world.tenant.add_user(BOB), world.tenant.add_site("team"));
        [&world.drive, &bob.drive(), &site.drive()].into_iter().for_each(write_notes);
        let mailbox = world.ada.mailbox();
        let messages =
            (0..16).map(|n| mailbox.deliver("Inbox", NewMessage::new(&format!("No. {n}"))));
        let office = Self { messages: messages.collect(), world, bob, site };
        assert!(back_up(&office.svc).await.healthy);
        office
    }

    /// Gives every drive and the mailbox one more snapshot.
    async fn work_for_a_day(&self) {
        self.skip_days(1);
        for drive in [&self.drive, &self.bob.drive(), &self.site.drive()] {
            drive.write("today.txt", format!("Day {}", fastrand::u64(..))).unwrap();
        }
        self.ada.mailbox().deliver("Inbox", NewMessage::new("Today"));
        assert!(back_up(&self.svc).await.healthy);
    }

    /// Connects an svc that has this policy, and a replica called `far`.
    async fn with_policy(&self, policy: Value) -> Svc {
        self.with(|settings, _| settings.policy = Some(parsed(policy))).await
    }

    async fn with(&self, change: impl FnOnce(&mut Settings, &mut Overrides)) -> Svc {
        let svc = self.connect(|settings, overrides| {
            settings.replicas.insert("far".into(), self.far());
            change(settings, overrides);
        });
        svc.await.unwrap()
    }

    fn far(&self) -> Settings {
        let mut far = Settings::default();
        far.store_endpoint = Some(format!("file://{}", self.directory().join("far").display()));
        far
    }

    /// Connects an svc that knows nothing but the replica.
    async fn at_far(&self) -> Svc {
        let svc = self.connect(|settings, _| {
            settings.store_endpoint = self.far().store_endpoint;
            settings.state_dir = Some(self.directory().join("elsewhere"));
        });
        svc.await.unwrap()
    }

    async fn snapshots_of_ada(&self) -> [usize; 2] {
        let (files, mail) = (self.svc.drive(), self.svc.mail());
        [files.list_snapshots(ADA).await, mail.list_snapshots(ADA).await]
            .map(|it| it.unwrap().len())
    }
}

fn note(number: u64) -> String {
    format!("/Notes/secret-{number}.txt")
}

fn write_notes(drive: &Drive) {
    (0..NOTES).for_each(|number| _ = drive.write(&note(number), format!("Note {number}")).unwrap());
}

fn encrypt(drive: &Drive) {
    (0..NOTES)
        .for_each(|number| drive.edit(&note(number), Content::generated(500, number)).unwrap());
}

fn parsed<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

async fn back_up(svc: &Svc) -> BackupAllResult {
    svc.backup_all(parsed(json!({"upkeep": true}))).await.unwrap()
}

/// Returns `drive ada@example.com` and so on, for the rows that are `wanted`.
fn names<T>(
    result: &TenantResult<T>,
    wanted: impl Fn(&svc_shared::OwnerResult<T>) -> bool,
) -> Vec<String> {
    let rows = result.owners.iter().filter(|it| wanted(it));
    rows.map(|it| format!("{} {}", it.owner.workload(), it.name)).collect()
}
