//! Refuses a link to something inside a site when the command would change the whole site, and
//! suggests the command that was probably meant.

use svc_shared::{Action, Error, ErrorKind, InnerLink, Job, Result, Svc, Workload};

use crate::text::shell_word;

/// Fails with `InvalidInput` if the job's site or target is such a link. The job would refuse it
/// too, but cannot suggest a command, and may run after this process has ended.
pub async fn refuse_inner_links(svc: &Svc, job: &Job) -> Result<()> {
    let Some(subject) =
        job.subject.as_ref().filter(|it| it.workload == Workload::Site && job.needs_exact_link())
    else {
        return Ok(());
    };
    // The tenant that was backed up may be gone, so only the job looks at these links.
    if job.target_tenant().is_some() {
        return Ok(());
    }
    require_site(svc, &subject.owner, limiting_flag(&job.action)).await?;
    if let Action::Restore(options) = &job.action
        && let Some(target) = &options.target
    {
        require_site(svc, target, None).await?;
    }
    Ok(())
}

/// Fails with `InvalidInput` if the link leads inside a site. `flag` is the one that would limit
/// the command to what the link leads to.
pub async fn require_site(svc: &Svc, link: &str, flag: Option<&str>) -> Result<()> {
    match svc.site().inner_link(link).await {
        Some(inner) => Err(refusal(link, &inner, flag)),
        None => Ok(()),
    }
}

/// The flag that limits the command to a path, if it has one and that is not in use.
fn limiting_flag(action: &Action) -> Option<&'static str> {
    match action {
        Action::Restore(options) if options.file_filter.is_empty() => Some("--path"),
        Action::Rollback(options) if options.path.is_none() => Some("--path"),
        Action::RestoreVersion(options) if options.file.is_none() && options.path.is_none() => {
            Some("--path")
        }
        _ => None,
    }
}

fn refusal(link: &str, inner: &InnerLink, flag: Option<&str>) -> Error {
    let site = &inner.site_url;
    let advice = match (command_with(link, site), flag, &inner.path) {
        (None, ..) => "Give the site's own URL.".to_owned(),
        (Some(command), Some(flag), Some(path)) => {
            format!("For only what it leads to, run: {command} {flag} {}", shell_word(path))
        }
        (Some(command), Some(flag), None) => {
            format!(
                "For one file or folder, look its path up with `svc site find`, and run: {command} \
                 {flag} PATH"
            )
        }
        (Some(command), None, _) => format!("If you mean the site, run: {command}"),
    };
    let message = format!(
        "That link leads to something inside the site {site}, and this command takes a whole site. \
         Nothing was changed. {advice}"
    );
    Error::new(ErrorKind::InvalidInput, message)
}

/// This command line with the site in place of the link, and without `--yes`, which was given for
/// something else. `None` if the link came from a job file.
fn command_with(link: &str, site: &str) -> Option<String> {
    let mut words = vec!["svc".to_owned()];
    let mut has_link = false;
    for argument in std::env::args_os().skip(1) {
        let argument = argument.to_string_lossy();
        match argument.strip_suffix(link) {
            Some(flag) if flag.is_empty() || flag.ends_with("site=") => {
                has_link = true;
                words.push(format!("{flag}{}", shell_word(site)));
            }
            _ if argument == "--yes" || argument == "-y" => {}
            _ => words.push(shell_word(&argument)),
        }
    }
    has_link.then(|| words.join(" "))
}
