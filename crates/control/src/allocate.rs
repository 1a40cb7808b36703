//! A master's heartbeat: requests and releases in, grants and exits out, each exactly once.

use std::collections::{BTreeMap, BTreeSet};

use creel_core::{Event, NodeId, RequestId};
use creel_types::{ContainerId, JobId, Time};

use crate::words::check_words;
use crate::*;

/// More than a cluster has hosts and racks.
const MOST_BLACKLISTED: usize = 50_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Heartbeat {
    /// That of the last reply the master got; 0 after registering.
    pub response_id: i32,
    pub asks: Vec<AskRow>,
    pub releases: Vec<ContainerId>,
    /// Hosts or racks.
    pub blacklist_additions: Vec<String>,
    pub blacklist_removals: Vec<String>,
    pub progress: f32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Allocation {
    pub response_id: i32,
    pub granted: Vec<(ContainerId, AskKey)>,
    pub ended: Vec<ContainerId>,
    /// Nodes of `granted` that the master has no token for yet.
    pub new_nodes: Vec<NodeId>,
    /// Soon to be preempted.
    pub warned: Vec<ContainerId>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MasterError {
    /// The master should give up.
    #[error("{0}")]
    Gone(String),
    #[error("the manager does not know this master; register again")]
    NotRegistered,
    #[error("a heartbeat came with response id {got}, but {expected} was expected")]
    OutOfStep { expected: i32, got: i32 },
    /// Its job has been failed, since the master would otherwise wait for ever.
    #[error(transparent)]
    Impossible(Refused),
}

fn following(response_id: i32) -> i32 {
    response_id.wrapping_add(1) & i32::MAX
}

impl Cluster {
    /// Takes a heartbeat in; a repeated one changes nothing. After a [`step`](Self::step),
    /// [`reply`](Self::reply) has the answer.
    pub fn heartbeat(
        &mut self,
        now: Time,
        job: JobId,
        attempt: u32,
        beat: Heartbeat,
    ) -> Result<(), MasterError> {
        let master = self.master_of(job, attempt)?;
        if !master.registered {
            return Err(MasterError::NotRegistered);
        }
        let repeated = master.heard == Some(beat.response_id);
        let expected = master.last_reply.as_ref().map_or(0, |reply| reply.response_id);
        if !repeated && beat.response_id != expected {
            return Err(MasterError::OutOfStep { expected, got: beat.response_id });
        }
        self.await_master(now, job);
        if repeated {
            return Ok(());
        }
        self.take_in(now, job, attempt, beat).inspect_err(|error| {
            if let MasterError::Impossible(refused) = error {
                self.end_job(now, job, Outcome::refused(now, refused));
            }
        })
    }

    /// The answer to the heartbeat with this id. With `may_wait`, `None` while the master has
    /// requests open and there is nothing to tell it.
    pub fn reply(
        &mut self,
        id: JobId,
        attempt: u32,
        response_id: i32,
        may_wait: bool,
    ) -> Result<Option<Allocation>, MasterError> {
        let latest_change = self.node_changes.latest();
        let master = self.master_of(id, attempt)?;
        if master.heard != Some(response_id) {
            return Err(MasterError::OutOfStep {
                expected: master.heard.unwrap_or(0),
                got: response_id,
            });
        }
        let response_id = following(response_id);
        if let Some(sent) =
            master.last_reply.as_ref().filter(|sent| sent.response_id == response_id)
        {
            return Ok(Some(sent.clone()));
        }
        if may_wait
            && master.grants.is_empty()
            && master.exits.is_empty()
            && master.node_changes_told == latest_change
            && master.asks.open().next().is_some()
        {
            return Ok(None);
        }
        let told = std::mem::replace(&mut master.node_changes_told, latest_change);
        let updated_nodes = self.node_changes.after(told);
        let Job { master: Some(master), containers, .. } = self.job_mut(id) else {
            unreachable!("it was found above")
        };
        let mut reply = Allocation {
            response_id,
            ended: std::mem::take(&mut master.exits),
            ..Allocation::default()
        };
        for (container, request) in std::mem::take(&mut master.grants) {
            let node = containers[container].live.as_ref().map(|live| live.node);
            reply.new_nodes.extend(node.filter(|&node| master.known_nodes.insert(node)));
            reply.granted.push((container, master.asks.key(request).clone()));
        }
        reply.warned = master.warned.iter().copied().collect();
        master.updated_nodes = updated_nodes;
        master.last_reply = Some(reply.clone());
        Ok(Some(reply))
    }

    fn take_in(
        &mut self,
        now: Time,
        job: JobId,
        attempt: u32,
        beat: Heartbeat,
    ) -> Result<(), MasterError> {
        let master = self.master_of(job, attempt)?;
        master.heard = Some(beat.response_id);
        master.progress = if beat.progress.is_nan() { 0.0 } else { beat.progress.clamp(0.0, 1.0) };
        let mut in_flight = BTreeMap::new();
        master.grants.iter().for_each(|&(_, request)| *in_flight.entry(request).or_default() += 1);
        let changed = master.asks.update(beat.asks, &in_flight).map_err(MasterError::Impossible)?;

        let blacklist_changed =
            !(beat.blacklist_additions.is_empty() && beat.blacklist_removals.is_empty());
        master.blacklist.extend(beat.blacklist_additions);
        for place in &beat.blacklist_removals {
            master.blacklist.remove(place);
        }
        if blacklist_changed {
            check_words("blacklisted place", &master.blacklist, MOST_BLACKLISTED)
                .map_err(MasterError::Impossible)?;
        }

        // A new heartbeat proves that the last reply arrived.
        let told = master.last_reply.iter().flat_map(|reply| &reply.ended);
        let confirmed = told.filter_map(|id| master.unconfirmed_exits.remove_entry(id)).collect();
        self.file_workers(job, confirmed);
        beat.releases
            .into_iter()
            .filter(|id| id.job == job && id.attempt <= attempt)
            .for_each(|id| self.release(id));
        if blacklist_changed || self.has_unvetted_nodes(job) {
            self.send_blacklist(now, job);
        }
        self.send_requests(now, job, changed).map_err(MasterError::Impossible)
    }

    fn release(&mut self, id: ContainerId) {
        let from_before_restart = id.epoch < self.counters.epoch;
        let job = self.job_mut(id.job);
        match (job.containers.get(id).map(|container| container.role), &mut job.master) {
            (Some(Role::Worker), _) => self.stop(id, Cause::Released),
            (None, Some(master)) if from_before_restart => drop(master.released_unseen.insert(id)),
            _ => {}
        }
    }

    pub(crate) fn send_requests(
        &mut self,
        now: Time,
        id: JobId,
        requests: BTreeSet<RequestId>,
    ) -> Result<(), Refused> {
        let job @ Job { master: Some(master), record, .. } = &self.jobs[&id] else {
            return Ok(());
        };
        for request_id in requests {
            let mut request = master.asks.request(request_id);
            if record.standing.is_paused {
                request.count = 0;
            }
            request.resources = self.room_for(job, &request.resources);
            request.label = request.label.or_else(|| record.submission.label.clone());
            if request.relax_locality && request.hosts.is_empty() && request.racks.is_empty() {
                let keepers = self.images.hosts_for(&record.submission, &self.nodes);
                request.hosts = keepers.into_iter().map(|host| (host, request.count)).collect();
            }
            self.scheduler.apply(now, Event::Requested { job: id, id: request_id, request })?;
        }
        Ok(())
    }

    fn has_unvetted_nodes(&self, job: JobId) -> bool {
        let Job { master: Some(master), record, .. } = &self.jobs[&job] else { return false };
        master.nodes_vetted != self.node_count() && record.submission.needed_capability().is_some()
    }

    /// The nodes that its master names, and those that lack what its workers need.
    fn send_blacklist(&mut self, now: Time, job: JobId) {
        let Job { master: Some(master), record, .. } = &self.jobs[&job] else { return };
        let needed = record.submission.needed_capability();
        let is_avoided = |node: &Node| {
            let places = [&node.record.info.host, &node.record.info.rack];
            places.iter().any(|place| master.blacklist.contains(*place))
                || needed.is_some_and(|capability| !node.has(capability))
        };
        let nodes = self.nodes().filter(|(_, node)| is_avoided(node)).map(|(id, _)| id).collect();
        self.tell_scheduler(now, Event::Blacklisted { job, nodes });
        let vetted = self.node_count();
        self.job_mut(job).master.iter_mut().for_each(|master| master.nodes_vetted = vetted);
    }

    pub(crate) fn worker_ended(&mut self, id: ContainerId, node: NodeId) {
        if let Some(master) = &mut self.job_mut(id.job).master {
            master.warned.remove(&id);
            master.exits.push(id);
            master.unconfirmed_exits.insert(id, node);
        }
    }

    pub(crate) fn set_warned(&mut self, id: ContainerId, warned: bool) {
        if let Some(job) = self.jobs.get_mut(&id.job).filter(|job| job.depends_on(id))
            && let Some(master) = &mut job.master
        {
            match warned {
                true => master.warned.insert(id),
                false => master.warned.remove(&id),
            };
        }
    }
}
