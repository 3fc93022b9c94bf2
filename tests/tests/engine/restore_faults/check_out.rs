//! Libraries that require check-out.

use svc_graph_sim::{Fault, Kind, Quirks, Refusal, When};
use svc_shared::ErrorKind;
use svc_tests::world::World;

use super::{
    COMMANDS, Command, assert_files_have_their_times, back_up, back_up_and_attack, count, world,
};
use crate::moving::restore_to;

async fn strict_world(has_publication: bool) -> World {
    let world = world().await;
    world.drive.set_requires_check_out(true);
    world.graph.configure(|options| options.upload.publication = has_publication);
    world
}

#[tokio::test]
async fn new_and_overwritten_files_are_checked_in() {
    for (has_publication, needs_check_out) in
        [(true, true), (true, false), (false, true), (false, false)]
    {
        for command in COMMANDS {
            let world = strict_world(has_publication).await;
            world
                .graph
                .configure(|options| options.upload.changes_need_check_out = needs_check_out);
            let original = back_up_and_attack(&world).await;
            world.graph.inject(When::kind(Kind::CheckOut).once(), Fault::LoseReply);
            world.graph.inject(When::kind(Kind::CheckIn).once(), Fault::LoseReply);

            let outcome = command.run(&world).await;
            let case = format!("{command:?} {has_publication} {needs_check_out}");
            assert_eq!((outcome.uploads, outcome.warnings), (4, vec![]), "{case}");
            assert_eq!((world.live(), world.drive.checked_out()), (original, vec![]), "{case}");
            assert_files_have_their_times(&world);
        }
    }
}

#[tokio::test]
async fn a_passing_404_does_not_keep_a_file_from_being_checked_out() {
    for kind in [Kind::Item, Kind::CheckOut] {
        let world = strict_world(true).await;
        world.graph.configure(|options| options.upload.changes_need_check_out = true);
        let original = back_up_and_attack(&world).await;
        let graph = world.graph.clone();
        world.graph.after(When::kind(Kind::Upload).name("small.docx").once(), move |_| {
            graph.inject(When::kind(kind).name("small.docx").times(2), Fault::status(404));
        });

        Command::Rollback.run(&world).await;

        assert_eq!((world.live(), world.drive.checked_out()), (original, vec![]), "{kind:?}");
        assert!(world.graph.requests().iter().any(|it| it.kind == kind && it.status == Some(404)));
    }
}

