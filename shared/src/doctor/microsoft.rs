//! Checks sign-in, the clock, and the application's permissions.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{mail, transfers};
use crate::clock::Deadline;
use crate::error::Error;
use crate::graph::{Certificate, Graph, GraphClient, Proof, Readable};
use crate::model::CheckState::{Failed, Passed, Skipped, Warning};
use crate::model::{Check, Owner};
use crate::runtime::Wiring;
use crate::settings::Settings;
use crate::source::{Attempts, Priority, SourceError};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const RENEWAL_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
const NOTICEABLE_SKEW: SignedDuration = SignedDuration::from_mins(1);
/// From this skew on, services begin to refuse signatures.
const HARMFUL_SKEW: SignedDuration = SignedDuration::from_mins(5);

struct RequiredPermission {
    name: &'static str,
    /// Completes the sentence "It is needed to ...".
    purpose: &'static str,
    test: PermissionTest,
}

enum PermissionTest {
    Read(Readable),
    /// Trying would be a write, so the token is searched for the permission or for one of these
    /// wider ones.
    Listed(&'static [&'static str]),
}

const PERMISSIONS: [RequiredPermission; 5] = [
    RequiredPermission {
        name: "User.Read.All",
        purpose: "find users",
        test: PermissionTest::Read(Readable::Users),
    },
    RequiredPermission {
        name: "Sites.Read.All",
        purpose: "find sites",
        test: PermissionTest::Read(Readable::Sites),
    },
    RequiredPermission {
        name: "Files.Read.All",
        purpose: "back up files",
        test: PermissionTest::Read(Readable::Files),
    },
    RequiredPermission {
        name: "Files.ReadWrite.All",
        purpose: "restore to drives",
        test: PermissionTest::Listed(&["Sites.ReadWrite.All", "Sites.FullControl.All"]),
    },
    RequiredPermission {
        name: "Sites.ReadWrite.All",
        purpose: "restore to sites",
        test: PermissionTest::Listed(&["Sites.FullControl.All"]),
    },
];

/// Returns a Graph client with a short deadline. Someone is watching, so a long wait is reported
/// instead of slept through.
pub fn interactive_graph(client: Arc<GraphClient>, wiring: &Wiring) -> Graph {
    let deadline = Deadline::after(wiring.clock.clone(), TIME_LIMIT, Arc::default());
    Graph::new(client, Priority::Urgent, Some(deadline), Attempts::default())
}

/// Returns the checks of sign-in, the certificate, the clock, each permission and downloads. If
/// sign-in fails, those that need it are skipped.
pub(super) async fn check(
    graph: &Graph,
    settings: &Settings,
    now: Timestamp,
    stored_mailbox: Option<Owner>,
) -> Vec<Check> {
    let signed_in = graph.renew_token().await.map_err(Error::from);
    let mut checks = vec![match &signed_in {
        Ok(()) => sign_in(graph, settings),
        Err(error) => Check::failed("sign_in", error),
    }];
    if let Some(Proof::Certificate(certificate)) = graph.proof() {
        checks.push(expiry(certificate, now));
    }
    checks.push(clock(graph.clock_lead().await));
    if signed_in.is_err() {
        checks.extend(
            PERMISSIONS
                .map(|permission| Skipped.of(permission.name, "It needs a working sign-in.")),
        );
        let others = mail::NAMES.into_iter().chain(transfers::NAMES);
        checks.extend(others.map(|name| Skipped.of(name, "It needs a working sign-in.")));
        return checks;
    }
    let roles = graph.roles().await;
    for permission in &PERMISSIONS {
        checks.push(match permission.test {
            PermissionTest::Read(what) => {
                permission.check_by_read(graph.probe(what).await, roles.as_deref())
            }
            PermissionTest::Listed(wider) => permission.check_in_token(wider, roles.as_deref()),
        });
    }
    checks.extend(mail::check(graph, roles.as_deref(), stored_mailbox).await);
    checks.extend(transfers::check(graph).await);
    checks
}

fn sign_in(graph: &Graph, settings: &Settings) -> Check {
    let with = match graph.proof() {
        Some(Proof::Certificate(_)) if settings.client_secret.is_some() => {
            "the certificate; the secret is not used"
        }
        Some(Proof::Certificate(_)) => "the certificate",
        _ => "the client secret",
    };
    Passed.of("sign_in", format!("Signed in with {with}."))
}

