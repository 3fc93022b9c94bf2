//! Libraries that the target site lacks: making them, and mapping them to others.

use std::collections::BTreeSet;

use svc_graph_sim::{Fault, Kind, Role, Site, When};
use svc_shared::{
    Action, BackupOptions, Conflict, ErrorKind, Job, RestoreOptions, RestoreResult, SharingMode,
};
use svc_tests::world::{ADA, World, fill, in_tiny_steps};

/// Adds a site with three libraries that have files, and one that has none, and backs it up.
pub async fn backed_up_site(world: &World) -> Site {
    let site = world.tenant.add_site("works");
    fill(&site.drive(), &["Minutes/january.txt"]);
    fill(&site.add_library("Plans"), &["2027/roof.txt", "plan.txt"]);
    fill(&site.add_library("R&D: \"50%\""), &["idea.txt"]);
    site.add_library("Unused");
    world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap();
    site
}

/// Gives the application the roles of any restore of files, and `more`.
pub fn grant(tenant: &svc_graph_sim::Tenant, more: &[&str]) {
    let usual = ["User.Read.All", "Files.ReadWrite.All", "Sites.ReadWrite.All"];
    tenant.set_roles(&[&usual, more].concat());
}

/// Returns the options of a restore to the original paths of another site.
pub fn into(target: &Site) -> RestoreOptions {
    let mut options = RestoreOptions::new("latest");
    (options.target, options.in_place) = (Some(target.url()), true);
    options
}

/// Returns the path of every file of a site, under its library's name.
pub fn files_of(site: &Site) -> BTreeSet<String> {
    let mut files = BTreeSet::new();
    for library in site.libraries() {
        for (path, content) in library.contents("/").unwrap() {
            files.extend(content.map(|_| format!("{}/{path}", library.name())));
        }
    }
    files
}

async fn restore(
    world: &World,
    (source, target): (&Site, &Site),
    change: impl FnOnce(&mut RestoreOptions),
) -> svc_shared::Result<RestoreResult> {
    let mut options = into(target);
    change(&mut options);
    let svc = world.connect(|_, _| {}).await?;
    svc.site().restore(&source.url(), options).await
}

fn map(options: &mut RestoreOptions, pairs: &[(&str, &str)]) {
    options.libraries = pairs.iter().map(|&(old, new)| (old.into(), new.into())).collect();
}

fn creations(world: &World) -> u64 {
    world.graph.counters().of(Kind::CreateList).requests
}

#[tokio::test]
async fn missing_libraries_are_made_once_and_a_dry_run_only_says_so() {
    for (role, has_readable_tokens) in
        [("Sites.Manage.All", false), ("Sites.FullControl.All", true)]
    {
        let world = World::new().await;
        world.graph.configure(|options| options.readable_tokens = has_readable_tokens);
        grant(&world.tenant, &[role]);
        let (old, new) = (backed_up_site(&world).await, world.tenant.add_site("new"));
        let inherit = |options: &mut RestoreOptions| options.sharing = SharingMode::Inherit;

        let plan = restore(&world, (&old, &new), |options| {
            inherit(options);
            options.dry_run = true;
        });
        let plan = plan.await.unwrap();
        assert_eq!((new.libraries().len(), files_of(&new).len(), creations(&world)), (1, 0, 0));
        let is_in_doubt = plan.warnings.iter().any(|it| it.contains("Sites.Manage.All"));
        assert_eq!(is_in_doubt, !has_readable_tokens, "{plan:#?}");

        let result = restore(&world, (&old, &new), inherit).await.unwrap();
        assert!(result.is_complete(), "{result:#?}");
        assert_eq!(files_of(&new), files_of(&old));
        let made = BTreeSet::from_iter(result.libraries_created.iter().map(String::as_str));
        assert_eq!(made, ["Plans", "R&D: \"50%\""].into());
        assert_eq!(
            (&plan.libraries_created, plan.files_restored, plan.estimated_cost),
            (&result.libraries_created, 4, Some(result.graph_cost.total()))
        );

        let again = restore(&world, (&old, &new), inherit).await.unwrap();
        assert_eq!((again.files_unchanged, again.libraries_created.len()), (4, 0));
        assert_eq!((new.libraries().len(), creations(&world)), (3, 2));
    }
}

