//! The command line. With no subcommand, it serves.

mod serve;

use std::process::ExitCode;

use clap::Command;

use crate::settings::{self, Settings};

pub fn run() -> ExitCode {
    let command = Command::new("ratelimitd")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"));
    let flags = command
        .args_override_self(true)
        .args(settings::flags())
        .get_matches();
    match Settings::load(&flags).and_then(serve::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ratelimitd: {error:#}");
            ExitCode::FAILURE
        }
    }
}
