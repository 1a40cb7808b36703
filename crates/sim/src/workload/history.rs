//! A cluster's own history, as `creel jobs --json` prints it.

use creel_types::{Resources, Span, Time};
use serde::Deserialize;

use super::{Machine, TraceJob, Workload};
use crate::Error;

#[derive(Deserialize)]
struct PastJob {
    name: String,
    user: String,
    queue: Option<String>,
    submitted_ms: Time,
    started_ms: Option<Time>,
    finished_ms: Option<Time>,
    resources: Resources,
    copies: u32,
    #[serde(default)]
    gang: bool,
    #[serde(default)]
    priority: i32,
    time_limit_ms: Option<Span>,
}

pub fn parse(text: &str, machine: Machine) -> Result<Workload, Error> {
    let past: Vec<PastJob> = serde_json::from_str(text).map_err(|bad| {
        Error::new(format_args!("{bad}; export it again with `creel jobs --json`"))
    })?;
    let mut workload =
        Workload { nodes: machine.into_nodes("a job history")?, ..Workload::default() };
    for job in past {
        let Some(run_time) = job.started_ms.zip(job.finished_ms).map(|(start, end)| end - start)
        else {
            workload.skip("no-run-time");
            continue;
        };
        workload.jobs.push(TraceJob {
            submitted: job.submitted_ms,
            // A job that was stopped at its limit took a moment longer to exit.
            run_time: job.time_limit_ms.map_or(run_time, |limit| limit.min(run_time)),
            time_limit: job.time_limit_ms,
            resources: job.resources,
            copies: job.copies.clamp(1, creel_control::MOST_COPIES),
            gang: job.gang,
            priority: job.priority,
            user: job.user,
            name: job.name,
            queue: job.queue,
            ..TraceJob::default()
        });
    }
    Ok(workload)
}
