//! What jobs really use: meters, timelines, and what those say about the sizes asked for.

use creel_core::NodeId;
use creel_types::node::{Activity, Usage};
use creel_types::{
    ContainerId, Finding, JobId, JobState, Mebibytes, Resources, Sample, Severity, Span, Time,
    counted,
};

use crate::timeline::{Followed, Timeline};
use crate::*;

/// Shorter runs may end before they reach their peak.
const LONG_ENOUGH_TO_JUDGE: Span = Span::seconds(5);
const SAVING_WORTH_A_WORD: Mebibytes = Mebibytes(512);
/// Longer than any pause between two stages.
const IDLE_TOO_LONG: Span = Span::seconds(30);

/// Running sums over a job's live containers.
#[derive(Clone, Default)]
pub(crate) struct Gauge {
    pub now: Sample,
    millicores: u64,
    pub timeline: Timeline,
    pub followed: Followed,
}

impl Gauge {
    pub fn add(&mut self, now: Time, meters: &mut Meters, container: &Container) {
        self.advance(now, meters);
        self.now.granted += container.reserved();
        self.millicores += container.resources.cpu.0;
    }

    pub fn recharge(&mut self, now: Time, meters: &mut Meters, old: Mebibytes, new: Mebibytes) {
        self.advance(now, meters);
        self.now.granted = self.now.granted + new - old;
    }

    pub fn remove(&mut self, now: Time, meters: &mut Meters, container: &Container) {
        self.advance(now, meters);
        self.now.granted -= container.reserved();
        self.millicores -= container.resources.cpu.0;
        self.swap(container.usage.as_deref(), None);
    }

    fn advance(&mut self, now: Time, meters: &mut Meters) {
        *meters = self.meters_at(now, meters);
        self.now.at = now;
    }

    fn meters_at(&self, now: Time, meters: &Meters) -> Meters {
        let more = |total: u64, rate: u64| {
            total.saturating_add(rate.saturating_mul((now - self.now.at).0))
        };
        Meters {
            granted_mb_ms: more(meters.granted_mb_ms, self.now.granted.0),
            used_mb_ms: more(meters.used_mb_ms, self.now.used.0),
            millicore_ms: more(meters.millicore_ms, self.millicores),
            ..*meters
        }
    }

    fn swap(&mut self, old: Option<&Usage>, new: Option<&Usage>) {
        let parts = |usage: Option<&Usage>| {
            let jvm = usage.and_then(|usage| usage.jvm.clone()).unwrap_or_default();
            (usage.map(|usage| usage.memory).unwrap_or_default(), jvm.heap, jvm.gc_time)
        };
        let ((old_used, old_heap, old_gc), (used, heap, gc)) = (parts(old), parts(new));
        self.now.used = self.now.used.saturating_sub(old_used) + used;
        self.now.heap = self.now.heap.saturating_sub(old_heap) + heap;
        self.now.gc_time += gc.saturating_sub(old_gc);
    }
}

impl Cluster {
    pub fn usage_reported(&mut self, now: Time, node: NodeId, readings: Vec<(ContainerId, Usage)>) {
        for (id, usage) in readings {
            if !self.node(node).containers.contains(&id) {
                continue;
            }
            let idle = usage.activity == Activity::Idle;
            self.record_usage(now, id, usage);
            self.revise_reservation(now, id);
            let job = self.job_mut(id.job);
            job.gauge.timeline.add(job.gauge.now);
            job.gauge.followed.sample(&mut job.containers, id, job.gauge.now);
            if idle && job.is_outgrown(&job.containers[id]) {
                self.stop(id, Cause::Outgrown);
            }
        }
    }

    pub(crate) fn record_usage(&mut self, now: Time, id: ContainerId, usage: Usage) {
        let job = self.jobs.get_mut(&id.job).expect("a live container has a job");
        let Some(Container { live: Some(live), usage: last, .. }) = job.containers.get_mut(id)
        else {
            return;
        };
        if usage.activity != Activity::Idle {
            live.active = now;
        }
        if last.as_ref().is_none_or(|last| usage.peak_memory > last.peak_memory) {
            live.peaked = now;
        }
        let meters = &mut job.record.meters;
        meters.peak_container = meters.peak_container.max(usage.peak_memory);
        job.gauge.advance(now, meters);
        job.gauge.swap(last.as_deref(), Some(&usage));
        let node = &mut self.nodes[live.node.0 as usize];
        node.used =
            node.used.saturating_sub(last.as_ref().map(|last| last.memory).unwrap_or_default())
                + usage.memory;
        **last.get_or_insert_default() = usage;
    }

