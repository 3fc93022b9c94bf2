//! Sends lost messages again, and ends dead jobs.

use svc_shared::internals::{queue::Function, run_function};

fn main() -> std::process::ExitCode {
    run_function(Function::Maintain)
}
