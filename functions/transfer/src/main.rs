//! Downloads, hashes, encrypts and stores one batch of files.

use svc_shared::internals::{queue::Function, run_function};

fn main() -> std::process::ExitCode {
    run_function(Function::Transfer)
}
