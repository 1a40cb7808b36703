//! Recounts the books from the containers and holds alone, and checks the rules they must keep.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use super::Scheduler;
use crate::state::jobs::Stage;
use crate::state::room::Room;
use crate::state::table::{AccountId, Id, JobSlot, QueueId};
use crate::state::tenants::Tenancy;
use crate::{Blocked, Role, Violation};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Count {
    running: Room,
    held: Room,
    idle: Room,
    unfunded: Room,
    masters: Room,
    containers: u32,
    jobs: u32,
    admitted: u32,
    started: u32,
}

impl Count {
    fn add(&mut self, other: &Count) {
        self.running += other.running;
        self.held += other.held;
        self.idle += other.idle;
        self.unfunded += other.unfunded;
        self.masters += other.masters;
        self.containers += other.containers;
        self.jobs += other.jobs;
        self.admitted += other.admitted;
        self.started += other.started;
    }
}

#[derive(Default)]
struct Report(Vec<Violation>);

impl Report {
    fn require(&mut self, is_so: bool, kind: &str, name: impl Display, problem: &str) {
        if !is_so {
            self.0.push(Violation(format!("{kind} {name} {problem}")));
        }
    }

    fn compare<T: PartialEq + Debug>(
        &mut self,
        kind: &str,
        name: impl Display,
        booked: T,
        counted: T,
    ) {
        if booked != counted {
            self.require(
                false,
                kind,
                name,
                &format!("has {booked:?} booked but {counted:?} counted"),
            );
        }
    }
}

impl Scheduler {
    /// Recounts the books from scratch, in tests and on a live cluster.
    pub fn audit(&self) -> Vec<Violation> {
        let mut report = Report::default();
        let jobs = self.audit_nodes(&mut report);
        self.audit_charges(jobs, &mut report);
        self.audit_asks(&mut report);
        report.0
    }

    fn audit_nodes(&self, report: &mut Report) -> BTreeMap<JobSlot, Count> {
        let mut jobs = BTreeMap::<JobSlot, Count>::new();
        let (mut open, mut tenants, mut holds) = (Room::ZERO, 0, 0);
        for (id, node) in self.nodes.iter() {
            let (name, mut free) = (&node.spec.name, node.capacity);
            for (it, tenant) in self.tenants.on(id) {
                let cost = self.cost_of(it);
                let count = jobs.entry(tenant.job).or_default();
                match tenant.state {
                    Tenancy::Placeholder => {
                        (count.held, count.idle) = (count.held + cost, count.idle + cost)
                    }
                    _ => {
                        (count.running, count.containers) =
                            (count.running + cost, count.containers + 1)
                    }
                }
                count.masters += cost.times(self.is_master(it).into());
                free -= cost;
                tenants += 1;
            }
            report.compare("node", name, (node.free, node.open), (free, node.unheld_room()));
            report.require(
                node.may_be_overfull || Room::ZERO.fits_in(&free),
                "node",
                name,
                "is over its capacity",
            );
            let masters = self.tenants.on(id).filter(|&(it, _)| self.is_master(it)).count();
            report.compare("node", name, node.masters as usize, masters);
            open += node.open;
            let Some(hold) = &node.hold else { continue };
            holds += 1;
            let Some(ask) = self.asks.get(hold.ask).filter(|ask| ask.held_nodes().contains(&id))
            else {
                report.require(false, "node", name, "has a hold that no request owns");
                continue;
            };
            let shape = &self.shapes[ask.shape];
            let need = shape.party.need(&hold.seat);
            report.require(
                need.fits_in(&node.capacity),
                "node",
                name,
                "has a hold larger than itself",
            );
            report.require(
                self.objection(hold.ask, id).is_none(),
                "node",
                name,
                "is held by a job that cannot use it",
            );
            let count = jobs.entry(ask.job).or_default();
            count.held += need;
            count.idle += need.least(&free).clipped();
            count.unfunded += need.times((!ask.is_funded()).into());
            count.masters += match self.sizes[shape.key.size].role {
                Role::Master => need,
                Role::Worker => need - shape.party.each.times(hold.seat.members),
            };
        }
        let booked = (self.nodes.open, self.tenants.len(), self.held_nodes.len());
        report.compare("the", "cluster", booked, (open, tenants, holds));
        jobs
    }

