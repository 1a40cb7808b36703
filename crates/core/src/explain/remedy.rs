//! What would make a request start.

use creel_types::{Mebibytes, counted};

use super::obstacle::Obstacle;
use crate::RemedyStep::{self, *};
use crate::collections::RequestSlot;
use crate::ledger::{CPU, Group, MEMORY};
use crate::policy::fit::{self, Misfit, Shortage};
use crate::policy::limits::{self, Limit};
use crate::policy::{View, backfill};

pub struct Remedy {
    pub words: String,
    pub steps: Vec<RemedyStep>,
}

fn remedy(words: impl Into<String>, steps: &[RemedyStep]) -> Remedy {
    Remedy { words: words.into(), steps: steps.into() }
}

pub fn for_job_limit() -> Remedy {
    let words = "Wait for one of them to end, move it to another queue, or raise the limit.";
    remedy(words, &[OtherQueue])
}

pub fn for_launchers() -> Remedy {
    let words = "Waiting will not help. Kill a launcher; then run launchers with less memory or \
        in a queue of their own, or have them submit without waiting.";
    remedy(words, &[EndBlocker])
}

pub fn of(view: &View, id: RequestSlot, obstacle: Obstacle) -> Remedy {
    let or_smaller = |words, steps: &[RemedyStep]| match what_fits_today(view, id) {
        Some(smaller) => remedy(
            format!("{} it fits today. {words}", smaller.words),
            &[&smaller.steps[..], steps].concat(),
        ),
        None => remedy(words, steps),
    };
    match obstacle {
        Obstacle::Starting | Obstacle::Locality | Obstacle::Preempting => {
            remedy("Nothing; it starts shortly.", &[])
        }
        Obstacle::Misfit(Misfit::NoNodes) => {
            remedy("Start an agent, and it will start by itself.", &[StartAgent])
        }
        Obstacle::Misfit(Misfit::NoUsableNodes) => remedy(
            "Bring those nodes back into use, add one that suits it, or change its label or blacklist.",
            &[RestoreNodes],
        ),
        Obstacle::Misfit(Misfit::TooLargeBesideMaster) => {
            or_smaller("Submit it again with a smaller master or smaller workers.", &[])
        }
        Obstacle::Misfit(Misfit::TooLargeForNodes) => {
            or_smaller("Ask for less, or add larger nodes.", &[])
        }
        Obstacle::Misfit(Misfit::TooLargeForQueue(_)) => or_smaller(
            "Ask for less, move it to another queue, or raise the queue's maximum.",
            &[OtherQueue],
        ),
        Obstacle::Limit(Limit::MakingWay(_)) => {
            remedy("Wait, or lower the queue's share for masters.", &[])
        }
        Obstacle::Limit(Limit::Masters) => {
            remedy("Wait for a job to end, or raise the queue's share for masters.", &[])
        }
        Obstacle::Limit(Limit::User) => remedy(
            "Wait for your other jobs, use another queue, or have the user limit raised.",
            &[OtherQueue],
        ),
        Obstacle::Limit(Limit::Queue(_)) => or_smaller(
            "Wait, move it to another queue, or raise the queue's maximum.",
            &[OtherQueue],
        ),
        Obstacle::PartlyStarted(_) => or_smaller(
            "If either job needs all its workers at once, kill one and submit them as gangs.",
            &[EndBlocker],
        ),
        Obstacle::Shortage(Shortage::HeldForOthers) if view.shape_of(id).key.is_single() => {
            by_borrowing(view, id)
        }
        _ => or_smaller("Wait, end a job that is in its way, or add nodes.", &[EndBlocker]),
    }
}

fn by_borrowing(view: &View, id: RequestSlot) -> Remedy {
    let lead = "Wait, or let it borrow the held room";
    match backfill::longest_limit_admitted(view, id) {
        Some(window) if window.0 >= 1000 => remedy(
            format!("{lead}: give it a time limit under {window}, or mark it preemptible."),
            &[TimeLimitUnder(window)],
        ),
        _ => remedy(format!("{lead}: mark it preemptible."), &[]),
    }
}

/// The largest version of the request that open room and its queue would take now.
fn what_fits_today(view: &View, id: RequestSlot) -> Option<Remedy> {
    let group = view.shape_of(id).group;
    let fits = |group: Group| {
        fit::fits(view, id, group, |node| node.open)
            && limits::full_queue(view, view.job_of(id).queue, &group.total()).is_none()
    };
    let with = |dimension: usize, amount: i64| {
        let mut smaller = group;
        smaller.each.0[dimension] = amount;
        smaller
    };
    let memory = || {
        let steps = largest(group.each.0[MEMORY] / 128, |steps| fits(with(MEMORY, steps * 128)))?;
        let memory = Mebibytes(steps as u64 * 128);
        Some(remedy(format!("At {memory} per container"), &[LessMemory(memory)]))
    };
    let cores = || {
        let cores = largest(group.each.0[CPU] / 1000, |cores| fits(with(CPU, cores * 1000)))?;
        let words = format!("At {} per container", counted(cores, "core"));
        Some(remedy(words, &[FewerCores(cores as u64)]))
    };
    let count = || {
        let count = largest(group.count.into(), |it| fits(Group { count: it as u32, ..group }))?;
        Some(remedy(format!("With {}", counted(count, "container")), &[]))
    };
    memory().or_else(cores).or_else(count).filter(|_| !fits(group))
}

/// The largest of 1 to `most` that passes a test which all smaller numbers pass too.
fn largest(most: i64, passes: impl Fn(i64) -> bool) -> Option<i64> {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = (low + high + 1) / 2;
        (low, high) = if passes(middle) { (middle, high) } else { (low, middle - 1) };
    }
    (low > 0).then_some(low)
}
