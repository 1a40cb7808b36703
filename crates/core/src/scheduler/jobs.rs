//! The events of a job's life.

use std::collections::BTreeSet;

use creel_types::{JobId, Span, Time};

use super::Scheduler;
use super::requests::Want;
use crate::state::history::HistoryKey;
use crate::state::jobs::{Held, Job, Stage};
use crate::state::room::Room;
use crate::state::shapes::SizeKey;
use crate::state::table::{AskId, JobSlot, QueueId};
use crate::state::tenants::{Tenancy, TenantId};
use crate::{Adoption, Demand, GrantId, JobSpec, NodeId, Rejected, RequestId};

impl Scheduler {
    pub(super) fn submit(&mut self, id: JobId, spec: JobSpec) -> Result<(), Rejected> {
        if self.slots.contains_key(&id) {
            return Err(Rejected::DuplicateJob(id));
        }
        self.refresh_limits();
        let route = match self.find_route(&spec) {
            Err(_) if spec.restored => self.fallback_route(),
            route => route?,
        };
        let settings = &self.queues[route.nearest()].settings;
        let want = Want::first(&spec.demand, spec.gang, settings);
        if !spec.restored {
            self.check_entry(route.nearest(), &spec.user, &spec.groups, None)?;
            self.check_time_limit(route.nearest(), spec.time_limit)?;
            want.iter().try_for_each(|want| self.check_feasible(route.nearest(), want))?;
        }
        let queue = self.take_route(route)?;
        let has_started = matches!(spec.demand, Demand::Started { .. });
        let since = spec.submitted;
        let job = self.new_job(id, spec, queue, has_started);
        let slot = self.jobs.insert(job);
        self.slots.insert(id, slot);
        self.count_job(slot, 1);
        self.begin(slot, want, since, has_started);
        Ok(())
    }

    fn new_job(&mut self, id: JobId, spec: JobSpec, queue: QueueId, has_started: bool) -> Job {
        let account = self.join_account(queue, &spec.user);
        let is_admitted = has_started || self.job_limit(account).is_none();
        let settings = &self.queues[queue].settings;
        let time_limit =
            spec.time_limit.or(settings.default_time_limit).or(settings.max_time_limit);
        let history = HistoryKey::new(&spec.user, &spec.name);
        let mut held = (spec.held_idle_mb_s > 0).then(Box::<Held>::default);
        held.iter_mut().for_each(|held| held.recall(spec.held_idle_mb_s));
        Job {
            id,
            queue,
            account,
            charged: Room::ZERO,
            held,
            asks: Default::default(),
            masters: Vec::new(),
            placeholders: Vec::new(),
            workers: 0,
            priority: settings
                .default_priority
                .filter(|_| spec.priority == 0)
                .unwrap_or(spec.priority),
            submitted: spec.submitted,
            started: None,
            time_limit,
            predicted: self.history.predict(history, time_limit),
            usual: self.history.of_job(history).unwrap_or_default(),
            last_life: None,
            placeholders_expire: Time(0),
            history,
            groups: spec.groups.into(),
            blacklist: BTreeSet::new(),
            stage: if is_admitted { Stage::Admitted } else { Stage::Backlogged },
            lost_hold: None,
            is_native: matches!(spec.demand, Demand::Native(_) | Demand::Started { native: true }),
            is_gang: spec.gang,
            is_preemptible: spec.preemptible,
            is_spread: spec.spread,
            is_restored: spec.restored,
            was_requeued: false,
            awaits_admit: false,
        }
    }

    fn begin(&mut self, slot: JobSlot, want: Option<Want>, since: Time, has_started: bool) {
        let job = &mut self.jobs[slot];
        job.awaits_admit = want.is_none() && !has_started && !job.is_native;
        match want {
            Some(want) => self.add_ask(slot, want, since),
            None if has_started => _ = self.mark_started(slot, self.now),
            None => self.agenda.to_convert.push(slot),
        }
    }

    pub(super) fn restart(&mut self, slot: JobSlot, demand: Demand) {
        self.withdraw_all(slot);
        self.count_job(slot, -1);
        self.jobs[slot].started = None;
        self.jobs[slot].blacklist.clear();
        self.count_job(slot, 1);
        let job = &self.jobs[slot];
        let want = Want::first(&demand, job.is_gang, &self.queues[job.queue].settings);
        self.begin(slot, want, job.submitted, matches!(demand, Demand::Started { .. }));
    }

