//! Serves the sample tenant until interrupted.

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use svc_graph_sim::sample::{ADA, BOB, SITE_URL, Sample};
use svc_graph_sim::{Options, Simulator};

/// A Microsoft Graph simulator on loopback. Prints the settings that point svc at it.
#[derive(Parser)]
#[command(name = "graph-sim", version)]
struct Arguments {
    /// The port for sign-in and Graph; 0 takes any free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Serve this directory as ada@example.com's drive; it is never written to
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Delay every request by this long
    #[arg(long, value_name = "N", default_value_t = 0)]
    latency_ms: u64,
    /// Also print a certificate, without which no file above 250 MB can be uploaded
    #[arg(long)]
    certificate: bool,
    /// Also write the settings to this file, which appears once the simulator is ready
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match serve(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("graph-sim: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(
    Arguments { port, from, latency_ms, certificate, env_file }: Arguments,
) -> Result<(), Box<dyn Error>> {
    let stopped = stop_signal()?;
    let options = Options {
        latency: Duration::from_millis(latency_ms),
        keep_log: false,
        ..Options::default()
    };
    let simulator = Simulator::start_on(port, options)
        .map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    let sample = Sample::populate(simulator, from.as_deref())
        .map_err(|error| format!("cannot serve {}: {error}", from.unwrap_or_default().display()))?;
    sample.add_mail()?;
    for skipped in sample.ada.drive().skipped() {
        eprintln!("Skipped {}: {}", skipped.path.display(), skipped.reason);
    }
    let mut exports =
        sample.tenant.settings().map(|(name, value)| format!("export {name}={value}\n")).concat();
    if certificate {
        exports +=
            &format!("export SVC_CLIENT_CERTIFICATE='{}'\n", sample.tenant.issue_certificate()?);
    }
    if let Some(path) = env_file {
        write_whole(&path, &exports)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    io::stdout().write_all(exports.as_bytes())?;
    eprintln!("Serving {ADA}, {BOB} and {SITE_URL}. Press Ctrl+C to stop.");
    stopped.await;
    Ok(())
}

/// A script that waits for the file never sees half of it.
fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

/// Stopping in good order removes the temporary files behind large uploads.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
