//! Runs the subcommands of `svc mail`.

use svc_shared::{Action, DiffOptions, ListOptions, MailSearch, RestoreOptions, Result};

use super::{Session, backup, browse, protection, recovery, upkeep};
use crate::args::{Mail, MailCommand, WorkloadFlags};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::signals::Signals;
use crate::text::{self, RestoreCommand, flag_with};

/// Connects, runs the subcommand, and adds the tenant and the store to its result.
pub async fn run(args: Mail, signals: &mut Signals) -> Result<Outcome> {
    let tenant_flags = text::tenant_flags(args.tenant.id.as_ref(), super::config::named_file());
    let mut session = Session::connect(args.tenant, signals).await?;
    let svc = session.svc.clone();
    let mail = svc.mail();
    let outcome = match args.command {
        MailCommand::Backup(command) => backup::run(command, session).await,
        MailCommand::Ls { owner, snapshot, path } => {
            let options = ListOptions::new(snapshot.or_latest(), path.or_top());
            let result = session.signals.or_stop(mail.ls(&owner.into_owner(), options)).await?;
            Outcome::new(&result, text::mail_folder(&result))
        }
        MailCommand::Find { owner, text, mut search } => {
            search.mentions = text.or(search.mentions);
            let owner = owner.into_owner();
            let restore = RestoreCommand {
                mailbox: flag_with("owner", &owner) + &tenant_flags,
                search: search.as_typed(),
            };
            let search = MailSearch::from(*search);
            let _meter = Meter::spinner("Searching");
            let result = session.signals.or_stop(mail.find(&owner, &search)).await?;
            Ok(Outcome::new(&result, text::mail_matches(&result, &restore))?
                .exiting_with(browse::partial_unless(result.errors.is_empty())))
        }
        MailCommand::Diff { owner, from, to, path } => {
            let mut options = DiffOptions::new(from.reference(), to.reference());
            options.path = path;
            let _meter = Meter::spinner("Comparing");
            let result = session.signals.or_stop(mail.diff(&owner.into_owner(), options)).await?;
            Outcome::new(&result, text::differences(&result))
        }
        MailCommand::Save { owner, snapshot, format, archive, search } => {
            let mut options = archive.options(snapshot);
            (options.format, options.search) = (format.into(), (*search).into());
            browse::save(owner, options, session).await
        }
        MailCommand::Restore {
            owner,
            snapshot,
            target,
            destination,
            in_place,
            dry_run,
            runner,
            search,
            ..
        } => {
            let mut options = RestoreOptions::new(snapshot.or_latest());
            session.aim(&mut options, target.into(), runner)?;
            options.destination = destination;
            (options.in_place, options.dry_run) = (in_place, dry_run);
            options.search = (*search).into();
            session.run(session.job(owner, Action::Restore(options))?, runner).await
        }
        MailCommand::Verify { owner, snapshot, sample, runner } => {
            session.run(session.job(owner, recovery::verification(snapshot, sample))?, runner).await
        }
        MailCommand::Prune(command) => upkeep::prune(command, session).await,
        MailCommand::Delete(command) => protection::delete(command, session).await,
    };
    outcome?.in_store_of(&svc).await
}
