//! Restores with unknown permissions, with faults, and under each way in which Graph may treat
//! permissions.

use svc_graph_sim::{
    Content, Fault, Kind, Link, LinkScope, OfficeOverwrites, ReadOnlyView, Role, Support, When,
};
use svc_shared::{ClosedReason, RestoreVersionOptions, SharingMode};
use svc_tests::world::{ADA, in_tiny_steps};

use super::{
    BOB, EVE, NOBODY, SALARIES, Team, assert_secrets_are_kept, both_secrets, closed, names,
};

#[tokio::test]
async fn what_a_snapshot_does_not_know_lands_closed() {
    let team = Team::new().await;
    team.world.graph.configure(|options| options.sharing.read_only_view = ReadOnlyView::Denied);
    let hidden = team.world.graph.inject(When::kind(Kind::Permissions), Fault::status(403));
    let history = team.backup().await;
    hidden.remove();
    let result = team.restore(|_| {}).await;
    let whole = [(String::new(), ClosedReason::NotRecorded)];
    assert_eq!(closed(&result.sharing, &result.destination), whole);

    team.library.delete("/Open/review").unwrap();
    team.library.edit("/Open/handbook", "encrypted").unwrap();
    let result = team.roll_back(SharingMode::Restore).await;
    assert_eq!((result.files_reverted, result.files_recreated), (1, 1));
    assert_eq!(team.readers("/Open/handbook"), [BOB]);
    assert_secrets_are_kept(&history);
}

#[tokio::test]
async fn a_closed_item_is_not_taken_to_inherit_whatever_delta_marks() {
    for (hierarchy, has_facet) in
        [(Support::Ignored, true), (Support::Refused, true), (Support::Honoured, false)]
    {
        let team = Team::new().await;
        team.world.graph.configure(|options| {
            options.sharing.hierarchy_without_full_control = hierarchy;
            options.sharing.shared_facet = has_facet;
        });
        for path in ["/Pay", "/Open/review"] {
            team.library.restrict(path, &[]).unwrap();
        }
        let history = team.backup().await;
        team.restore(|_| {}).await;
        team.library.delete("/Pay").unwrap();
        team.library.delete("/Open/review").unwrap();
        assert_eq!(team.restore(|options| options.in_place = true).await.files_restored, 2);
        for secret in [SALARIES, super::REVIEW] {
            assert_eq!(names(history.of_content(secret)), NOBODY, "{hierarchy:?}");
        }
    }
}

#[tokio::test]
async fn nor_is_one_that_was_closed_after_the_backup() {
    for (hierarchy, has_facet) in
        [(Support::Ignored, true), (Support::Refused, true), (Support::Honoured, false)]
    {
        let team = Team::new().await;
        team.backup().await;
        team.world.graph.configure(|options| {
            options.sharing.hierarchy_without_full_control = hierarchy;
            options.sharing.shared_facet = has_facet;
        });
        team.library.restrict("/Open/handbook", &[]).unwrap();
        let folder = team.restore(|_| {}).await.destination;
        assert_eq!(team.readers(&format!("{folder}/Open/handbook")), NOBODY, "{hierarchy:?}");
    }
}

#[tokio::test]
async fn nor_is_one_that_is_closed_to_a_second_owner() {
    for (hierarchy, has_facet) in
        [(Support::Ignored, true), (Support::Refused, true), (Support::Honoured, false)]
    {
        let team = Team::new().await;
        team.world.graph.configure(|options| {
            options.sharing.hierarchy_without_full_control = hierarchy;
            options.sharing.shared_facet = has_facet;
        });
        team.library.restrict("/", &[((&team.eve).into(), Role::Owner)]).unwrap();
        team.library.restrict("/Pay", &[]).unwrap();
        let history = team.backup().await;
        team.library.restrict("/Open/handbook", &[]).unwrap();
        let folder = team.restore(|_| {}).await.destination;
        assert_eq!(team.readers(&format!("{folder}/Open/handbook")), NOBODY, "{hierarchy:?}");
        let restore = team.restore(|options| {
            options.sharing = SharingMode::Restore;
            options.destination = Some("/Back".into());
        });
        let result = restore.await;
        assert_eq!(result.files_restored, 3, "{result:#?}");
        assert_eq!(names(history.of_content(SALARIES)), NOBODY, "{hierarchy:?}");
    }
}

