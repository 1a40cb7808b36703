//! Stages that worked but wasted time, or came close to failing.

use creel_types::{Finding, Mebibytes, Severity, Span, counted};

use super::{fix, percent, size, warning_if};
use crate::case::Case;
use crate::stage::Stage;

type Check = fn(&Case, &Stage, &str) -> Option<Finding>;

/// Each check reports the heaviest stage that fails it.
pub fn check(case: &Case) -> Vec<Finding> {
    let mut stages: Vec<_> = case
        .run
        .stages
        .iter()
        .filter_map(|(&id, stage)| Some((stage, stage.title(id), stage.slowest.as_ref()?)))
        .collect();
    stages.sort_by_key(|(stage, ..)| std::cmp::Reverse(stage.work.duration));
    let checks: [Check; 6] = [
        spill,
        driver_at_risk,
        large_results,
        scheduler_delay,
        too_few_partitions,
        too_many_partitions,
    ];
    let worst = |check: Check| {
        stages.iter().find_map(|(stage, title, slowest)| {
            let evidence = format!(
                "{}: the slowest of its {}",
                slowest.place,
                counted(stage.peers.seen(), "task")
            );
            Some(check(case, stage, title)?.with_evidence([evidence]))
        })
    };
    checks.into_iter().filter_map(worst).collect()
}

fn partitions(count: u64, advice: &str) -> String {
    fix(
        &["spark.sql.shuffle.partitions", "spark.default.parallelism"]
            .map(|key| (key, count.to_string())),
        advice,
    )
}

fn slots(case: &Case) -> u64 {
    case.demand().map_or(0, |demand| demand.slots_in(case.run.executors.at_most.cores()))
}

fn spill(case: &Case, stage: &Stage, title: &str) -> Option<Finding> {
    let spilled = stage.work.bytes_spilled;
    (spilled > 0).then(|| {
        let message = format!(
            "{title} spilled {} to disk, of {} in the whole run.",
            size(spilled),
            size(case.run.work.bytes_spilled)
        );
        let remedy = partitions(
            stage.task_count.max(1) * 4,
            "Smaller partitions fit in memory; a larger heap does as well.",
        );
        Finding::new(
            "spill",
            warning_if(spilled >= Mebibytes::gib(1).bytes()),
            format!("Tasks of {message}"),
            remedy,
        )
    })
}

fn driver_at_risk(case: &Case, stage: &Stage, title: &str) -> Option<Finding> {
    let heap = case.heap("driver")?;
    (stage.work.result_bytes > heap.bytes() / 2).then(|| {
        let message = format!(
            "Tasks of {title} sent {} of results to a driver with a {heap} heap.",
            size(stage.work.result_bytes)
        );
        let remedy = fix(
            &[("spark.driver.memory", (heap * 2).as_setting())],
            "Better, write the result to storage, or use treeAggregate.",
        );
        Finding::new("driver-at-risk", Severity::Warning, message, remedy)
    })
}

fn large_results(_: &Case, stage: &Stage, title: &str) -> Option<Finding> {
    let tasks = stage.peers.seen();
    let each = stage.work.result_bytes / tasks;
    (tasks >= 10 && each >= 4 << 20 && stage.work.result_bytes > stage.work.bytes_read).then(|| {
        let message = format!("Each task of {title} sent back {}, more than it read.", size(each));
        let remedy = "Use treeAggregate or fewer partitions, and sparse vectors for sparse data.";
        Finding::new("large-results", Severity::Info, message, remedy)
    })
}

fn scheduler_delay(_: &Case, stage: &Stage, title: &str) -> Option<Finding> {
    let (work, tasks) = (stage.work, stage.peers.seen());
    (work.delay > work.run && work.delay >= Span::seconds(30).max(Span::seconds(1) * tasks)).then(|| {
        let message = format!(
            "Tasks of {title} spent {}% of their time in scheduler delay: {} each, against {} of work.",
            percent(work.delay.0, work.duration.0),
            Span(work.delay.0 / tasks),
            Span(work.run.0 / tasks),
        );
        let remedy = "Large tasks or results queue at the driver: broadcast what the closure captures, and return less.";
        Finding::new("scheduler-delay", Severity::Warning, message, remedy)
    })
}

fn too_few_partitions(case: &Case, stage: &Stage, title: &str) -> Option<Finding> {
    let (slots, each) = (slots(case), stage.median_duration());
    let is_long = each >= Span::minutes(1) && each * 5 >= case.run.length();
    (is_long && stage.task_count > 0 && stage.task_count.saturating_mul(4) <= slots).then(|| {
        let message = format!(
            "For {each}, {title} kept only {} of {slots} task slots busy.",
            stage.task_count
        );
        Finding::new(
            "too-few-partitions",
            Severity::Warning,
            message,
            partitions(slots.saturating_mul(2), "Or call repartition() before that stage."),
        )
    })
}

fn too_many_partitions(case: &Case, stage: &Stage, title: &str) -> Option<Finding> {
    let (tasks, each) = (stage.peers.seen(), stage.median_duration());
    let enough = (stage.work.duration.0 / 2000).max(slots(case).saturating_mul(2)).max(8);
    (tasks >= 2000 && each < Span(200) && enough <= tasks / 4).then(|| {
        let message = format!("The {tasks} tasks of {title} took {each} each, which is mostly the cost of starting them.");
        Finding::new("too-many-partitions", Severity::Info, message, partitions(enough, "Or call coalesce(), or merge small input files."))
    })
}