    pub(super) fn end_job(&mut self, id: JobId, succeeded: bool) {
        let Some(slot) = self.slots.remove(&id) else { return };
        self.withdraw_all(slot);
        self.count_job(slot, -1);
        let job = &mut self.jobs[slot];
        job.stage = Stage::Ended;
        job.awaits_admit = false;
        if let (true, Some(started)) = (succeeded, job.started) {
            let life = job.last_life.filter(|_| job.is_array()).unwrap_or(self.now - started);
            self.history.record_job(job.history, life);
        }
        self.forget_if_done(slot);
        self.admit_backlog();
    }

    pub(super) fn withdraw_all(&mut self, slot: JobSlot) {
        while let Some(&ask) = self.jobs[slot].asks.last() {
            self.remove_ask(ask);
        }
        self.release_placeholders(slot);
    }

    /// What an end touches is rarely in the cache, so it is sent for now and booked later.
    pub(super) fn note_end(&mut self, grant: GrantId, replace: bool) {
        self.tenants.prefetch_list(grant.node());
        self.nodes.prefetch(grant.node());
        self.agenda.ends.push((grant, replace));
    }

    /// Takes the containers that have ended off the books. Only a caller that reads the books
    /// straight after such an event need call this.
    pub fn book_ends(&mut self) {
        if self.agenda.ends.is_empty() {
            return;
        }
        let mut ends = std::mem::take(&mut self.agenda.ends);
        self.prefetch_for(ends.iter().map(|(grant, _)| grant.tenant));
        ends.drain(..).for_each(|(grant, replace)| self.end_container(grant, replace));
        self.agenda.ends = ends;
    }

    /// Each pass reads what the one before it sent for, so that the waits for memory overlap.
    fn prefetch_for(&self, ids: impl Iterator<Item = TenantId> + Clone) {
        for id in ids.clone() {
            self.tenants.prefetch(id);
            self.nodes.prefetch_hold(id.node);
        }
        let tenants = ids.filter_map(|id| self.tenants.get(id));
        tenants.clone().for_each(|it| self.jobs.prefetch_bytes(it.job, Job::BUSY_BYTES));
        for job in tenants.map(|it| &self.jobs[it.job]) {
            self.accounts.prefetch_bytes(job.account, 1);
            self.queues.prefetch(job.queue);
        }
    }

    fn end_container(&mut self, grant: GrantId, replace: bool) {
        let Some(id) = self.tenant_of(grant) else { return };
        let tenant = &self.tenants[id];
        let (slot, life) = (tenant.job, self.now - tenant.started);
        self.history.record_container(life);
        self.jobs[slot].last_life = Some(life);
        if replace {
            self.keep_room_of(id);
        }
        self.remove_tenant(id);
        self.forget_if_done(slot);
    }

    /// Books a container that is already running, even beyond its node's or queue's limit.
    pub fn adopt(&mut self, now: Time, container: Adoption) -> Result<GrantId, Rejected> {
        self.book_ends();
        let Adoption { job, node, mut resources, role, started } = container;
        let slot = self.slot(job)?;
        self.nodes.get(node).ok_or(Rejected::UnknownNode(node))?;
        self.advance(now);
        if self.jobs[slot].stage == Stage::Backlogged {
            self.admit(slot);
        }
        resources.extras.retain(|name, _| self.units.knows(name));
        let is_native = self.jobs[slot].is_native;
        let size = self.acquire_size(SizeKey { resources, label: None, is_native, role });
        let tenant = self.add_tenant(slot, size, node, Tenancy::Running, started.min(self.now));
        self.sizes.release(size);
        let host = &mut self.nodes[node];
        host.may_be_overfull |= !Room::ZERO.fits_in(&host.free);
        self.queues.for_lineage(self.jobs[slot].queue, |queue, _| {
            queue.may_be_overfull |= !queue.charged.fits_in(&queue.limits.maximum);
        });
        Ok(self.grant_id(tenant))
    }

