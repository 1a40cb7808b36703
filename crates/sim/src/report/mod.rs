//! The figures of a replay.

pub mod caveats;
mod html;
mod tables;

use std::collections::BTreeMap;

use creel_core::Basis;
use creel_types::{Resources, Span};
use serde::Serialize;

use crate::replay::{Fate, Gains, Replay};
use crate::workload::{TraceJob, Workload};
pub use html::{page, page_warning, page_with};
pub use tables::{Table, sizing_table, tables};

/// Jobs shorter than this count as this long, so that they do not swamp the mean slowdown.
const SHORTEST_RUN: Span = Span::seconds(10);

/// Upper bounds on a job's largest share of the cluster.
const SIZES: [(f64, &str); 5] = [
    (0.001, "up to 0.1%"),
    (0.01, "0.1 to 1%"),
    (0.1, "1 to 10%"),
    (0.5, "10 to 50%"),
    (f64::INFINITY, "over 50%"),
];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Report {
    pub name: String,
    #[serde(flatten)]
    pub all: Waits,
    /// Of the busiest resource, from the first submission to the last end.
    pub utilization: f64,
    pub busiest_resource: String,
    /// Held and empty, as a share of the cluster's memory or cores, whichever is larger.
    pub held_idle: f64,
    /// Stopped before its end, as a share of all that ran.
    pub lost_work: f64,
    pub estimates: Estimates,
    pub skipped: u64,
    pub skipped_by_cause: BTreeMap<&'static str, u64>,
    pub by_size: Vec<Group>,
    pub by_queue: Vec<Group>,
    /// The wait at each percentile, from 0 to 100.
    #[serde(skip)]
    pub wait_percentiles_s: Vec<f64>,
}

/// A job's wait is all its time in the system but its last run.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Waits {
    pub jobs: usize,
    pub mean_wait_s: f64,
    pub p95_wait_s: f64,
    pub max_wait_s: f64,
    pub mean_bounded_slowdown: f64,
    pub p95_bounded_slowdown: f64,
    pub max_bounded_slowdown: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub waits: Waits,
}

/// How far starts were from what waiting jobs were told on submission.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Estimates {
    pub jobs: usize,
    pub median_error_s: f64,
    pub p95_error_s: f64,
    pub promises: usize,
    pub promises_missed: usize,
}

type Finished<'a> = (&'a TraceJob, &'a Fate);

impl Report {
    pub fn new(name: &str, workload: &Workload, replay: &Replay) -> Self {
        let Totals { jobs, cluster, length } = Totals::of(workload, replay);

        let work = |resource: &str, time: fn(&Fate) -> Span| -> f64 {
            jobs.iter()
                .map(|(job, fate)| amount(&job.resources, resource) * time(fate).0 as f64)
                .sum()
        };
        let share = |resource: &str, work: f64| ratio(work, amount(&cluster, resource) * length);
        let lent: f64 = jobs.iter().map(|(_, fate)| fate.lent).sum();
        let used = |resource| {
            let requested = work(resource, |it| it.useful + it.lost);
            (share(resource, requested - if resource == "memory" { lent } else { 0.0 }), resource)
        };
        let busiest = resources(&cluster).map(used).max_by(|a, b| a.0.total_cmp(&b.0));
        let (utilization, resource) = busiest.unwrap_or_default();

        let waits = Sorted::new(jobs.iter().map(wait_s));
        Self {
            name: name.into(),
            all: Waits::of(&jobs),
            utilization,
            busiest_resource: resource.into(),
            held_idle: share("memory", replay.held_idle[0])
                .max(share("cores", replay.held_idle[1])),
            lost_work: ratio(share(resource, work(resource, |it| it.lost)), utilization),
            estimates: Estimates::of(&jobs),
            skipped: replay.skipped.values().sum(),
            skipped_by_cause: replay.skipped.clone(),
            by_size: groups(&jobs, |(job, _)| size_class(job, &cluster), |class| SIZES[class].1),
            by_queue: groups(&jobs, |(_, fate)| replay.queues[fate.queue].as_str(), |path| path),
            wait_percentiles_s: (0..=100).map(|percent| waits.percentile(percent)).collect(),
        }
    }
}

/// Further figures of a replay.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Details {
    /// By the classes of [`Report::by_size`].
    pub estimates_by_size: BTreeMap<&'static str, Estimates>,
    pub held_idle_by_resource: BTreeMap<&'static str, f64>,
    /// From the first submission to the last end.
    pub makespan_s: f64,
    /// Nothing, unless the caller fills it in.
    pub sizing: Gains,
}

