//! Time limits. The scheduler says when one is up, and nodes keep them too, for when no manager
//! does. After a restart the node's word counts, since only it knows how long the outage was.

use creel_types::node::TimeLimit;
use creel_types::{ContainerId, Span, Time};

use crate::cluster::Timer;
use crate::*;

impl Job {
    /// Each copy's time counts from its own start. Other containers share their attempt's.
    fn limits_each_copy(&self) -> bool {
        self.record.submission.work.is_native() && !self.record.submission.gang
    }

    fn deadline_by_node(&self, container: &Container) -> Option<Time> {
        if self.record.standing.is_retimed {
            return None;
        }
        let shared = self.deadline_by_node.filter(|&(attempt, _)| attempt == container.id.attempt);
        container.live.as_ref()?.deadline_by_node.or(shared.map(|(_, deadline)| deadline))
    }

    fn deadline(&self, container: &Container) -> Option<Time> {
        let limit = self.record.submission.time_limit?;
        let shared = self.record.attempt_started.filter(|_| !self.limits_each_copy());
        self.deadline_by_node(container).or(Some(shared.unwrap_or(container.granted) + limit))
    }
}

impl Cluster {
    /// For the node that is to run the container.
    pub fn time_limit(&self, now: Time, id: ContainerId) -> Option<TimeLimit> {
        let deadline = self.jobs.get(&id.job)?.deadline(self.container(id)?)?;
        Some(TimeLimit { left: deadline - now, grace: self.settings.stop_grace })
    }

    /// Takes up the limit of a container from before the restart, once its node has joined.
    pub(crate) fn resume_time_limit(&mut self, now: Time, id: ContainerId, left: Option<Span>) {
        // The word of a new limit may have been lost with the link.
        if self.job(id.job).is_some_and(|job| job.record.standing.is_retimed) {
            return self.announce_limit(now, id);
        }
        if id.epoch >= self.counters.epoch || self.time_limit(now, id).is_none() {
            return;
        }
        let (job, by_node) = (self.job_mut(id.job), left.map(|left| now + left));
        if let Some(live) = job.containers.get_mut(id).and_then(|it| it.live.as_mut()) {
            live.deadline_by_node = by_node;
        }
        if let Some(deadline) = by_node.filter(|_| !job.limits_each_copy() && job.depends_on(id)) {
            job.deadline_by_node = Some((id.attempt, deadline));
        }
        if let Some(limit) = self.time_limit(now, id) {
            self.set_timer(now + limit.left, Timer::TimeLimit(id));
        }
    }

    /// The scheduler or a timer says that the container's time is up.
    pub(crate) fn check_time_limit(&mut self, now: Time, id: ContainerId) {
        let Some(container @ Container { live: Some(live), .. }) = self.container(id) else {
            return;
        };
        let awaits_node =
            id.epoch < self.counters.epoch && !live.confirmed && !self.node(live.node).is_linked();
        let job = &self.jobs[&id.job];
        let renewed = job.deadline(container).filter(|_| job.record.standing.is_retimed);
        match renewed.or(job.deadline_by_node(container)) {
            _ if awaits_node => {}
            Some(deadline) if deadline > now => self.set_timer(deadline, Timer::TimeLimit(id)),
            _ => {
                self.stop(id, Cause::TimeLimit);
                self.run_out_of_time(now, id);
            }
        }
    }

    /// A master's job ends with the first of its containers to reach the limit.
    pub(crate) fn run_out_of_time(&mut self, now: Time, container: ContainerId) {
        let job = &self.jobs[&container.job];
        if job.depends_on(container) && !job.record.submission.work.is_native() {
            let outcome = job.record.out_of_time(now);
            self.end_job(now, container.job, outcome);
        }
    }
}