#[tokio::test]
async fn a_new_library_shows_its_files_to_nobody_new_even_for_a_moment() {
    let world = World::new().await;
    grant(&world.tenant, &["Sites.Manage.All"]);
    let site = world.tenant.add_site("works");
    let member = world.tenant.add_user("member@example.com");
    let pay = site.add_library("Pay");
    fill(&site.drive(), &["handbook.txt"]);
    fill(&pay, &["top.txt", "2027/march.txt"]);
    pay.restrict("/", &[((&world.ada).into(), Role::Read)]).unwrap();
    world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap();
    let mut allowed = pay.readers("top.txt").unwrap();
    let other = world.tenant.add_site("other");
    allowed.extend(other.drive().readers("/").unwrap());
    for site in [&site, &other] {
        site.grant(&member, Role::Write);
    }
    pay.set_removed(true);

    for (target, in_place) in [(&site, true), (&other, false)] {
        let history = world.graph.watch_readers();
        let run = async |dry_run| {
            let change = |it: &mut RestoreOptions| (it.in_place, it.dry_run) = (in_place, dry_run);
            restore(&world, (&site, target), change).await.unwrap()
        };
        let (plan, result) = (run(true).await, run(false).await);
        assert_eq!(
            (result.is_complete(), &result.libraries_created[..]),
            (true, &["Pay".into()][..])
        );
        assert_eq!((plan.sharing.items_closed, result.sharing.items_closed), (2, 2));
        let library = target.library("Pay").unwrap();
        assert!(!library.readers("/").unwrap().is_subset(&allowed), "it should inherit");
        for content in ["top.txt", "2027/march.txt"] {
            let readers = history.of_content(content);
            assert!(!readers.is_empty() && readers.is_subset(&allowed), "{content}: {readers:?}");
        }
    }
}

#[tokio::test]
async fn without_the_permission_the_error_names_it_and_a_mapping_does_without() {
    for has_readable_tokens in [false, true] {
        let world = World::new().await;
        world.graph.configure(|options| options.readable_tokens = has_readable_tokens);
        let (old, new) = (backed_up_site(&world).await, world.tenant.add_site("new"));
        new.add_library("Archive");

        let result = restore(&world, (&old, &new), |_| {}).await.unwrap();
        assert_eq!((result.files_restored, result.files_not_restored), (1, 3));
        let plan = result.errors.iter().find(|it| it.path == "/Plans/plan.txt").unwrap();
        for words in ["Sites.Manage.All", "--library 'Plans=NAME'", "Archive"] {
            assert!(plan.reason.contains(words), "{plan:?}");
        }
        assert_eq!(creations(&world), if has_readable_tokens { 0 } else { 2 });

        let pairs = [("PLANS ", "documents"), ("R&D: \"50%\"", "Archive")];
        let result = restore(&world, (&old, &new), |it| map(it, &pairs)).await.unwrap();
        assert!(result.is_complete(), "{result:#?}");
        let expected = [
            "Archive/idea.txt",
            "Documents/Minutes/january.txt",
            "Documents/Plans/2027/roof.txt",
            "Documents/Plans/plan.txt",
        ];
        assert_eq!(files_of(&new), expected.map(String::from).into());

        let one = restore(&world, (&old, &new), |options| {
            map(options, &pairs);
            options.file_filter = vec!["/Plans/plan.txt".into()];
        });
        assert_eq!(one.await.unwrap().files_unchanged, 1);
    }
}

#[tokio::test]
async fn a_mapping_can_name_a_new_library_and_get_around_a_list() {
    let world = World::new().await;
    grant(&world.tenant, &["Sites.Manage.All"]);
    let (old, new) = (backed_up_site(&world).await, world.tenant.add_site("new"));
    new.add_list("plans");
    let only_plans = |options: &mut RestoreOptions| options.file_filter = vec!["/Plans".into()];
    let result = restore(&world, (&old, &new), only_plans).await.unwrap();
    assert!(result.errors[0].reason.contains("A list there has that name"), "{result:#?}");
    assert_eq!(new.libraries().len(), 1);

    let result = restore(&world, (&old, &new), |options| {
        map(options, &[("Plans", "Old"), ("R&D: \"50%\"", "old")]);
        options.conflict_behavior = Conflict::Replace;
    });
    assert_eq!(result.await.unwrap().libraries_created.len(), 1);
    let library = &new.libraries()[1];
    assert!(library.exists("Plans/plan.txt") && library.exists("R&D_ _50%_/idea.txt"));
}

