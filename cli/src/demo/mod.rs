//! `svc demo`: the real engine against a simulated tenant. It reads none of the user's settings.
//!
//! It may import the SDK, the simulator and the CLI's output modules, but not `commands`.

mod evidence;
mod mail;
mod scenario;
mod serve;

use std::path::{Path, PathBuf};

use svc_graph_sim::sample::Sample;
use svc_graph_sim::{Options, Simulator};
use svc_shared::{Error, ErrorKind, Result, Settings, TenantId};
use tempfile::TempDir;

pub use self::scenario::run;
pub use self::serve::serve;
use crate::outcome::cannot;

/// A simulated tenant and a place for its backups. Both go when this is dropped.
struct Sandbox {
    sample: Sample,
    directory: TempDir,
    passphrase: String,
}

impl Sandbox {
    /// Given a directory, Ada's drive shows that instead of her sample files.
    fn start(from: Option<&Path>) -> Result<Self> {
        let options = Options { keep_log: false, ..Options::default() };
        let simulator = Simulator::start(options).map_err(cannot("start the simulated tenant"))?;
        let sample = Sample::populate(simulator, from).map_err(|error| match from {
            Some(from) => Error::new(
                ErrorKind::InvalidInput,
                format!("Cannot serve {}: {error}.", from.display()),
            ),
            None => cannot("fill the simulated tenant")(error),
        })?;
        sample.add_mail().map_err(cannot("fill the simulated mailbox"))?;
        let directory =
            TempDir::with_prefix("svc-demo-").map_err(cannot("make a temporary directory"))?;
        // Random, because with --from the store holds real files.
        let passphrase =
            format!("demo-{:016x}", getrandom::u64().map_err(cannot("make a passphrase"))?);
        Ok(Self { sample, directory, passphrase })
    }

    fn store_directory(&self) -> PathBuf {
        self.directory.path().join("store")
    }

    fn state_directory(&self) -> PathBuf {
        self.directory.path().join("state")
    }

    fn store_endpoint(&self) -> String {
        format!("file://{}", self.store_directory().display())
    }

    fn settings(&self) -> Result<Settings> {
        let Sample { simulator, tenant, .. } = &self.sample;
        let mut settings = Settings::default();
        settings.graph_url = Some(simulator.graph_url());
        settings.login_url = Some(simulator.login_url());
        settings.tenant_id = Some(TenantId::new(&tenant.id())?);
        settings.client_id = Some(tenant.client_id());
        settings.client_secret = Some(tenant.client_secret().into());
        settings.encryption_passphrase = Some(self.passphrase.as_str().into());
        settings.store_endpoint = Some(self.store_endpoint());
        settings.state_dir = Some(self.state_directory());
        settings.graph_ru_per_minute = Some(0);
        Ok(settings)
    }

    /// The same settings, for another process.
    fn variables(&self) -> Result<Vec<(&'static str, String)>> {
        let mut variables = self.sample.tenant.settings().to_vec();
        variables.extend([
            ("SVC_ENCRYPTION_PASSPHRASE", self.passphrase.clone()),
            ("SVC_STORE_ENDPOINT", self.store_endpoint()),
            ("SVC_STATE_DIR", self.state_directory().display().to_string()),
            ("SVC_GRAPH_RU_PER_MINUTE", "0".to_owned()),
            // A served directory may hold files that are too large to restore without one.
            (
                "SVC_CLIENT_CERTIFICATE",
                self.sample.tenant.issue_certificate().map_err(cannot("make a certificate"))?,
            ),
            // Keeps demo jobs out of a real stack that the shell was pointed at.
            ("SVC_STACK", String::new()),
            ("SVC_CONFIG_DIR", self.state_directory().display().to_string()),
        ]);
        Ok(variables)
    }
}
