//! `creel kill`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use creel_api::{Client, Job, JobFilter, Kills};
use creel_types::{JobState, counted};

use super::jobs::full_path;
use crate::locate::Target;
use crate::output::{Format, note, table};

const MOST_SHOWN: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "With filters, it lists the live jobs that match them all, and asks first.")]
pub struct Args {
    /// Their numbers or application ids
    #[arg(required_unless_present = "filter", conflicts_with_all = ["filter", "dry_run"])]
    jobs: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only list what the filters match
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[group(id = "filter")]
struct Filter {
    /// [default: you]
    #[arg(long)]
    user: Option<String>,
    #[arg(long, conflicts_with = "user")]
    all_users: bool,
    /// A queue and those under it
    #[arg(long)]
    queue: Option<String>,
    /// A whole name, in which * stands for any text
    #[arg(long)]
    name: Option<String>,
    /// waiting or running
    #[arg(long)]
    state: Option<JobState>,
}

pub fn run(Args { jobs, filter, yes, dry_run, target, format }: Args) -> Result<ExitCode> {
    let hit = target.with_client(async |client| {
        let mut killed = Vec::new();
        for job in &jobs {
            killed.push(client.kill(job).await?);
        }
        if jobs.is_empty() {
            let found = find(client, filter).await?;
            if dry_run || found.is_empty() {
                return Ok(found);
            }
            confirm(&found, yes)?;
            let jobs = found.into_iter().map(|job| job.id).collect();
            killed = client.kill_all(&Kills { jobs }).await?;
        }
        for job in killed.iter_mut().filter(|job| job.containers > 0) {
            *job = client.wait(&job.application_id).await?;
        }
        Ok(killed)
    })?;
    format.print(&hit, |jobs| match dry_run {
        _ if jobs.is_empty() => "No live job matches.".into(),
        true => list(jobs),
        false => jobs.iter().map(|job| format!("job {} {}\n", job.id, job.state)).collect(),
    })
}

async fn find(client: &Client, filter: Filter) -> Result<Vec<Job>> {
    let Filter { mut user, all_users, mut queue, name, state } = filter;
    ensure!(
        !state.is_some_and(JobState::has_ended),
        "only a waiting or a running job can be killed"
    );
    if user.is_none() && !all_users {
        user = Some(client.cluster().await?.user);
    }
    if let Some(queue) = &mut queue {
        *queue = full_path(client, queue).await?;
    }
    let live = JobFilter { state, user, queue, ended: Some(0), ..JobFilter::default() };
    let mut jobs = client.jobs(&live).await?;
    jobs.retain(|job| name.as_ref().is_none_or(|pattern| fits(pattern, &job.name)));
    Ok(jobs)
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let after = |name, part| Some(str::split_once(name, part)?.1);
    between.and_then(|name| middle.split('*').try_fold(name, after)).is_some()
}

fn list(jobs: &[Job]) -> String {
    let row = |Job { id, name, user, queue, state, .. }: &Job| {
        [id.clone(), name.clone(), user.clone(), queue.clone(), state.to_string()]
    };
    table(["ID", "NAME", "USER", "QUEUE", "STATE"], jobs.iter().map(row))
}

fn confirm(jobs: &[Job], is_sure: bool) -> Result<()> {
    let more = match jobs.len().saturating_sub(MOST_SHOWN) {
        0 => String::new(),
        more => format!("\nand {more} more; --dry-run lists them all"),
    };
    let shown = list(&jobs[..jobs.len().min(MOST_SHOWN)]);
    note(format!("this kills {}:\n{shown}{more}", counted(jobs.len(), "job")));
    if is_sure {
        return Ok(());
    }
    ensure!(io::stdin().is_terminal(), "nothing was killed; add --yes to go on without a terminal");
    write!(io::stderr(), "Go on? [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was killed"),
    }
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_name_matches_whole_and_a_star_stands_for_any_text() {
        for pattern in ["etl-day", "etl*", "*day", "*", "e*-*y", "etl-**day"] {
            assert!(fits(pattern, "etl-day"), "{pattern}");
        }
        for pattern in ["etl", "day*", "etl-d*-day", "*d*t*", ""] {
            assert!(!fits(pattern, "etl-day"), "{pattern}");
        }
    }
}