fn expiry(certificate: &Certificate, now: Timestamp) -> Check {
    const NAME: &str = "certificate";
    const RENEW: &str =
        "Make a new one, upload it to the app registration, and set SVC_CLIENT_CERTIFICATE.";
    let Some(end) = certificate.expires_at() else {
        return Skipped.of(NAME, "Its end date cannot be read.");
    };
    let day = end.strftime("%F");
    match now.duration_until(end) {
        left if left.is_negative() => Failed.of(NAME, format!("It expired on {day}. {RENEW}")),
        left if left < RENEWAL_NOTICE => Warning.of(NAME, format!("It expires on {day}. {RENEW}")),
        _ => Passed.of(NAME, format!("It is good until {day}.")),
    }
}

fn clock(lead: Option<SignedDuration>) -> Check {
    const NAME: &str = "clock";
    let Some(lead) = lead else {
        return Skipped.of(NAME, "The sign-in service gave no time to compare with.");
    };
    if lead.abs() < NOTICEABLE_SKEW {
        return Passed.of(NAME, "It is within a minute of the sign-in service's.");
    }
    let state = if lead.abs() < HARMFUL_SKEW { Warning } else { Failed };
    let minutes = (lead.abs().as_secs() + 30) / 60;
    let way = if lead.is_negative() { "slow" } else { "fast" };
    let advice =
        "Turn on time synchronisation: signatures, locks and the times of snapshots depend on it.";
    state.of(NAME, format!("This machine's clock is {minutes} min {way}. {advice}"))
}

impl RequiredPermission {
    fn check_by_read(&self, outcome: Result<(), SourceError>, roles: Option<&[String]>) -> Check {
        let Self { name, purpose, .. } = *self;
        let Err(error) = outcome else {
            return Passed.of(name, format!("The application may {purpose}."));
        };
        let is_listed = roles.is_some_and(|roles| roles.iter().any(|role| role == name));
        let is_about_files = matches!(self.test, PermissionTest::Read(Readable::Files));
        let (state, message) = match error.status() {
            Some(403) if !is_listed => {
                (Failed, format!("It is needed to {purpose}. {}", self.advice()))
            }
            Some(401) => {
                let advice = "Check admin consent, SVC_CLOUD and SVC_GRAPH_URL.";
                (Failed, format!("Graph refuses the token ({error}). {advice}"))
            }
            Some(403 | 404 | 423) if is_about_files => {
                let why = "It could not be tried, since the tenant's root site cannot be read";
                let advice = "Check SVC_GRAPH_URL and SharePoint's access policies.";
                (Warning, format!("{why} ({error}). {advice}"))
            }
            _ if error.is_final() => {
                let advice = "Check SVC_GRAPH_URL, and that the tenant has SharePoint.";
                (Failed, format!("Graph refused a read ({error}). {advice}"))
            }
            _ => {
                let advice = "Check the network and SVC_GRAPH_URL; try again.";
                (Failed, format!("Graph is busy or cannot be reached. {advice}"))
            }
        };
        state.of(name, message)
    }

    /// Looks for a write permission in the token. This only warns, because a read-only application
    /// is a sound choice until a restore is needed.
    fn check_in_token(&self, wider: &[&str], roles: Option<&[String]>) -> Check {
        let Self { name, purpose, .. } = *self;
        let Some(roles) = roles else {
            let why =
                "Only a write would show it: look under API permissions on the app registration.";
            return Skipped.of(name, format!("It is needed to {purpose}. {why}"));
        };
        match [name].iter().chain(wider).find(|enough| roles.iter().any(|role| role == **enough)) {
            Some(role) => Passed
                .of(name, format!("The token lists {role}, so the application may {purpose}.")),
            None => Warning.of(
                name,
                format!("It is needed to {purpose}, though not to back up. {}", self.advice()),
            ),
        }
    }

    fn advice(&self) -> String {
        format!(
            "On the app registration, add the Graph application permission {} and grant admin \
             consent.",
            self.name
        )
    }
}
