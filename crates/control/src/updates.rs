//! Changing a live job's queue, priority and time limit.

use creel_core::{Adoption, Event, Rejected};
use creel_types::node::capability;
use creel_types::{ContainerId, JobId, Resources, Span, Time};

use crate::cluster::Timer;
use crate::*;

#[derive(Debug, Clone, Default)]
pub struct Update {
    pub queue: Option<String>,
    pub priority: Option<i32>,
    pub time_limit: Option<Span>,
    /// A longer limit may keep room that another job was promised.
    pub may_delay_others: bool,
}

impl Cluster {
    /// Does all of it or none.
    pub fn update(&mut self, now: Time, id: JobId, update: Update) -> Result<(), Refused> {
        let is_out_of_line = self.live_job(id)?.record.is_out_of_line();
        // The scheduler judges a change, and no round comes between these two.
        if is_out_of_line {
            self.enter_line(now, id);
        }
        let updated = self.update_in_line(now, id, update);
        if is_out_of_line {
            self.leave_line(now, id);
        }
        updated
    }

    pub fn move_job(&mut self, now: Time, job: JobId, queue: String) -> Result<(), Refused> {
        self.update(now, job, Update { queue: Some(queue), ..Update::default() })
    }

    pub fn set_priority(&mut self, now: Time, job: JobId, priority: i32) -> Result<(), Refused> {
        self.update(now, job, Update { priority: Some(priority), ..Update::default() })
    }

    fn update_in_line(&mut self, now: Time, job: JobId, update: Update) -> Result<(), Refused> {
        let old = self.jobs[&job].record.submission.time_limit;
        let new = update.time_limit.filter(|&new| Some(new) != old);
        new.map_or(Ok(()), |limit| self.check_new_limit(now, job, limit, &update))?;
        if let Some(queue) = update.queue {
            // The new queue is to judge the new limit.
            let limit = |limit| Event::TimeLimitChanged { job, limit };
            let swap = old.zip(new);
            swap.inspect(|&(_, new)| self.tell_scheduler(now, limit(new)));
            if let Err(rejected) = self.scheduler.apply(now, Event::Moved { job, queue }) {
                swap.inspect(|&(old, _)| self.tell_scheduler(now, limit(old)));
                return Err(rejected.into());
            }
            self.job_to_save(job).record.submission.queue =
                self.scheduler.job(now, job).map(|status| status.queue);
        }
        if let Some(priority) = update.priority {
            self.tell_scheduler(now, Event::PriorityChanged { job, priority });
            self.job_to_save(job).record.submission.priority = priority;
        }
        new.inspect(|&limit| self.retime(now, job, limit));
        Ok(())
    }

    fn check_new_limit(
        &self,
        now: Time,
        id: JobId,
        asked: Span,
        update: &Update,
    ) -> Result<(), Refused> {
        let job = &self.jobs[&id];
        if asked == Span::ZERO {
            return Err(Refused::new("bad-job", "a time limit of zero lets nothing run; raise it"));
        }
        let queue = update.queue.as_deref().unwrap_or(job.record.queue());
        if let Some(queue) = self.scheduler.queue(now, queue)
            && let Some(limit) = queue.settings.max_time_limit.filter(|&limit| asked > limit)
        {
            return Err(Rejected::TimeLimitTooLong { queue: queue.path, asked, limit }.into());
        }
        if job.record.submission.time_limit.is_none_or(|old| asked < old) {
            return Ok(());
        }
        let running = job.live().filter(|it| !it.is_stopping());
        running.filter_map(|it| self.node_of(it)).try_for_each(|node_id| {
            let node = self.node(node_id);
            let holds = self.scheduler.node(node_id).into_iter().flat_map(|it| it.holds);
            let obstacle = match holds.map(|hold| hold.job).find(|&holder| holder != id) {
                _ if !node.is_linked() => "is out of touch; try again once it is back".into(),
                _ if node.has(capability::NATIVE) && !node.has(capability::RETIME) => {
                    "cannot lengthen a running container's limit; upgrade its agent".into()
                }
                Some(holder) if !update.may_delay_others => format!(
                    "is held for job {holder}, which counts on the old limit; an administrator may \
                     still raise it"
                ),
                _ => return Ok(()),
            };
            let message = format!("job {id} runs on {}, which {obstacle}", node.name);
            Err(Refused::new("limit-is-fixed", message))
        })
    }

    fn retime(&mut self, now: Time, id: JobId, limit: Span) {
        self.tell_scheduler(now, Event::TimeLimitChanged { job: id, limit });
        let job = self.job_to_save(id);
        let is_longer =
            job.record.submission.time_limit.replace(limit).is_some_and(|it| it < limit);
        job.record.standing.is_retimed = true;
        let running = job.live().filter(|it| !it.is_stopping()).map(|it| it.id);
        for container in Vec::from_iter(running) {
            if is_longer {
                self.book_anew(now, container);
            }
            self.announce_limit(now, container);
        }
    }

    /// Has the container's node, and a timer, keep the limit that its job has now.
    pub(crate) fn announce_limit(&mut self, now: Time, container: ContainerId) {
        let node = self.container(container).and_then(|it| self.node_of(it));
        let Some((node, limit)) = node.zip(self.time_limit(now, container)) else { return };
        self.set_timer(now + limit.left, Timer::TimeLimit(container));
        if self.node(node).has(capability::RETIME) {
            self.outbox.effects.push(Effect::Retime { node, container });
        }
    }

    /// The scheduler fixes a container's deadline as it books it.
    fn book_anew(&mut self, now: Time, id: ContainerId) {
        let Some(container @ Container { live: Some(live), .. }) = self.container(id) else {
            return;
        };
        let adoption = Adoption {
            job: id.job,
            node: live.node,
            resources: Resources { memory: container.reserved(), ..(*container.resources).clone() },
            role: container.role.for_scheduler(),
            started: container.granted,
        };
        self.tell_scheduler(now, Event::ContainerEnded { grant: live.grant, replace: false });
        let grant = self.scheduler.adopt(now, adoption).expect("it knows the job and the node");
        self.container_mut(id).and_then(|it| it.live.as_mut()).into_iter().for_each(|live| {
            live.grant = grant;
        });
        self.set_warned(id, false);
    }
}
