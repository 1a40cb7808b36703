//! `creel jobs`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use creel_api::{Client, JobFilter, SizedJob};
use creel_types::{JobState, Mebibytes};

use crate::locate::Target;
use crate::output::{Format, gb_hours, note, now, table};

const ENDED_JOBS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// waiting, running, succeeded, failed or killed
    #[arg(long)]
    state: Option<JobState>,
    #[arg(long)]
    user: Option<String>,
    /// A queue and those under it, such as batch or root.batch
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
    let mut filter = JobFilter {
        state: args.state,
        user: args.user,
        queue: args.queue,
        search: None,
        limit: args.limit,
        // One more than is shown tells whether any are left out.
        ended: (!everything && !args.format.json).then_some(ENDED_JOBS_SHOWN + 1),
    };
    let jobs = args.target.with_client(async |client| {
        if let Some(queue) = &mut filter.queue {
            *queue = full_path(client, queue).await?;
        }
        Ok(client.sized_jobs(&filter).await?)
    })?;
    args.format.print(&jobs, |jobs| {
        let ended = jobs.iter().filter(|it| it.job.state.has_ended()).count();
        let hidden = if everything { 0 } else { ended.saturating_sub(ENDED_JOBS_SHOWN) };
        let mut ended_so_far = 0;
        let shown = jobs.iter().filter(|SizedJob { job, .. }| {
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
            "DONE",
            "TROUBLE",
        ];
        let footer = if hidden > 0 { "\nEarlier jobs are left out; --all shows them" } else { "" };
        table(header, shown.map(row)) + footer
    })
}

/// Ended jobs may be of a queue that is gone, so a name that fits none is only warned of.
pub async fn full_path(client: &Client, name: &str) -> Result<String> {
    let paths: Vec<_> = client.queues().await?.into_iter().map(|queue| queue.path).collect();
    let under_root = format!("root.{name}");
    if let Some(path) = paths.iter().find(|&path| path == name || *path == under_root) {
        return Ok(path.clone());
    }
    let fitting: Vec<_> = paths.iter().filter(|path| path.ends_with(&format!(".{name}"))).collect();
    match fitting[..] {
        [only] => return Ok(only.clone()),
        [] => note(format!("there is no queue `{name}`; `creel queues` lists them")),
        [first, second, ..] => bail!("`{name}` could be {first} or {second}; give the full path"),
    }
    Ok(if name.starts_with("root.") { name.into() } else { under_root })
}

fn row(SizedJob { job, flow, .. }: &SizedJob) -> [String; 13] {
    let memory =
        |amount: Mebibytes| if amount == Mebibytes::ZERO { "-".into() } else { amount.to_string() };
    let end = job.finished_ms.unwrap_or_else(now);
    [
        job.id.clone(),
        job.name.chars().take(40).collect(),
        job.user.clone(),
        job.queue.clone(),
        if flow.paused { "paused".into() } else { job.state.to_string() },
        (job.started_ms.unwrap_or(end) - job.submitted_ms).to_string(),
        job.started_ms.map_or("-".into(), |started| (end - started).to_string()),
        memory(job.running.memory),
        memory(job.used_mb),
        memory(job.held.memory),
        gb_hours(job.held_idle_mb_s),
        flow.progress.filter(|_| job.copies > 1).map_or("-".into(), |it| match it.failed {
            0 => format!("{}/{}", it.succeeded, job.copies),
            failed => format!("{}/{}, {failed} failed", it.succeeded, job.copies),
        }),
        job.trouble.clone().unwrap_or_default(),
    ]
}
