//! Why a job waits: the policy's answer, with its numbers and a remedy.

mod blockers;
mod obstacle;
mod remedy;
mod wording;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use creel_types::{JobId, Time, printable};

use self::obstacle::Obstacle;
use self::remedy::Remedy;
use crate::collections::{JobSlot, RequestSlot};
use crate::forecast::Forecast;
use crate::ledger::{NEVER, Stage};
use crate::policy::limits::{self, JobLimit};
use crate::policy::{View, deadlock, fit, outlook};
use crate::{Basis, Estimate, Explanation, Reason, Refusal, RemedyStep};

/// Of a job with more requests than this, only the largest are looked at.
const REQUESTS_COMPARED: usize = 16;

/// An explanation before its last sentences.
struct Draft {
    reason: Reason,
    sentences: Vec<Option<String>>,
    remedy: Remedy,
    blocked_by: Vec<JobId>,
    refusals: Vec<(Refusal, u32)>,
    expected_start: Option<Estimate>,
    promised_start: Option<Time>,
}

pub fn job(
    view: &View,
    now: Time,
    slot: JobSlot,
    forecast: impl FnOnce() -> Arc<Forecast>,
) -> Option<(Explanation, Vec<RemedyStep>)> {
    let job = &view.jobs[slot];
    let mut draft = match job.stage {
        Stage::Backlogged => {
            backlogged(view, slot, limits::on_jobs(view, job.account)?, &forecast())
        }
        _ if job.requests.is_empty() => return None,
        _ => admitted(view, now, slot, &forecast())?,
    };
    let is_hopeless =
        matches!(draft.reason, Reason::NoNodes | Reason::NoUsableNodes | Reason::TooLarge);
    if !is_hopeless && draft.reason != Reason::Starting {
        draft.blame_launchers(view, slot);
    }
    Some(draft.finish(now))
}

fn backlogged(view: &View, slot: JobSlot, limit: JobLimit, forecast: &Forecast) -> Draft {
    let job = &view.jobs[slot];
    let ahead = job.requests.first().map(|&id| forecast.line.ahead_of(view, id));
    let place = ahead.map(|ahead| wording::place(&view.queues[job.queue].path, &ahead));
    Draft {
        reason: match limit {
            JobLimit::User(_) => Reason::UserJobLimit,
            JobLimit::Queue(..) => Reason::QueueJobLimit,
        },
        sentences: vec![Some(wording::job_limit(view, job, limit)), place],
        remedy: remedy::for_job_limit(),
        blocked_by: blockers::admitted(view, job, limit),
        refusals: Vec::new(),
        expected_start: job
            .requests
            .iter()
            .find_map(|&id| forecast.start(job.id, view.requests[id].id)),
        promised_start: None,
    }
}

/// Explains the request that binds: the one with the worst obstacle, and then the last to start.
fn admitted(view: &View, now: Time, slot: JobSlot, forecast: &Forecast) -> Option<Draft> {
    let job = &view.jobs[slot];
    let start = |id: RequestSlot| forecast.start(job.id, view.requests[id].id);
    let mut requests = job.requests.to_vec();
    requests.sort_by_key(|&id| Reverse(view.shape_of(id).total));
    let obstacles =
        requests.into_iter().take(REQUESTS_COMPARED).rev().map(|id| (id, Obstacle::of(view, id)));
    let (id, (obstacle, no_hold)) = obstacles.max_by_key(|&(id, (obstacle, _))| {
        (obstacle.weight(), start(id).map_or(NEVER, |it| it.at))
    })?;
    let refusals = refusals(view, id);
    let is_about_nodes = !matches!(obstacle, Obstacle::Limit(_) | Obstacle::Starting);
    let is_in_line =
        !matches!(obstacle, Obstacle::Starting | Obstacle::Misfit(_) | Obstacle::Locality);
    let place = || wording::place(&view.queues[job.queue].path, &forecast.line.ahead_of(view, id));
    Some(Draft {
        reason: obstacle.reason(),
        sentences: vec![
            Some(wording::headline(view, id, obstacle)),
            wording::refusals(view, &refusals).filter(|_| is_about_nodes),
            is_in_line.then(place),
            no_hold.and_then(|no_hold| wording::hold(view, now, id, no_hold)),
            job.notes.lost_hold.map(wording::lost_hold),
        ],
        remedy: remedy::of(view, id, obstacle),
        blocked_by: blockers::jobs(view, id, obstacle),
        refusals,
        expected_start: match (obstacle, &view.requests[id].locality) {
            (Obstacle::Starting, _) => None,
            (Obstacle::Locality, Some(it)) => {
                Some(Estimate::certain(it.since + view.policy.locality_delay * 2))
            }
            _ => start(id),
        },
        promised_start: outlook::promised_start(view, id),
    })
}

fn refusals(view: &View, id: RequestSlot) -> Vec<(Refusal, u32)> {
    let mut counts = BTreeMap::new();
    for refusal in view.nodes.iter().filter_map(|(node, _)| fit::refusal(view, id, node)) {
        *counts.entry(refusal).or_default() += 1;
    }
    counts.into_iter().collect()
}

impl Draft {
    fn blame_launchers(&mut self, view: &View, slot: JobSlot) {
        let own = view.jobs[slot].notes.launcher;
        let launchers = deadlock::launchers_in_the_way(view, slot);
        let mut others = Vec::from_iter(launchers.into_iter().map(|it| view.jobs[it].id));
        if others.is_empty() {
            return self
                .sentences
                .push(own.filter(|it| self.blocked_by.contains(it)).map(wording::own_launcher));
        }
        let own = own.filter(|it| others.contains(it));
        others.retain(|&it| Some(it) != own);
        others.truncate(blockers::MOST_NAMED - usize::from(own.is_some()));
        self.sentences.push(Some(wording::launchers(own, &others)));
        self.blocked_by = own.into_iter().chain(others).collect();
        (self.remedy, self.expected_start) = (remedy::for_launchers(), None);
    }

    /// The age of running work is no ground for an estimate. A promise stands in for a forecast
    /// that is no sooner.
    fn finish(mut self, now: Time) -> (Explanation, Vec<RemedyStep>) {
        let promised =
            self.promised_start.map(|at| Estimate { at: at.max(now), basis: Basis::Promise });
        let expected = self.expected_start.filter(|it| it.basis != Basis::Age);
        let expected = expected.map(|start| Estimate { at: start.at.max(now), ..start });
        let expected = expected.filter(|it| promised.is_none_or(|promised| it.at < promised.at));
        self.sentences.push(wording::in_the_way(&self.blocked_by));
        self.sentences.extend([expected, promised].map(|it| Some(wording::expectation(now, it?))));
        let explanation = Explanation {
            reason: self.reason,
            message: printable(&Vec::from_iter(self.sentences.into_iter().flatten()).join(" ")),
            remedy: self.remedy.words,
            expected_start: expected.or(promised),
            blocked_by: self.blocked_by,
            refusals: self.refusals,
        };
        (explanation, self.remedy.steps)
    }
}
