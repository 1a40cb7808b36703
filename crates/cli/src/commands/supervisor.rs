//! `creel supervisor`, which an agent starts.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    dir: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    creel_agent::supervise(&args.dir)?;
    Ok(ExitCode::SUCCESS)
}
