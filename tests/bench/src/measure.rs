//! The wall time, CPU time and peak memory of one child process, and the bytes that it stored.
//!
//! Linux starts a child's peak memory at its parent's, and this process holds the simulator. So a
//! fresh copy of this program stands between the two, and does the measuring.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use svc_graph_sim::{Counters, Simulator};
use tempfile::TempDir;
use wait4::Wait4;
use walkdir::WalkDir;

const WRAPPER_FLAG: &str = "--measure-into";
pub const MIB: u64 = 1 << 20;

/// The measurements and the output of one finished command.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    #[serde(skip)]
    pub output: Vec<u8>,
    /// What the simulator counted meanwhile.
    #[serde(skip)]
    pub traffic: Counters,
}

impl Run {
    pub fn units(&self) -> f64 {
        self.traffic.total.units as f64
    }

    pub fn json(&self) -> Result<serde_json::Value> {
        serde_json::from_slice(&self.output).context("the output is not JSON")
    }
}

/// Runs a command from a sandbox, which must exit with 0.
pub fn run(command: &Command) -> Result<Run> {
    run_behind(&[], command)
}

/// Like [`run`], but stops the command and fails once it has taken this long.
pub fn run_within(limit: Duration, command: &Command) -> Result<Run> {
    let seconds = limit.as_secs().to_string();
    run_behind(&["timeout", "--verbose", "--foreground", "--kill-after=10", &seconds], command)
}

fn run_behind(launcher: &[&str], command: &Command) -> Result<Run> {
    let figures = tempfile::NamedTempFile::new()?;
    // Unlike its path, this still leads to the running program after a rebuild.
    let mut wrapper = Command::new("/proc/self/exe");
    wrapper
        .arg(WRAPPER_FLAG)
        .arg(figures.path())
        .args(launcher)
        .arg(command.get_program())
        .args(command.get_args());
    wrapper.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapper.current_dir(command.get_current_dir().context("the command is not from a sandbox")?);
    let output = wrapper.stdin(Stdio::null()).output()?;
    let arguments: Vec<_> = command.get_args().collect();
    ensure!(
        output.status.success(),
        "{arguments:?}\n{}\n{}",
        end_of(&output.stdout),
        end_of(&output.stderr)
    );
    Ok(Run { output: output.stdout, ..serde_json::from_slice(&fs::read(figures.path())?)? })
}

/// Like [`run`], for the simulator's only client.
pub fn run_against(graph: &Simulator, command: &Command) -> Result<Run> {
    graph.reset_traffic();
    let run = run(command)?;
    Ok(Run { traffic: graph.counters(), ..run })
}

fn end_of(output: &[u8]) -> String {
    String::from_utf8_lossy(&output[output.len().saturating_sub(4000)..]).into()
}

/// Whether this process was started to measure another.
pub fn is_wrapper() -> bool {
    env::args_os().nth(1).is_some_and(|first| first == WRAPPER_FLAG)
}

/// Runs the command in the arguments, and writes its measurements to the file that they name.
pub fn wrap() -> Result<()> {
    let mut arguments = env::args_os().skip(2);
    let (figures, program) =
        arguments.next().zip(arguments.next()).context("a file and a program must follow")?;
    let started = Instant::now();
    let child = Command::new(&program).args(arguments).spawn();
    let ended = child.with_context(|| format!("cannot start {}", program.display()))?.wait4()?;
    let run = Run {
        seconds: started.elapsed().as_secs_f64(),
        cpu_seconds: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
        peak_mib: ended.rusage.maxrss as f64 / MIB as f64,
        output: Vec::new(),
        traffic: Counters::default(),
    };
    ensure!(ended.status.success(), "{} ended with {}", program.display(), ended.status);
    Ok(fs::write(figures, serde_json::to_vec(&run)?)?)
}

/// Returns a scratch directory that is in memory, where the machine has such a place.
pub fn directory_in_memory() -> Result<TempDir> {
    let parent = env::var_os("SVC_BENCH_MEMORY_DIR").map_or_else(env::temp_dir, PathBuf::from);
    Ok(tempfile::tempdir_in(parent)?)
}

/// Returns the size of the files in and below a directory that were written at `time` or later.
pub fn bytes_written_since(directory: &Path, time: SystemTime) -> Result<u64> {
    let mut bytes = 0;
    for entry in WalkDir::new(directory) {
        let metadata = entry?.metadata()?;
        if metadata.is_file() && metadata.modified()? >= time {
            bytes += metadata.len();
        }
    }
    Ok(bytes)
}

/// What `/proc` says of a living process.
pub struct Status(String);

impl Status {
    pub fn of(process: u32) -> Result<Self> {
        Ok(Self(fs::read_to_string(format!("/proc/{process}/status"))?))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }

    pub fn mib(&self, name: &str) -> Result<f64> {
        let kib: f64 =
            self.field(name).context("the process has ended")?.trim_end_matches(" kB").parse()?;
        Ok(kib / 1024.0)
    }
}
