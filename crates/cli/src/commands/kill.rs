//! `creel kill`.

use std::process::ExitCode;

use anyhow::Result;

use crate::locate::Target;
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// Their numbers or application ids
    #[arg(required = true)]
    jobs: Vec<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ended = args.target.with_client(async |client| {
        for job in &args.jobs {
            client.kill(job).await?;
        }
        let mut ended = Vec::new();
        for job in &args.jobs {
            ended.push(client.wait(job).await?);
        }
        Ok(ended)
    })?;
    args.format.print(&ended, |jobs| {
        jobs.iter().map(|job| format!("job {} {}\n", job.id, job.state)).collect()
    })
}