    pub(super) fn blacklist(&mut self, slot: JobSlot, nodes: BTreeSet<NodeId>) {
        if self.jobs[slot].blacklist == nodes {
            return;
        }
        for placeholder in self.jobs[slot].placeholders.clone() {
            if nodes.contains(&placeholder.node) {
                self.remove_tenant(placeholder);
            }
        }
        self.jobs[slot].blacklist = nodes;
        self.jobs[slot].asks.clone().into_iter().for_each(|ask| self.reconsider(ask));
    }

    pub(super) fn move_job(&mut self, slot: JobSlot, name: &str) -> Result<(), Rejected> {
        self.refresh_limits();
        let (to, job) = (self.find_leaf(name)?, &self.jobs[slot]);
        if to == job.queue {
            return Ok(());
        }
        let (user, old_account) = (self.accounts[job.account].user.clone(), job.account);
        self.check_move(slot, &user, to)?;
        self.jobs[slot].asks.clone().into_iter().for_each(|ask| self.release_holds(ask));
        self.leave_line_job(slot);
        self.count_job(slot, -1);
        let job = &self.jobs[slot];
        let (running, containers) = (job.running(), job.containers() as i32);
        let held = job.charged - running;
        let masters: Room = job.masters.iter().map(|&master| self.cost_of(master)).sum();
        self.charge(slot, -running, -containers);
        self.charge_held(slot, -held, -held);
        self.charge_masters(slot, -masters);
        self.jobs[slot].account = self.join_account(to, &user);
        self.jobs[slot].queue = to;
        self.charge(slot, running, containers);
        self.charge_held(slot, held, held);
        self.charge_masters(slot, masters);
        if self.jobs[slot].started.is_none() && self.job_limit(self.jobs[slot].account).is_some() {
            self.jobs[slot].stage = Stage::Backlogged;
        }
        self.count_job(slot, 1);
        self.leave_account(old_account);
        self.line_up_job(slot);
        self.admit_backlog();
        Ok(())
    }

    fn check_move(&self, slot: JobSlot, user: &str, to: QueueId) -> Result<(), Rejected> {
        let job = &self.jobs[slot];
        self.check_entry(to, user, &job.groups, Some(job.queue))?;
        self.check_time_limit(to, job.time_limit)?;
        job.asks.iter().try_for_each(|&ask| self.check_feasible(to, &self.want_of(ask)))?;
        let has: Room = job.running() + job.placeholders.iter().map(|&it| self.cost_of(it)).sum();
        let new_to_it = self.queues.lineage(to).filter(|&id| !self.queues.is_within(job.queue, id));
        match new_to_it.map(|id| &self.queues[id]).find(|queue| !has.fits_in(&queue.headroom())) {
            Some(queue) => Err(Rejected::LargerThanQueue {
                queue: queue.path.clone(),
                asked: self.units.resources(&has).into(),
                limit: self.units.resources(&queue.headroom().least(&self.known)).into(),
            }),
            None => Ok(()),
        }
    }

    pub(super) fn prioritize(&mut self, slot: JobSlot, priority: i32) {
        self.leave_line_job(slot);
        self.count_job(slot, -1);
        let job = &mut self.jobs[slot];
        let holds = &mut self.queues[job.queue].holds;
        for &node in job.asks.iter().flat_map(|&ask| self.asks[ask].held_nodes()) {
            holds.remove(&(job.priority, node));
            holds.insert((priority, node));
        }
        job.priority = priority;
        self.count_job(slot, 1);
        self.line_up_job(slot);
    }

    pub(super) fn set_time_limit(&mut self, slot: JobSlot, limit: Span) {
        self.leave_line_job(slot);
        self.jobs[slot].time_limit = Some(limit);
        self.line_up_job(slot);
    }

    pub(super) fn recall_run(&mut self, user: &str, name: &str, run_time: Span) {
        self.history.record_job(HistoryKey::new(user, name), run_time);
        self.history.record_container(run_time);
    }

    pub(super) fn ask_for(&self, slot: JobSlot, request: RequestId) -> Option<AskId> {
        self.jobs[slot].asks.iter().copied().find(|&ask| self.asks[ask].request == request)
    }
}
