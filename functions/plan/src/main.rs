//! Admits backup jobs, takes the owner's lock, and pages through delta.

use svc_shared::internals::{queue::Function, run_function};

fn main() -> std::process::ExitCode {
    run_function(Function::Plan)
}
