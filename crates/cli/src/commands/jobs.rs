//! `creel jobs`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::{Job, JobFilter};
use creel_types::{JobState, Mebibytes};

use crate::locate::Target;
use crate::output::{Format, gb_hours, now, table};

const ENDED_JOBS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// waiting, running, succeeded, failed or killed
    #[arg(long)]
    state: Option<JobState>,
    #[arg(long)]
    user: Option<String>,
    /// A full path, such as root.batch
    #[arg(long)]
    queue: Option<String>,
    /// Only the newest so many
    #[arg(long)]
    limit: Option<usize>,
    /// Show every ended job in the table, and not only the last twenty. JSON always has all
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let everything = args.all || args.limit.is_some();
    let filter = JobFilter {
        state: args.state,
        user: args.user,
        queue: args.queue,
        search: None,
        limit: args.limit,
        // One more than is shown tells whether any are left out.
        ended: (!everything && !args.format.json).then_some(ENDED_JOBS_SHOWN + 1),
    };
    let jobs = args.target.with_client(async |client| Ok(client.jobs(&filter).await?))?;
    args.format.print(&jobs, |jobs| {
        let ended = jobs.iter().filter(|job| job.state.has_ended()).count();
        let hidden = if everything { 0 } else { ended.saturating_sub(ENDED_JOBS_SHOWN) };
        let mut ended_so_far = 0;
        let shown = jobs.iter().filter(|job| {
            ended_so_far += usize::from(job.state.has_ended());
            !job.state.has_ended() || ended_so_far > hidden
        });
        let header = [
            "ID",
            "NAME",
            "USER",
            "QUEUE",
            "STATE",
            "WAITED",
            "RAN",
            "RUNNING",
            "USED",
            "HELD",
            "HELD IDLE",
            "TROUBLE",
        ];
        let footer = if hidden > 0 { "\nEarlier jobs are left out; --all shows them" } else { "" };
        table(header, shown.map(row)) + footer
    })
}

fn row(job: &Job) -> [String; 12] {
    let memory =
        |amount: Mebibytes| if amount == Mebibytes::ZERO { "-".into() } else { amount.to_string() };
    let end = job.finished_ms.unwrap_or_else(now);
    [
        job.id.clone(),
        job.name.chars().take(40).collect(),
        job.user.clone(),
        job.queue.clone(),
        job.state.to_string(),
        (job.started_ms.unwrap_or(end) - job.submitted_ms).to_string(),
        job.started_ms.map_or("-".into(), |started| (end - started).to_string()),
        memory(job.running.memory),
        memory(job.used_mb),
        memory(job.held.memory),
        gb_hours(job.held_idle_mb_s),
        job.trouble.clone().unwrap_or_default(),
    ]
}
