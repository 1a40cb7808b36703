//! Storing ended containers, and keeping a long job's past from filling memory.

use creel_core::NodeId;
use creel_types::{ContainerId, JobId};

use crate::*;

/// Once a job has had so many containers, its ended workers leave memory, unless they failed.
const WORKERS_KEPT: u32 = 100;
/// Keeps one record well below what a store takes.
const WORKERS_A_RECORD: usize = 256;

impl Cluster {
    /// Stores an ended container, and lets its node forget it.
    pub(crate) fn file_exit(&mut self, id: ContainerId) {
        let Some(container) = self.container(id).cloned() else { return };
        let node = self.find_node(&container.node);
        self.outbox.effects.extend(node.map(|node| Effect::Acknowledge { node, container: id }));
        self.outbox.writes.push(Write::Container(Box::new(container)));
    }

    /// For workers whose master has confirmed hearing of their end.
    pub(crate) fn file_workers(&mut self, job: JobId, ended: Vec<(ContainerId, NodeId)>) {
        let (epoch, entry) = (self.counters.epoch, self.job_mut(job));
        let is_long = entry.last_container > WORKERS_KEPT;
        // One of an earlier epoch would be adopted again if its node reported it twice.
        let may_leave = |id: ContainerId| is_long && id.epoch == epoch;
        if is_long {
            for stored in std::mem::take(&mut entry.stored_workers) {
                entry.shed(stored);
            }
        } else {
            entry
                .stored_workers
                .extend(ended.iter().map(|&(id, _)| id).filter(|id| id.epoch == epoch));
        }
        for ended in ended.chunks(WORKERS_A_RECORD) {
            let mut runs = Vec::new();
            for &(id, node) in ended {
                match may_leave(id).then(|| self.job_mut(job).shed(id)).flatten() {
                    Some(worker) => {
                        self.outbox.effects.push(Effect::Acknowledge { node, container: id });
                        Run::extend(&mut runs, worker);
                    }
                    None => self.file_exit(id),
                }
            }
            self.outbox.writes.extend((!runs.is_empty()).then_some(Write::Workers(runs)));
        }
    }
}

impl Job {
    /// Takes the worker out of memory, unless its end may yet explain the job's.
    fn shed(&mut self, id: ContainerId) -> Option<Container> {
        let end = self.containers.get(id)?.end.as_deref()?;
        if end.error.is_some() || matches!(end.cause, Cause::OutOfMemory { .. }) {
            return None;
        }
        let worker = self.containers.remove(id)?;
        if self.with_output.len() > 2 * self.containers.len() {
            self.with_output.retain(|&(_, id)| self.containers.get(id).is_some());
        }
        self.may_have_shed = true;
        Some(worker)
    }
}