#[tokio::test]
async fn what_cannot_be_closed_is_held_back_and_named() {
    let ways: [fn(&Team); 4] = [
        |team| team.world.graph.configure(|it| it.sharing.retain_on_link = Support::Ignored),
        |team| team.world.graph.configure(|it| it.sharing.retain_on_link = Support::Refused),
        |team| team.world.graph.configure(|it| it.sharing.max_scopes = 2),
        |team| drop(team.world.graph.inject(When::kind(Kind::CreateLink), Fault::throttle(429, 9))),
    ];
    for way in ways {
        let team = Team::new().await;
        team.site.group("Owners").add(&team.eve);
        let history = team.backup().await;
        way(&team);
        let result = team.restore(|_| {}).await;
        let mut paths: Vec<&str> = result.errors.iter().map(|it| &*it.path).collect();
        paths.sort_unstable();
        let expected = ["/Open/review", "/Pay", "/Pay/2026", "/Pay/2026/salaries"];
        assert_eq!(paths, expected.map(|path| format!("/Documents{path}")));
        assert!(result.errors.iter().all(|it| it.reason.contains("held back")), "{result:#?}");
        assert_eq!(result.files_restored, 1);
        assert!(!team.library.exists(&format!("{}/Pay", result.destination)));
        assert_secrets_are_kept(&history);
        team.assert_nothing_is_left();
    }
}

#[tokio::test]
async fn a_list_that_cannot_be_emptied_is_cut_down_where_that_is_enough() {
    let team = Team::new().await;
    let owners = team.site.group("Owners");
    owners.add(&team.eve);
    for path in ["/Pay", "/Open/review"] {
        team.library.grant(path, &owners, Role::Owner).unwrap();
    }
    let history = team.backup().await;
    team.world.graph.configure(|options| options.sharing.retain_on_link = Support::Ignored);
    let result = team.restore(|_| {}).await;
    assert_eq!((result.files_restored, &result.errors[..]), (3, &[][..]));
    for secret in [SALARIES, super::REVIEW] {
        assert_eq!(names(history.of_content(secret)), [ADA, EVE]);
    }

    // An inherited link cannot be deleted.
    team.library.mkdir("/Linked").unwrap();
    team.library.add_link("/Linked", Link::view(LinkScope::Organization)).unwrap();
    let result = team.restore(|options| options.destination = Some("/Linked/Back".into())).await;
    assert_eq!(result.files_restored, 0);
}

#[tokio::test]
async fn no_lost_reply_failure_or_continuation_opens_anything_or_leaves_it_behind() {
    let kinds = [
        Kind::CreateFolder,
        Kind::CreateLink,
        Kind::DeletePermission,
        Kind::Permissions,
        Kind::Invite,
        Kind::Update,
        Kind::Upload,
    ];
    let faults = [Fault::LoseReply, Fault::throttle(429, 30), Fault::status(503)];
    for (fault, sharing) in
        faults.into_iter().zip([SharingMode::Restore, SharingMode::Safe].iter().cycle())
    {
        let team = Team::with(in_tiny_steps).await;
        let history = team.backup().await;
        for kind in kinds {
            for skip in 0..3 {
                team.world.graph.inject(When::kind(kind).skip(skip).once(), fault.clone());
            }
        }
        let result = team.restore(|options| options.sharing = *sharing).await;
        assert_eq!((result.files_restored, &result.errors[..]), (3, &[][..]));
        if *sharing == SharingMode::Safe {
            assert_eq!(closed(&result.sharing, &result.destination), both_secrets());
        } else {
            assert_eq!(team.readers(&format!("{}/Pay/2026", result.destination)), [ADA]);
        }
        assert_secrets_are_kept(&history);
        team.assert_nothing_is_left();
    }
}

#[tokio::test]
async fn a_passing_404_does_not_make_a_restricted_file_pass_for_deleted() {
    let team = Team::new().await;
    team.library.edit("/Open/handbook", "newer").unwrap();
    team.backup().await;
    team.library.restrict("/Open/handbook", &[]).unwrap();
    let kinds = When::kinds([Kind::Item, Kind::Permissions]);
    let of_file = kinds.item(&team.library, "/Open/handbook").unwrap();
    team.world.graph.inject(of_file.times(3), Fault::status(404));
    let options = RestoreVersionOptions::version("/Documents/Open/handbook", "1.0");
    let result = team.world.svc.site().restore_version(&team.site.url(), options).await.unwrap();
    assert_eq!(result.sharing.closed[0].reason, ClosedReason::WiderThanNow);
}

