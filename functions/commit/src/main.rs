//! Builds a backup's trees, then writes its manifest, index and cursor.

use svc_shared::internals::{queue::Function, run_function};

fn main() -> std::process::ExitCode {
    run_function(Function::Commit)
}
