//! `creel rerun`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::{Reran, Rerun, SizedJob};
use creel_types::{JobState, Mebibytes, Millicores, Span};

use super::OneJob;
use super::run::attend;
use crate::daemon::StopSignals;
use crate::output::note;
use crate::streams::patiently;

#[derive(clap::Args)]
#[command(
    after_help = "The new job has the old one's command, folder, environment and other flags."
)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// Only the copies that did not succeed, with their old indices
    #[arg(long)]
    failed: bool,
    /// Also the jobs that its failure doomed, each after the new run of what it waited for
    #[arg(long)]
    dependents: bool,
    /// Wait for these jobs in place of those that it waited for in vain
    #[arg(long, value_name = "JOB", value_delimiter = ',')]
    after: Vec<String>,
    /// For each copy
    #[arg(long)]
    memory: Option<Mebibytes>,
    /// For each copy
    #[arg(long)]
    cores: Option<Millicores>,
    #[arg(long, value_name = "TIME")]
    time_limit: Option<Span>,
    #[arg(long)]
    queue: Option<String>,
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    #[arg(long)]
    retries: Option<u32>,
    #[arg(long, value_name = "COUNT")]
    max_running: Option<u32>,
    /// Print the new job's id and return
    #[arg(long)]
    detach: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let OneJob { job, target, format } = args.job;
    let mut rerun = Rerun::default();
    (rerun.failed, rerun.dependents) = (args.failed, args.dependents);
    rerun.after = args.after;
    (rerun.memory_mb, rerun.millicores) = (args.memory, args.cores);
    (rerun.time_limit_ms, rerun.queue, rerun.priority) =
        (args.time_limit, args.queue, args.priority);
    (rerun.retries, rerun.max_running) = (args.retries, args.max_running);
    target.with_client(async |client| {
        let mut signals = StopSignals::catch()?;
        let reran = client.rerun(&job, &rerun).await?;
        let Reran { job: first, dependents } = &reran;
        first.notes.iter().for_each(note);
        let told = std::iter::once(first).filter(|_| !args.detach).chain(dependents);
        for SizedJob { job, flow, .. } in told {
            let old = flow.rerun_of.as_deref().unwrap_or_default();
            note(format!("job {} ({}) takes the place of job {old}", job.id, job.name));
        }
        if args.detach {
            return format.print(&reran, |_| first.job.id.clone());
        }
        let mut status = attend(client, &first.job, format, &mut signals).await?;
        for SizedJob { job, .. } in dependents {
            if status != ExitCode::SUCCESS {
                break;
            }
            // JSON is one value, which the first job has printed.
            status = match format.json {
                false => attend(client, job, format, &mut signals).await?,
                true => tokio::select! {
                    ended = patiently(async || client.wait(&job.application_id).await) => {
                        ExitCode::from(u8::from(ended?.state != JobState::Succeeded))
                    }
                    signal = signals.next() => ExitCode::from(128 + signal as u8),
                },
            };
        }
        Ok(status)
    })
}