#[tokio::test]
async fn an_only_library_is_made_if_it_may_be_and_else_goes_into_the_targets_only_one() {
    let world = World::new().await;
    let old = world.tenant.add_site("old");
    fill(&old.add_library("Plans"), &["plan.txt"]);
    world.svc.site().backup(&old.url(), BackupOptions::default()).await.unwrap();
    let manage = &["Sites.Manage.All"][..];
    for (number, (roles, has_readable_tokens, conflict, library)) in [
        (manage, false, Conflict::Rename, "Plans"),
        (manage, true, Conflict::Replace, "Plans"),
        (manage, false, Conflict::Replace, "Documents"),
        (&[], false, Conflict::Rename, "Documents"),
        (&[], true, Conflict::Rename, "Documents"),
    ]
    .into_iter()
    .enumerate()
    {
        world.graph.configure(|options| options.readable_tokens = has_readable_tokens);
        grant(&world.tenant, roles);
        let new = world.tenant.add_site(&format!("new{number}"));
        let result = restore(&world, (&old, &new), |it| it.conflict_behavior = conflict);
        let result = result.await.unwrap();
        assert_eq!(files_of(&new), [format!("{library}/plan.txt")].into(), "case {number}");
        let is_told = result.warnings.iter().any(|it| it.contains("its only one, Documents"));
        assert_eq!(is_told, library == "Documents", "{result:#?}");
    }
}

#[tokio::test]
async fn a_lost_reply_or_an_interruption_makes_no_second_library() {
    let world = World::with(in_tiny_steps).await;
    grant(&world.tenant, &["Sites.Manage.All"]);
    let old = backed_up_site(&world).await;
    let creation = || When::kind(Kind::CreateList).once();
    for (number, (when, fault)) in [
        (creation(), Fault::LoseReply),
        (creation(), Fault::throttle(429, 60)),
        (creation(), Fault::RefuseAfterwards(svc_graph_sim::Refusal::status(504))),
        (When::kind(Kind::Drive).times(2), Fault::status(404)),
        (When::kind(Kind::Drive).once(), Fault::throttle(429, 60)),
    ]
    .into_iter()
    .enumerate()
    {
        let new = world.tenant.add_site(&format!("new{number}"));
        let rule = world.graph.inject(when, fault);
        let result = world.svc.site().restore(&old.url(), into(&new)).await.unwrap();
        assert_eq!((rule.fired() > 0, result.libraries_created.len()), (true, 2), "case {number}");
        assert_eq!((files_of(&new), new.libraries().len()), (files_of(&old), 3), "case {number}");
    }

    let (new, svc) = (world.tenant.add_site("interrupted"), world.svc.clone());
    world.graph.after(creation(), move |_| svc.interrupt());
    let error = world.svc.site().restore(&old.url(), into(&new)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);
    let result = restore(&world, (&old, &new), |_| {}).await.unwrap();
    assert_eq!((result.files_restored, result.libraries_created.len()), (4, 2));
    assert_eq!((files_of(&new), new.libraries().len()), (files_of(&old), 3));
}

#[tokio::test]
async fn a_bad_mapping_is_refused_before_anything_is_made() {
    let world = World::new().await;
    grant(&world.tenant, &["Sites.Manage.All"]);
    let (old, new) = (backed_up_site(&world).await, world.tenant.add_site("new"));
    for (pairs, kind, words) in [
        (&[("Hushed", "A")][..], ErrorKind::NotFound, "has no library \"Hushed\""),
        (&[("Plans", "A"), ("plans", "B")], ErrorKind::InvalidInput, "\"plans\" is mapped twice"),
        (&[("Plans", " ")], ErrorKind::InvalidInput, "Plans=Archive"),
        (&[("Plans", "a\nb")], ErrorKind::InvalidInput, "control character"),
    ] {
        let error = restore(&world, (&old, &new), |it| map(it, pairs)).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert_eq!((new.libraries().len(), files_of(&new).len()), (1, 0));
    assert!(!format!("{:?}", world.svc.jobs().list().await.unwrap()).contains("Hushed"));

    let mut options = RestoreOptions::new("latest");
    map(&mut options, &[("Plans", "A")]);
    let error = world.svc.drive().restore(ADA, options.clone()).await.unwrap_err();
    assert!(error.to_string().starts_with("Only a site has libraries"), "{error}");

    let message = r#"{"version":1,"type":"restore","tenant_id":"t","workload":"site",
        "site":"/sites/a","snapshot":"latest","libraries":{"Plans":"A"}}"#;
    let job = Job::from_json(message).unwrap();
    assert_eq!(Job::from_json(&job.to_json()).unwrap().action, Action::Restore(options));
}