#[tokio::test]
async fn other_libraries_pay_nothing_for_each_file() {
    for (has_publication, most) in [(true, 0), (false, 1)] {
        let world = World::with(|overrides| overrides.limits.files_at_once = 1).await;
        world.graph.configure(|options| options.upload.publication = has_publication);
        let names: Vec<String> = (0..20).map(|number| format!("folder/{number}")).collect();
        back_up(&world, &Vec::from_iter(names.iter().map(|name| (name.as_str(), "content")))).await;
        world.drive.delete("folder").unwrap();

        assert_eq!(Command::Rollback.run(&world).await.uploads, 20);
        assert_eq!(Command::Rollback.run(&world).await.uploads, 0);
        assert_eq!((count(&world, Kind::CheckIn), count(&world, Kind::Item)), (most, 0));
        assert_eq!(Command::Restore.run(&world).await.uploads, 0);
        assert_eq!(count(&world, Kind::CheckIn), most);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_checked_in_is_named_until_a_repeat_checks_it_in() {
    for has_publication in [true, false] {
        for command in COMMANDS {
            let world = strict_world(has_publication).await;
            let original = back_up_and_attack(&world).await;
            world.graph.inject(When::kind(Kind::CheckIn), Fault::status(403));
            for _ in 0..2 {
                let errors = command.try_on(&world).await.unwrap().errors;
                assert_eq!(errors.len(), 4, "{command:?} {has_publication}");
                assert!(
                    errors.iter().all(|error| error.reason.contains("could not be checked in")),
                    "{errors:#?}"
                );
            }

            world.graph.clear_rules();
            assert_eq!(command.run(&world).await.uploads, 0);
            assert_eq!(
                (world.live(), world.drive.checked_out()),
                (original, vec![]),
                "{command:?} {has_publication}"
            );
        }
    }
}

#[tokio::test]
async fn a_job_that_is_stopped_before_its_check_ins_leaves_them_to_its_repeat() {
    for has_publication in [true, false] {
        for command in COMMANDS {
            let mut world = strict_world(has_publication).await;
            let original = back_up_and_attack(&world).await;
            let svc = world.svc.clone();
            world.graph.before(When::kind(Kind::CheckIn), move |_| svc.interrupt());
            world.graph.inject(When::kind(Kind::CheckIn), Fault::throttle(429, 60));
            assert_eq!(command.try_on(&world).await.unwrap_err().kind(), ErrorKind::Interrupted);
            assert_ne!(world.drive.checked_out(), [""; 0]);

            world.graph.clear_rules();
            world.svc = world.connect(|_, _| {}).await.unwrap();
            command.run(&world).await;
            assert_eq!(
                (world.live(), world.drive.checked_out()),
                (original, vec![]),
                "{command:?} {has_publication}"
            );
        }
    }
}

#[tokio::test]
async fn a_failed_overwrite_leaves_no_check_out_and_someone_elses_is_respected() {
    let world = strict_world(true).await;
    back_up_and_attack(&world).await;
    world.drive.set_quirks("a/large.docx", Quirks { locked: true, ..Quirks::default() }).unwrap();
    world.graph.inject(When::kind(Kind::Upload).name("small.docx").skip(1), Fault::status(400));

    let errors = Command::Rollback.try_on(&world).await.unwrap().errors;
    assert_eq!((errors.len(), world.drive.checked_out()), (2, vec![]), "{errors:#?}");
    assert!(
        errors.iter().any(|error| error.reason.contains("locked or checked out")),
        "{errors:#?}"
    );
    assert_eq!(world.drive.read("a/large.docx").unwrap(), "encrypted".into());
}

#[tokio::test]
async fn a_refused_check_in_that_may_have_been_needless_is_a_warning() {
    let world = world().await;
    world.graph.configure(|options| options.upload.publication = false);
    back_up(&world, &[("a.txt", "a")]).await;
    world.graph.inject(
        When::kind(Kind::CheckIn),
        Refusal::status(400).message("Die Datei ist nicht ausgecheckt."),
    );

    let result = restore_to(&world, "back", |_| {}).await;
    assert!(
        result.is_complete() && result.warnings[0].starts_with("/a.txt may still be checked out"),
        "{result:#?}"
    );
}

#[tokio::test]
async fn a_job_that_fails_makes_its_pending_check_in_or_says_that_it_could_not() {
    for (has_publication, is_refused) in [(true, false), (false, false), (true, true)] {
        let world = World::with(|overrides| overrides.limits.files_at_once = 1).await;
        world.drive.set_requires_check_out(true);
        world.graph.configure(|options| options.upload.publication = has_publication);
        back_up(&world, &[("a.txt", "a"), ("b.txt", "b")]).await;
        world.drive.edit("a.txt", "encrypted").unwrap();
        world.drive.edit("b.txt", "encrypted").unwrap();
        // The first file is waiting to be checked in when the second finds the drive full.
        let pause = world.graph.inject(When::kind(Kind::CheckIn).once(), Fault::throttle(500, 60));
        world.graph.inject(
            When::kind(Kind::Upload).matching(move |_| pause.fired() > 0),
            Fault::status(507),
        );
        if is_refused {
            world.graph.inject(When::kind(Kind::CheckIn), Fault::status(403));
        }

        let error = Command::Rollback.try_on(&world).await.unwrap_err().to_string();
        assert!(error.contains("The target drive is full"), "{error}");
        assert_eq!(error.contains("1 may be left checked out"), is_refused, "{error}");
        assert_eq!(world.drive.checked_out().len(), usize::from(is_refused));
    }
}
