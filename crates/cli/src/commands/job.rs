//! `creel job`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::{Container, JobDetail};
use creel_types::printable;

use super::OneJob;
use crate::output::{gb_hours, now, table};

pub fn run(args: OneJob) -> Result<ExitCode> {
    let detail = args.target.with_client(async |client| Ok(client.job(&args.job).await?))?;
    args.format.print(&detail, describe)
}

fn describe(JobDetail { job, history, .. }: &JobDetail) -> String {
    let header = ["CONTAINER", "ROLE", "NODE", "GRANTED", "PEAK", "PEAK HEAP", "GC", "RAN", "END"];
    format!(
        "Job {} ({}) of {} in {}: {}\nMemory granted {}, used {}, held idle {}\n\n{}",
        job.id,
        printable(&job.name),
        job.user,
        job.queue,
        job.state,
        gb_hours(job.granted_mb_s),
        gb_hours(job.used_mb_s),
        gb_hours(job.held_idle_mb_s),
        table(header, history.iter().map(row))
    )
}

fn row(container: &Container) -> [String; 9] {
    let jvm = container.usage.as_ref().and_then(|usage| usage.jvm.as_ref());
    let cells = [
        Some(container.id.to_string()),
        Some(container.role.clone()),
        Some(container.node.clone()),
        Some(container.resources.to_string()),
        container.usage.as_ref().map(|usage| usage.peak_memory.to_string()),
        jvm.map(|jvm| format!("{} of {}", jvm.peak_heap, jvm.max_heap)),
        jvm.map(|jvm| jvm.gc_time.to_string()),
        container
            .started_ms
            .map(|started| (container.finished_ms.unwrap_or_else(now) - started).to_string()),
        container.end.clone(),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".into()))
}
