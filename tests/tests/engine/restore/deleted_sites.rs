//! Finding a deleted site's backups by its URL, which a new site may have taken.

use svc_graph_sim::Site;
use svc_shared::{BackupOptions, ErrorKind, RestoreOptions};
use svc_tests::world::{World, fill, snapshot_id};

use super::libraries::{backed_up_site, files_of, grant, into};

async fn back_up(world: &World, site: &Site) -> String {
    snapshot_id(&world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap()[0])
}

#[tokio::test]
async fn a_deleted_site_is_found_by_its_url_and_needs_a_target() {
    let world = World::new().await;
    grant(&world.tenant, &["Sites.Manage.All"]);
    let old = backed_up_site(&world).await;
    let subsite = old.add_subsite("lab");
    fill(&subsite.drive(), &["trial.txt"]);
    back_up(&world, &subsite).await;

    for (site, name) in [(subsite, "new-lab"), (old, "new")] {
        site.remove();
        let error = world.svc.site().restore(&site.url(), RestoreOptions::new("latest")).await;
        let error = error.unwrap_err();
        assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("--target-site"));

        let new = world.tenant.add_site(name);
        let result = world.svc.site().restore(&site.url(), into(&new)).await.unwrap();
        assert_eq!((result.is_complete(), files_of(&new)), (true, files_of(&site)));
    }
}

#[tokio::test]
async fn one_url_is_the_old_site_as_the_source_and_the_new_one_as_the_target() {
    for is_new_site_backed_up in [false, true] {
        let world = World::new().await;
        grant(&world.tenant, &["Sites.Manage.All"]);
        let old = backed_up_site(&world).await;
        old.remove();
        let new = world.tenant.add_site("works");
        assert_eq!(new.url(), old.url());
        fill(&new.drive(), &["since.txt"]);
        if is_new_site_backed_up {
            back_up(&world, &new).await;
        }

        let result = world.svc.site().restore(&old.url(), into(&new)).await.unwrap();
        assert_eq!((result.owner.id(), &result.target_id), (&*old.id(), &new.id()));
        let mut expected = files_of(&old);
        expected.insert("Documents/since.txt".into());
        assert_eq!(files_of(&new), expected);
    }
}

#[tokio::test]
async fn where_either_site_can_be_meant_the_error_gives_the_snapshots_to_choose_by() {
    let world = World::new().await;
    let old = world.tenant.add_site("works");
    fill(&old.drive(), &["old.txt"]);
    let old_snapshot = back_up(&world, &old).await;
    world.skip_days(1);
    let between = world.graph.now().to_string();
    world.skip_days(1);
    old.remove();
    let (new, third) = (world.tenant.add_site("works"), world.tenant.add_site("third"));
    fill(&new.drive(), &["new.txt"]);
    let new_snapshot = back_up(&world, &new).await;
    world.skip_days(1);
    let now = world.graph.now().to_string();
    let restore = async |snapshot: &str, target: Option<&Site>| {
        let mut options = RestoreOptions::new(snapshot);
        options.target = target.map(Site::url);
        world.svc.site().restore(&new.url(), options).await
    };

    for (snapshot, target) in
        [("latest", None), ("latest", Some(&third)), (&now, Some(&new)), (&between, None)]
    {
        let error = restore(snapshot, target).await.unwrap_err().to_string();
        for words in [&*new.url(), &old_snapshot, &new_snapshot, "Choose with -s"] {
            assert!(error.contains(words), "{error}");
        }
    }
    assert_eq!((files_of(&new).len(), files_of(&third).len()), (1, 0));

    for (snapshot, target, source) in [
        (&old_snapshot, Some(&third), &old),
        (&new_snapshot, Some(&third), &new),
        (&new_snapshot, None, &new),
        (&between, Some(&new), &old),
    ] {
        let result = restore(snapshot, target).await.unwrap();
        assert_eq!((result.owner.id(), result.files_restored), (&*source.id(), 1));
    }
}