    /// Stores the meters that have moved, and prunes the history. Call it every few seconds.
    pub fn checkpoint(&mut self, now: Time) {
        let leaves = self
            .scheduler
            .queues(now)
            .into_iter()
            .filter(|queue| queue.is_leaf && queue.held_idle_mb_s > 0);
        let meters = leaves.map(|queue| (queue.path, queue.held_idle_mb_s)).collect();
        if self.counters.held_idle_mb_s != meters {
            self.counters.held_idle_mb_s = meters;
            self.has_unsaved_counters = true;
            let holds = self
                .nodes()
                .filter_map(|(id, _)| self.scheduler.node(id))
                .flat_map(|node| node.holds);
            holds
                .map(|hold| hold.job)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|job| self.read_held_meter(now, job));
        }
        self.sizer.save_history();
        self.prune(now);
    }

    pub(crate) fn read_held_meter(&mut self, now: Time, id: JobId) {
        let reading = self.scheduler.job(now, id).map(|status| status.held_idle_mb_s);
        if let Some(reading) =
            reading.filter(|&reading| reading != self.jobs[&id].record.meters.held_idle_mb_s)
        {
            self.job_to_save(id).record.meters.held_idle_mb_s = reading;
        }
    }

    /// As a job settles: keeps the growth that it needed, and says if it asked for far too much.
    pub(crate) fn review_sizes(&mut self, id: JobId) {
        let job = self.job_mut(id);
        if job.record.state() != JobState::Succeeded {
            let record = job.record.clone();
            return self.remember_sizes(&record);
        }
        // Growth carried over from an earlier run is not this run's if it stayed well below it.
        let unseen_peak = job.unseen_peak();
        let needed = |growth: &Growth| {
            let mut of_shape = job.containers.iter().filter(|it| it.asked_memory == growth.asked);
            unseen_peak.is_some_and(|peak| peak * 2 > growth.asked)
                || of_shape.any(|it| {
                    it.resources.memory < growth.memory || it.peak_memory() * 2 > growth.asked
                })
        };
        job.record.growth =
            job.record.growth.iter().filter(|growth| needed(growth)).cloned().collect();
        if let Some(finding) = job.over_provisioning() {
            job.record.add_finding(finding);
        }
        let record = job.record.clone();
        self.remember_sizes(&record);
    }
}

impl Job {
    /// Its meters as they stand, which is ahead of those in its record.
    pub fn meters(&self, now: Time) -> Meters {
        self.gauge.meters_at(now, &self.record.meters)
    }

    fn workers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.containers().filter(|container| container.role != Role::Master)
    }

    /// The most that a worker may have used before it left memory.
    fn unseen_peak(&self) -> Option<Mebibytes> {
        self.may_have_shed.then_some(self.record.meters.peak_container)
    }

    fn over_provisioning(&self) -> Option<Finding> {
        let ran = |it: &Container| Some(it.end.as_ref()?.at - it.started?);
        // A run that had trouble may have stopped short of its peak, and one that was right-sized
        // has already had what a smaller request would give.
        if !self.record.growth.is_empty()
            || self.savings(self.gauge.now.at).saved_mb_ms > 0
            || self
                .record
                .findings
                .iter()
                .any(|it| it.is_about_memory() || it.code == Finding::TASK_FAILED)
            || self.workers().filter_map(ran).max()? < LONG_ENOUGH_TO_JUDGE
        {
            return None;
        }
        let asked = self.workers().map(|it| it.asked_memory).min()?;
        let peaks = self.workers().map(Container::peak_memory).chain(self.unseen_peak());
        let peak = peaks.max().filter(|peak| peak.0 > 0)?;
        let with_margin = |used: Mebibytes| Mebibytes((used.0 * 3 / 2).next_multiple_of(128));
        if peak * 3 > asked || asked.saturating_sub(with_margin(peak)) < SAVING_WORTH_A_WORD {
            return None;
        }
        let jvms = self.workers().filter_map(|it| it.usage.as_ref()?.jvm.as_ref());
        let heap = jvms.map(|jvm| (jvm.peak_heap, jvm.max_heap)).max();
        let fix = match (self.record.submission.work.kind(), heap) {
            (Work::SPARK, Some((peak, present))) => {
                // Overhead stays as it is, so only the heap can be saved.
                let enough = with_margin(peak).max(Mebibytes(512));
                if present.saturating_sub(enough) * 2 < SAVING_WORTH_A_WORD {
                    return None;
                }
                format!("--conf spark.executor.memory={}", enough.as_setting())
            }
            _ if self.record.submission.work.is_native() => {
                format!("--memory {}", with_margin(peak).as_setting())
            }
            _ => format!("Ask for containers of {}", with_margin(peak).as_setting()),
        };
        let message = format!(
            "No container used more than {peak} of the {asked} that each asked for; smaller ones would start sooner."
        );
        Some(Finding::new(Finding::OVER_PROVISIONED, Severity::Info, message, fix))
    }

    /// A YARN job whose workers have all had nothing to do for a while.
    pub fn idleness(&self, now: Time) -> Option<Finding> {
        let workers = self.live().filter(|container| container.role == Role::Worker);
        let (mut count, mut held, mut active) = (0, Resources::default(), Time::default());
        for worker in workers {
            worker.usage.as_ref().filter(|usage| usage.activity == Activity::Idle)?;
            (count, active) = (count + 1, active.max(worker.live.as_ref()?.active));
            held += &worker.resources;
        }
        let idle_for = Some(now - active).filter(|&span| count > 0 && span >= IDLE_TOO_LONG)?;
        let cost = held.memory.0 * idle_for.0 / Span::minutes(1).0 / 1024;
        let message = format!(
            "It holds {} ({held}) and has run nothing on them for {idle_for}, at a cost of {cost} GB-minutes.",
            counted(count, "executor")
        );
        let fix = "Stop it, or let it give idle executors back: --conf spark.dynamicAllocation.enabled=true. \
                   A barrier stage (as in XGBoost) also waits like this when it has more tasks than executors × cores ÷ spark.task.cpus.";
        Some(Finding::new("idle-executors", Severity::Warning, message, fix))
    }
}
