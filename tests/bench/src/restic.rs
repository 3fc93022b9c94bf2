//! restic with its defaults, and a directory as its repository.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use svc_bench::sandbox::{Sandbox, setting};

use crate::measure::{self, Run};

pub struct Restic {
    program: String,
    sandbox: Sandbox,
}

impl Restic {
    pub fn new() -> Result<Self> {
        Ok(Self { program: setting("SVC_BENCH_RESTIC")?, sandbox: Sandbox::new(None)? })
    }

    /// Returns the number of its release, such as `0.18.1`.
    pub fn version(&self) -> Result<String> {
        let output = measure::run(self.sandbox.command(&self.program).arg("version"))?.output;
        let output = String::from_utf8(output)?;
        Ok(output.split(' ').nth(1).context("restic gave no version")?.into())
    }

    /// Makes a repository with a snapshot of each directory in turn, all taken at one path. The
    /// repository only appears once it is complete.
    pub fn back_up(&self, saves: &[PathBuf], repository: &Path) -> Result<()> {
        let unfinished = tempfile::tempdir_in(repository.parent().context("it has no parent")?)?;
        let drive = self.sandbox.path("drive");
        fs::create_dir(&drive)?;
        self.run(unfinished.path(), &["init"])?;
        for save in saves {
            for file in fs::read_dir(save)? {
                let file = file?;
                fs::copy(file.path(), drive.join(file.file_name()))?;
            }
            self.run(unfinished.path(), &["backup", "drive"])?;
        }
        Ok(fs::rename(unfinished.keep(), repository)?)
    }

    fn run(&self, repository: &Path, words: &[&str]) -> Result<Run> {
        let mut command = self.sandbox.command(&self.program);
        command.env("RESTIC_PASSWORD", "only for the benchmark");
        measure::run(command.env("RESTIC_REPOSITORY", repository).arg("--no-cache").args(words))
    }
}