#[tokio::test]
async fn a_large_file_and_one_that_cannot_be_overwritten_stay_closed_in_a_check_out_library() {
    let team = Team::new().await;
    let large = Content::generated(5 << 20, 1);
    for (path, content) in [("/Open/large", large.clone()), ("/Open/plan.docx", "plan".into())] {
        team.library.write(path, content).unwrap();
        team.library.restrict(path, &[((&team.world.ada).into(), Role::Read)]).unwrap();
    }
    team.library.write("/Pay/rates.docx", "rates").unwrap();
    team.backup().await;
    team.library.delete("/Open/large").unwrap();
    for path in ["/Open/plan.docx", "/Pay/rates.docx"] {
        team.library.edit(path, "encrypted").unwrap();
    }
    team.library.set_requires_check_out(true);
    team.world.graph.configure(|it| it.upload.office_overwrites = OfficeOverwrites::AllFail);
    let history = team.world.graph.watch_readers();
    team.roll_back(SharingMode::Safe).await;
    assert_eq!(team.library.read("/Open/large").unwrap(), large);
    for exposure in history.all().into_iter().filter(|it| !it.path.contains("handbook")) {
        assert!(!names(exposure.readers).contains(&BOB.to_owned()), "{}", exposure.path);
    }
    assert_eq!(team.library.checked_out(), NOBODY);
    team.assert_nothing_is_left();
}

#[tokio::test]
async fn closing_works_under_the_default_budget() {
    let team = Team::new().await;
    let history = team.backup().await;
    let paced =
        team.world.connect(|settings, _| settings.graph_ru_per_minute = None).await.unwrap();
    let options = svc_shared::RestoreOptions::new("latest");
    let result = paced.site().restore(&team.site.url(), options).await.unwrap();
    assert_eq!(closed(&result.sharing, &result.destination), both_secrets());
    assert_secrets_are_kept(&history);
}

#[tokio::test]
async fn an_inherited_owner_is_not_taken_for_an_administrator() {
    for retain in [Support::Honoured, Support::Ignored, Support::Refused] {
        let team = Team::new().await;
        let history = team.backup().await;
        team.world.graph.configure(|options| options.sharing.retain_on_link = retain);
        team.library.restrict("/", &[((&team.eve).into(), Role::Owner)]).unwrap();
        let result = team.restore(|_| {}).await;
        assert_eq!(result.is_complete(), retain == Support::Honoured);
        assert_secrets_are_kept(&history);
        team.assert_nothing_is_left();
    }
}

#[tokio::test]
async fn one_anonymous_link_does_not_stand_for_another() {
    let team = Team::new().await;
    let (world, drive) = (&team.world, &team.world.drive);
    drive.write("/Deal/terms", "terms").unwrap();
    drive.mkdir("/Photos").unwrap();
    for path in ["/Deal", "/Photos"] {
        drive.add_link(path, Link::view(LinkScope::Anonymous)).unwrap();
    }
    world.backup().await;
    drive.delete("/Deal/terms").unwrap();
    for (destination, items_closed) in [("/Photos", 1), ("/", 0)] {
        let mut options = svc_shared::RestoreOptions::new("latest");
        options.file_filter = vec!["/Deal".into()];
        options.destination = Some(destination.into());
        let result = world.svc.drive().restore(ADA, options).await.unwrap();
        assert_eq!((result.files_restored, result.sharing.items_closed), (1, items_closed));
    }
}

#[tokio::test]
async fn a_version_from_before_a_file_was_redacted_and_opened_stays_closed() {
    let team = Team::new().await;
    let history = team.backup().await;
    team.library.edit("/Open/review", "redacted").unwrap();
    team.library.trim_versions("/Open/review", 1).unwrap();
    team.library.inherit("/Open/review").unwrap();
    team.backup().await;
    for in_place in [false, true] {
        let mut options = RestoreVersionOptions::version("/Documents/Open/review", "1.0");
        options.in_place = in_place;
        let result =
            team.world.svc.site().restore_version(&team.site.url(), options).await.unwrap();
        assert_eq!(result.errors.len(), usize::from(in_place), "{result:#?}");
    }
    assert_secrets_are_kept(&history);
}

#[tokio::test]
async fn a_rollback_closes_no_more_of_what_it_sets_aside_than_it_must() {
    let team = Team::new().await;
    for path in ["/Team/A", "/Team/B", "/Team/C"] {
        team.library.mkdir(path).unwrap();
    }
    team.backup().await;
    for path in ["/Team/A", "/Team/B", "/Team/C"] {
        team.library.write(&format!("{path}/new"), path).unwrap();
        if path != "/Team/B" {
            team.library.restrict(path, &[]).unwrap();
        }
    }
    let aside = team.roll_back(SharingMode::Safe).await.set_aside_in.unwrap();
    assert_eq!(team.readers(&format!("{aside}/Team/A/new")), NOBODY);
    assert_eq!(team.readers(&format!("{aside}/Team/B/new")), [BOB]);
}
