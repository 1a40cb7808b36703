//! `creel audit`.

use std::process::ExitCode;

use anyhow::Result;

use crate::locate::Target;
use crate::output::{Format, lines};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let faults = args.target.with_client(async |client| Ok(client.audit().await?))?;
    args.format.print(&faults, |faults| {
        if faults.is_empty() { "The books balance.".into() } else { lines(&faults.join("\n"), "") }
    })?;
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
