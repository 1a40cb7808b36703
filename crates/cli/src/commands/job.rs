//! `creel job`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::{
    JobFacts, JobFlow, JobSizing, Progress, SizedContainer, SizedDetail, SizedJob, Step,
};
use creel_types::printable;

use super::OneJob;
use crate::output::{gb_hours, now, table_of_any_width};

const MOST_STEPS_SHOWN: usize = 10;

pub fn run(args: OneJob) -> Result<ExitCode> {
    let detail = args.target.with_client(async |client| Ok(client.sized_job(&args.job).await?))?;
    args.format.print(&detail, describe)
}

fn describe(
    SizedDetail { job: SizedJob { job, flow, sizing, .. }, facts, history, .. }: &SizedDetail,
) -> String {
    let sizes: &[_] = if sizing.is_some() { &["REQUESTED", "RESERVED"] } else { &["GRANTED"] };
    let header =
        [&["CONTAINER", "ROLE", "NODE"], sizes, &["PEAK", "PEAK HEAP", "GC", "RAN", "END"]];
    let rows = history.iter().map(|container| row(container, sizing.is_some()));
    format!(
        "Job {} ({}) of {} in {}: {}\n{}Memory granted {}, used {}, held idle {}\n{}\n{}",
        job.id,
        printable(&job.name),
        job.user,
        job.queue,
        job.state,
        flow_lines(job.copies, flow, facts),
        gb_hours(job.granted_mb_s),
        gb_hours(job.used_mb_s),
        gb_hours(job.held_idle_mb_s),
        sizing.as_ref().map(gains).unwrap_or_default(),
        table_of_any_width(header.concat().into_iter().map(String::from), rows)
    )
}

fn flow_lines(copies: u32, flow: &JobFlow, facts: &JobFacts) -> String {
    let command =
        facts.command.as_ref().and_then(|it| shlex::try_join(it.iter().map(|it| &**it)).ok());
    let progress = flow.progress.filter(|_| copies > 1).map(|progress| {
        let Progress { succeeded, failed, running, waiting, cancelled } = progress;
        let rest = if cancelled > 0 {
            format!("{cancelled} cancelled")
        } else {
            format!("{waiting} waiting")
        };
        let cap = flow.max_running.map(|most| format!("; at most {most} at a time"));
        format!(
            "{succeeded} done, {failed} failed, {running} running, {rest}{}",
            cap.unwrap_or_default()
        )
    });
    let image = facts.image.as_ref().map(|image| match &image.digest {
        Some(digest) => format!("{} ({digest})", image.reference),
        None => image.reference.clone(),
    });
    let lines = [
        ("Command", command),
        ("Image", image),
        ("Folder", facts.directory.clone()),
        ("Paused", flow.paused.then(|| "it starts nothing more".into())),
        ("Rerun of", flow.rerun_of.clone()),
        ("After", steps(&facts.after)),
        ("After any end of", steps(&facts.after_any)),
        ("Indices", facts.indices.as_ref().map(ToString::to_string)),
        ("Copies", progress),
        (
            "Failed indices",
            facts.failed_indices.as_ref().filter(|_| copies > 1).map(ToString::to_string),
        ),
    ];
    let line = |(name, text): (_, Option<String>)| Some(format!("{name}: {}\n", printable(&text?)));
    lines.into_iter().filter_map(line).collect()
}

fn steps(steps: &[Step]) -> Option<String> {
    let named = steps.iter().take(MOST_STEPS_SHOWN).map(|step| match (&step.name, step.state) {
        (Some(name), Some(state)) => format!("{} ({name}, {state})", step.id),
        _ => step.id.clone(),
    });
    let more = steps.get(MOST_STEPS_SHOWN..).filter(|rest| !rest.is_empty());
    let all = Vec::from_iter(named.chain(more.map(|rest| format!("and {} more", rest.len()))));
    (!all.is_empty()).then(|| all.join(", "))
}

fn gains(&JobSizing { saved_mb_s, lost_mb_s, raised, stopped, .. }: &JobSizing) -> String {
    let (saved, lost) = (gb_hours(saved_mb_s), gb_hours(lost_mb_s));
    format!("Right-sizing saved {saved}, lost {lost}; {raised} raised, {stopped} stopped\n")
}

fn row(
    SizedContainer { container, reserved_mb, executor, .. }: &SizedContainer,
    is_sized: bool,
) -> Vec<String> {
    let jvm = container.usage.as_ref().and_then(|usage| usage.jvm.as_ref());
    let mut cells = vec![
        Some(container.id.to_string()),
        Some(
            executor.map_or_else(|| container.role.clone(), |number| format!("executor {number}")),
        ),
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
    if is_sized {
        cells.insert(4, Some(reserved_mb.unwrap_or(container.resources.memory).to_string()));
    }
    cells.into_iter().map(|cell| cell.unwrap_or_else(|| "-".into())).collect()
}