impl Details {
    pub fn new(workload: &Workload, replay: &Replay) -> Self {
        let Totals { jobs, cluster, length } = Totals::of(workload, replay);
        let mut classes = BTreeMap::<_, Vec<Finished>>::new();
        for job in jobs {
            classes.entry(SIZES[size_class(job.0, &cluster)].1).or_default().push(job);
        }
        let idle = ["memory", "cores"].into_iter().zip(replay.held_idle);
        Self {
            estimates_by_size: classes
                .iter()
                .map(|(&name, jobs)| (name, Estimates::of(jobs)))
                .collect(),
            held_idle_by_resource: idle
                .map(|(it, idle)| (it, ratio(idle, amount(&cluster, it) * length)))
                .collect(),
            makespan_s: length / 1000.0,
            sizing: Gains::default(),
        }
    }
}

struct Totals<'a> {
    jobs: Vec<Finished<'a>>,
    cluster: Resources,
    /// In milliseconds, from the first submission to the last end.
    length: f64,
}

impl<'a> Totals<'a> {
    fn of(workload: &'a Workload, replay: &'a Replay) -> Self {
        let all = workload.jobs.iter().zip(&replay.fates);
        let jobs: Vec<Finished> = all.filter(|(_, fate)| fate.finished.is_some()).collect();
        let mut cluster = Resources::default();
        workload.nodes.iter().for_each(|node| cluster += &node.capacity);
        let first = jobs.iter().map(|(job, _)| job.submitted).min().unwrap_or_default();
        let last = jobs.iter().filter_map(|(_, fate)| fate.finished).max().unwrap_or_default();
        Self { jobs, cluster, length: (last - first).0 as f64 }
    }
}

fn size_class(job: &TraceJob, cluster: &Resources) -> usize {
    let part = |it| ratio(amount(&job.resources, it) * f64::from(job.copies), amount(cluster, it));
    let largest = resources(cluster).map(part).fold(0.0, f64::max);
    SIZES.iter().position(|&(most, _)| largest <= most).unwrap_or(0)
}

fn resources(cluster: &Resources) -> impl Iterator<Item = &str> {
    ["memory", "cores"].into_iter().chain(cluster.extras.keys().map(String::as_str))
}

fn amount(resources: &Resources, name: &str) -> f64 {
    match name {
        "memory" => resources.memory.0 as f64,
        "cores" => resources.cpu.0 as f64,
        extra => resources.extra(extra) as f64,
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn wait_s((job, fate): &Finished) -> f64 {
    (fate.finished.unwrap_or_default() - job.submitted).saturating_sub(fate.last_run).as_seconds()
}

fn groups<'a, K: Ord>(
    jobs: &[Finished<'a>],
    key: impl Fn(&Finished<'a>) -> K,
    name: impl Fn(K) -> &'a str,
) -> Vec<Group> {
    let mut groups = BTreeMap::<K, Vec<Finished>>::new();
    jobs.iter().for_each(|job| groups.entry(key(job)).or_default().push(*job));
    groups
        .into_iter()
        .map(|(key, jobs)| Group { name: name(key).into(), waits: Waits::of(&jobs) })
        .collect()
}

impl Waits {
    fn of(jobs: &[Finished]) -> Self {
        let slowdown = |job: &Finished| {
            let run = job.1.last_run;
            ((wait_s(job) + run.as_seconds()) / run.max(SHORTEST_RUN).as_seconds()).max(1.0)
        };
        let (waits, slowdowns) =
            (Sorted::new(jobs.iter().map(wait_s)), Sorted::new(jobs.iter().map(slowdown)));
        Self {
            jobs: jobs.len(),
            mean_wait_s: waits.mean(),
            p95_wait_s: waits.percentile(95),
            max_wait_s: waits.percentile(100),
            mean_bounded_slowdown: slowdowns.mean(),
            p95_bounded_slowdown: slowdowns.percentile(95),
            max_bounded_slowdown: slowdowns.percentile(100),
        }
    }
}

impl Estimates {
    fn of(jobs: &[Finished]) -> Self {
        let told = || jobs.iter().filter_map(|(_, fate)| fate.expected_start.zip(fate.started));
        let errors =
            Sorted::new(told().map(|(told, start)| Span(told.at.0.abs_diff(start.0)).as_seconds()));
        let promises = || told().filter(|(told, _)| told.basis == Basis::Promise);
        Self {
            jobs: told().count(),
            median_error_s: errors.percentile(50),
            p95_error_s: errors.percentile(95),
            promises: promises().count(),
            promises_missed: promises().filter(|(told, start)| *start > told.at).count(),
        }
    }
}

struct Sorted(Vec<f64>);

impl Sorted {
    fn new(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_unstable_by(f64::total_cmp);
        Self(values)
    }

    fn mean(&self) -> f64 {
        ratio(self.0.iter().sum(), self.0.len() as f64)
    }

    /// By nearest rank.
    fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).copied().unwrap_or(0.0)
    }
}
