//! `creel sim`: replays a trace, or injects faults, with no cluster.

use std::io::{self, Write};
use std::iter::repeat;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use creel_core::Scheduler;
use creel_sim::faults::{self, Failure, LoanTally, Tally};
use creel_sim::replay::{PolicyName, replay_trace};
use creel_sim::report::{Details, Report, caveats, page_warning, sizing_table, tables};
use creel_sim::workload::{MOST_NODES, Machine, Trace, alike_nodes, memory_bound_mix, read_nodes};
use creel_types::{Mebibytes, Millicores, Resources, Time, counted};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Args {
    /// Replay this trace: Standard Workload Format, an Alibaba pod list, Nextflow's, or `creel jobs
    /// --json`. Several of the last two kinds make one history
    #[arg(long, value_name = "FILE", group = "source", num_args = 1..)]
    trace: Vec<PathBuf>,
    /// Right-size every job whose use the trace gives, and compare; JSON has that run alone
    #[arg(long, conflicts_with_all = ["mix", "faults"])]
    right_size: bool,
    /// Submit every job at the start, to see how soon all is done
    #[arg(long, conflicts_with = "faults")]
    at_once: bool,
    /// Replay a made-up, memory-bound load in which a tenth of the jobs need a whole node
    #[arg(long, group = "source", conflicts_with_all = ["processors", "nodes"])]
    mix: bool,
    /// Play random clusters, jobs and faults, and check the invariants at every step
    #[arg(long, group = "source", conflicts_with_all = ["policy", "queues", "processors", "nodes", "html"])]
    faults: bool,
    /// creel, easy, fcfs, drain or no-holds; give several to compare them
    #[arg(long, value_delimiter = ',', default_value = "creel")]
    policy: Vec<PolicyName>,
    /// A queue file; give several to compare them
    #[arg(long, value_name = "FILE")]
    queues: Vec<PathBuf>,
    /// The size of the machine, for a trace that does not say
    #[arg(long, value_name = "P", conflicts_with = "nodes", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    processors: Option<u64>,
    /// A node list (CSV), or how many nodes of --memory and --cores there are
    #[arg(long, value_name = "FILE|N")]
    nodes: Option<PathBuf>,
    /// Of each node
    #[arg(long, requires_all = ["nodes", "cores"])]
    memory: Option<Mebibytes>,
    /// Of each node
    #[arg(long, requires_all = ["nodes", "memory"])]
    cores: Option<Millicores>,
    /// Also write the comparison as one page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The first seed of --faults, or the seed of --mix
    #[arg(long, default_value_t = 1, conflicts_with = "trace")]
    seed: u64,
    /// How many seeds --faults plays
    #[arg(long, default_value_t = 1, conflicts_with_all = ["trace", "mix"], value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Verdict {
    seeds_passed: u64,
    #[serde(flatten)]
    tally: Tally,
    right_sizing: LoanTally,
    failure: Option<Failure>,
}

#[derive(Serialize)]
struct Run {
    #[serde(flatten)]
    report: Report,
    #[serde(flatten)]
    details: Details,
    #[serde(skip)]
    moved: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.faults {
        return inject_faults(&args);
    }
    let (title, mut trace) = match &args.trace[..] {
        [] => ("the memory-bound mix".into(), memory_bound_mix(args.seed).into()),
        paths @ [only] => (file_name(only), Trace::read(paths, machine(&args)?)?),
        paths => (counted(paths.len(), "trace"), Trace::read(paths, machine(&args)?)?),
    };
    if args.at_once {
        trace.submit_at_once();
    }
    let runs = compare(&args, &trace)?;
    let reports = Vec::from_iter(runs.iter().map(|run| run.report.clone()));
    let mut tables = tables(&reports);
    if args.right_size || args.at_once {
        tables.insert(0, sizing_table(runs.iter().map(|run| (&run.report, &run.details))));
    }
    let mut warnings = caveats::of_skipped(&reports);
    warnings.extend(runs.iter().filter_map(|run| run.moved.clone()));
    warnings.iter().for_each(output::note);
    if let Some(path) = &args.html {
        std::fs::write(path, page_warning(&title, &reports, &tables, &warnings))
            .with_context(|| path.display().to_string())?;
    }
    let text = tables.into_iter().map(|table| output::table_of_any_width(table.header, table.rows));
    let text = text.collect::<Vec<_>>().join("\n\n");
    match &runs[..] {
        [only] => args.format.print(only, |_| text),
        _ => args.format.print(&runs, |_| text),
    }
}