    fn audit_charges(&self, jobs: BTreeMap<JobSlot, Count>, report: &mut Report) {
        let mut accounts = BTreeMap::<AccountId, Count>::new();
        let mut queues = BTreeMap::<QueueId, Count>::new();
        for (slot, job) in self.jobs.iter() {
            let mut count = jobs.get(&slot).copied().unwrap_or_default();
            let held = job.held.as_deref().cloned().unwrap_or_default();
            let booked = (job.running(), held.all, held.idle, job.containers());
            report.compare(
                "job",
                job.id,
                booked,
                (count.running, count.held, count.idle, count.containers),
            );
            let is_live = job.stage != Stage::Ended;
            let is_spent = count.held == Room::ZERO && job.asks.is_empty() && count.containers > 0;
            report.require(
                is_live || is_spent,
                "job",
                job.id,
                "has ended but is still on the books",
            );
            count.jobs = is_live.into();
            count.admitted = (job.stage == Stage::Admitted).into();
            count.started = (is_live && job.started.is_some()).into();
            accounts.entry(job.account).or_default().add(&count);
            self.queues.lineage(job.queue).for_each(|id| queues.entry(id).or_default().add(&count));
        }
        for (id, account) in self.accounts.iter() {
            let count = accounts.get(&id).copied().unwrap_or_default();
            let booked = (account.charged, account.masters, account.admitted_jobs);
            report.compare(
                "user",
                &account.user,
                booked,
                (count.running + count.held, count.masters, count.admitted),
            );
        }
        for &id in &self.queues.current {
            let (queue, count) = (&self.queues[id], queues.get(&id).copied().unwrap_or_default());
            let booked = Count {
                running: queue.running(),
                held: queue.held.all,
                idle: queue.held.idle,
                masters: if queue.is_leaf { queue.masters } else { count.masters },
                containers: queue.containers,
                jobs: queue.jobs,
                admitted: queue.admitted_jobs,
                started: queue.started_jobs,
                ..count
            };
            report.compare("queue", &queue.path, booked, count);
            let is_within =
                (count.running + count.held - count.unfunded).fits_in(&queue.limits.maximum);
            report.require(
                is_within || queue.may_be_overfull,
                "queue",
                &queue.path,
                "is over its maximum",
            );
        }
    }

    fn audit_asks(&self, report: &mut Report) {
        let is_settled = !self.agenda.is_due && self.policy.blocked != Blocked::Drain;
        for (id, ask) in self.asks.iter() {
            let (job, key) = (self.job_of(id), self.shape_of(id).key);
            let mut require = |is_so, problem| report.require(is_so, "job", job.id, problem);
            let members: u32 =
                ask.held_nodes().iter().map(|&node| self.seat_on(node).members).sum();
            require(
                u64::from(members) == u64::from(ask.covered) * u64::from(key.count),
                "miscounts its holds",
            );
            require(ask.covered <= ask.wanted, "holds more than it wants");
            let belongs = job.stage == Stage::Admitted && ask.wanted > ask.covered;
            require(ask.in_lane.is_some() == belongs, "is wrongly in or out of line");
            if let Some((lane, _)) = ask.in_lane {
                let is_wanted = self.queues.standings[job.queue.index()].wanted.contains(ask.shape);
                require(
                    is_wanted || self.lanes[lane].is_parked,
                    "is missing from its queue's line",
                );
            }
            let is_eligible =
                belongs && self.limit_on(id).is_none() || ask.covered > 0 && ask.is_funded();
            require(
                !(is_settled && is_eligible && self.fits_open_room(id)),
                "waits although it fits in open room",
            );
        }
    }
}
