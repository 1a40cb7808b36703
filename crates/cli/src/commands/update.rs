//! `creel update`, `creel pause` and `creel resume`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::{JobUpdate, SizedJob};
use creel_types::{Span, counted};

use super::OneJob;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// Higher goes first in its queue
    #[arg(long, group = "change", allow_negative_numbers = true)]
    priority: Option<i32>,
    #[arg(long, group = "change")]
    queue: Option<String>,
    /// For what runs too, counted from its start
    #[arg(long, group = "change", value_name = "TIME")]
    time_limit: Option<Span>,
}

pub fn run(
    Args { job: OneJob { job, target, format }, priority, queue, time_limit }: Args,
) -> Result<ExitCode> {
    let mut update = JobUpdate::default();
    (update.priority, update.queue, update.time_limit_ms) = (priority, queue, time_limit);
    let changed = target.with_client(async |client| Ok(client.update(&job, &update).await?))?;
    format.print(&changed, |SizedJob { job, .. }| {
        let limit =
            job.time_limit_ms.map_or("no time limit".into(), |it| format!("time limit {it}"));
        format!("job {} in {}: priority {}, {limit}", job.id, job.queue, job.priority)
    })
}

pub fn pause(OneJob { job, target, format }: OneJob) -> Result<ExitCode> {
    let paused = target.with_client(async |client| Ok(client.pause_job(&job).await?))?;
    format.print(&paused, |SizedJob { job, .. }| match job.containers {
        0 => format!("job {} paused", job.id),
        count => {
            format!("job {} paused, with {} left to run on", job.id, counted(count, "container"))
        }
    })
}

pub fn resume(OneJob { job, target, format }: OneJob) -> Result<ExitCode> {
    let resumed = target.with_client(async |client| Ok(client.resume_job(&job).await?))?;
    format.print(&resumed, |SizedJob { job, .. }| format!("job {} resumed", job.id))
}