fn machine(args: &Args) -> Result<Machine> {
    let Some(nodes) = &args.nodes else {
        return Ok(args.processors.map_or(Machine::FromTrace, Machine::Processors));
    };
    let count = nodes.to_str().and_then(|text| text.parse::<usize>().ok());
    Ok(Machine::Nodes(match (count, args.memory.zip(args.cores)) {
        (Some(count), Some((memory, cores))) => {
            ensure!((1..=MOST_NODES).contains(&count), "--nodes is from 1 to {MOST_NODES}");
            alike_nodes(count, &Resources::new(memory, cores))
        }
        (None, None) => read_nodes(nodes)?,
        _ => bail!("give --nodes a number with --memory and --cores, or a file without them"),
    }))
}

/// Every policy under every queue file.
fn compare(args: &Args, trace: &Trace) -> Result<Vec<Run>> {
    let workload = trace.workload();
    let sizings: &[bool] = match (args.right_size, args.format.json) {
        (false, _) => &[false],
        (true, true) => &[true],
        (true, false) => &[false, true],
    };
    let mut files = Vec::new();
    for path in &args.queues {
        let suffix =
            if args.queues.len() > 1 { format!(" with {}", path.display()) } else { String::new() };
        let (file, extras) = creel_queuefile::read_path_with_extras(path)?;
        if !args.right_size && extras.right_size.values().any(|&is_on| is_on) {
            output::note(format!(
                "{}: a replay right-sizes only with --right-size",
                path.display()
            ));
        }
        files.push((suffix, file.config, extras));
    }
    if files.is_empty() {
        files.push(Default::default());
    }
    let mut runs = Vec::new();
    for (suffix, queues, extras) in &files {
        for (policy, &is_sized) in args.policy.iter().flat_map(|it| repeat(it).zip(sizings)) {
            let is_own = *policy == PolicyName::Creel;
            let settings = if is_own { extras.policy.clone() } else { policy.policy() };
            let mut core = Scheduler::new(settings, queues.clone())?;
            core.set_on_demand(Time(0), extras.on_demand.clone());
            let bar = progress(workload.jobs.len() as u64, policy.name())?;
            let advance = |jobs| bar.set_position(jobs as u64);
            let (replay, gains) = replay_trace(trace, is_sized, core, advance)?;
            bar.finish_and_clear();
            let sized = if is_sized { ", right-sized" } else { "" };
            let report =
                Report::new(&format!("{}{suffix}{sized}", policy.name()), workload, &replay);
            let mut details = Details::new(workload, &replay);
            details.sizing = gains;
            let moved = caveats::of_moved(&report.name, workload, &replay)
                .filter(|_| !args.queues.is_empty());
            runs.push(Run { report, details, moved });
        }
    }
    Ok(runs)
}

fn inject_faults(args: &Args) -> Result<ExitCode> {
    // A panic is reported as a broken invariant, and shrinking would repeat it many times.
    std::panic::set_hook(Box::new(|_| {}));
    let bar = progress(args.runs, "seeds")?;
    let mut verdict = Verdict::default();
    while verdict.seeds_passed < args.runs && verdict.failure.is_none() {
        let seed = args.seed.wrapping_add(verdict.seeds_passed);
        match faults::simulate(seed).and_then(|it| Ok((it, faults::simulate_right_sizing(seed)?))) {
            Ok((plain, (right_sized, loans))) => {
                verdict.tally += plain;
                verdict.tally += right_sized;
                verdict.right_sizing += loans;
                verdict.seeds_passed += 1;
            }
            Err(failure) => verdict.failure = Some(failure),
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    args.format.print(&verdict, |verdict| {
        let LoanTally { lent, reclaimed, .. } = verdict.right_sizing;
        let (seeds, tally) = (counted(verdict.seeds_passed, "seed"), verdict.tally);
        format!(
            "{seeds} passed: {tally}, {lent} containers right-sized, {reclaimed} of them stopped"
        )
    })?;
    let Some(failure) = verdict.failure else { return Ok(ExitCode::SUCCESS) };
    writeln!(
        io::stderr(),
        "{failure}Play it again with: creel sim --faults --seed {}",
        failure.seed
    )?;
    Ok(ExitCode::FAILURE)
}

/// Drawn on standard error, and only on a terminal.
fn progress(length: u64, label: &'static str) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left")?;
    Ok(ProgressBar::new(length).with_style(style).with_message(label))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
