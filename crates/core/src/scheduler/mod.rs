//! The scheduler: its state, and the steps of one round.

mod admission;
mod audit;
mod backfill;
mod books;
mod cluster;
mod explain;
mod feasibility;
mod forecast;
mod gathering;
mod holds;
mod jobs;
mod lanes;
mod line;
mod openings;
mod order;
mod placeholders;
mod placement;
mod preemption;
mod requests;
mod rescue;
mod routing;
mod status;
mod timers;

use std::collections::{BTreeMap, BTreeSet};

use creel_types::{JobId, Time};
use rustc_hash::FxHashMap;

use self::timers::Timers;
use crate::state::history::History;
use crate::state::jobs::{Ask, Job};
use crate::state::nodes::Nodes;
use crate::state::openings::Openings;
use crate::state::queues::{Account, Lane, Queues};
use crate::state::room::{Dimensions, Room};
use crate::state::shapes::{Prospects, Shape, ShapeKey, Size, SizeKey};
use crate::state::sieve::Sieve;
use crate::state::table::*;
use crate::state::tenants::Tenants;
use crate::{Decision, Event, GrantId, NodeId, Policy, QueueConfig, Rejected};

const ENDS_BOOKED_TOGETHER: usize = 32;

/// Call [`apply`](Self::apply) for each fact, then [`schedule`](Self::schedule), and call
/// `schedule` again at [`next_deadline`](Self::next_deadline) if no fact comes first.
#[derive(Clone, Default)]
pub struct Scheduler {
    policy: Policy,
    config: QueueConfig,
    units: Dimensions,
    /// The latest time seen, so that a clock set back cannot confuse the books.
    now: Time,

    nodes: Nodes,
    /// The capacity of the nodes that are not lost, and of all nodes.
    present: Room,
    known: Room,
    queues: Queues,
    accounts: Table<AccountId, Account>,
    jobs: Table<JobSlot, Job>,
    slots: FxHashMap<JobId, JobSlot>,
    asks: Table<AskId, Ask>,
    lanes: Table<LaneId, Lane>,
    tenants: Tenants,
    sizes: Interner<SizeId, SizeKey, Size>,
    shapes: Interner<ShapeId, ShapeKey, Shape>,
    /// Knows a party by its least member.
    sieve: Sieve,
    history: History,

    held_nodes: BTreeSet<NodeId>,
    /// Requests whose holds wait for quota, by seniority.
    unfunded: BTreeSet<(u64, AskId)>,
    /// Accounts with jobs behind a limit on running jobs.
    backlogged: BTreeSet<AccountId>,
    /// Jobs that keep their room until they get workers, and since when.
    starved: BTreeMap<JobSlot, Time>,
    /// The starved job for which others are being requeued. No master starts meanwhile.
    rescuing: Option<JobSlot>,

    prospects: Prospects,
    openings: Openings,
    agenda: Agenda,
    timers: Timers,
    decisions: Vec<Decision>,
    /// Grants left in this round.
    budget: usize,
    /// Counts up to give generations to grants and seniority to holds.
    serial: u64,
    /// Where the last bounded look at nodes, and at holds, left off.
    node_cursor: usize,
    hold_cursor: u32,
}

/// What events have left for the next round, so that it need not search for work.
#[derive(Clone, Default)]
struct Agenda {
    is_due: bool,
    /// Containers that have ended but are still on the books, and whether each is to be replaced.
    ends: Vec<(GrantId, bool)>,
    cluster_resized: bool,
    quota_released: bool,
    /// A hold was taken or released, which changes who may take one.
    holds_changed: bool,
    /// Held nodes that have changed, and those to try filling.
    touched: Vec<NodeId>,
    to_backfill: BTreeSet<NodeId>,
    /// Requests that lost a hold, or that have a gang's turn and wait for others' holds to end.
    to_hold: BTreeSet<AskId>,
    /// New requests of a higher priority than some hold in their queue.
    outranking: Vec<AskId>,
    /// Jobs with placeholders to turn into grants, or an unmanaged master to admit.
    to_convert: Vec<JobSlot>,
}

impl Scheduler {
    pub fn new(policy: Policy, queues: QueueConfig) -> Result<Self, Rejected> {
        let mut scheduler = Self { policy, ..Self::default() };
        scheduler.reload(queues)?;
        Ok(scheduler)
    }

    /// Records one fact. A rejected event changes nothing.
    pub fn apply(&mut self, now: Time, event: Event) -> Result<(), Rejected> {
        let is_end = matches!(event, Event::ContainerEnded { .. });
        if !is_end || now > self.now || self.agenda.ends.len() >= ENDS_BOOKED_TOGETHER {
            self.book_ends();
        }
        self.advance(now);
        match event {
            Event::NodeUpdated { node, spec } => self.update_node(node, spec)?,
            Event::NodeStateChanged { node, state } => self.set_node_state(node, state)?,
            Event::Submitted { job, spec } => self.submit(job, spec)?,
            Event::Requested { job, id, request } => self.request(self.slot(job)?, id, request)?,
            Event::Blacklisted { job, nodes } => self.blacklist(self.slot(job)?, nodes),
            Event::ContainerEnded { grant, replace } => self.note_end(grant, replace),
            Event::JobEnded { job, succeeded } => self.end_job(job, succeeded),
            Event::JobRestarted { job, demand } => self.restart(self.slot(job)?, demand),
            Event::Moved { job, queue } => self.move_job(self.slot(job)?, &queue)?,
            Event::PriorityChanged { job, priority } => self.prioritize(self.slot(job)?, priority),
            Event::TimeLimitChanged { job, limit } => self.set_time_limit(self.slot(job)?, limit),
            Event::QueuesReloaded(config) => self.reload(*config)?,
            Event::RunRecalled { user, name, run_time } => self.recall_run(&user, &name, run_time),
            Event::QueueMeterRecalled { queue, held_idle_mb_s } => {
                self.recall_meter(&queue, held_idle_mb_s)
            }
        }
        Ok(())
    }

    /// Appends decisions to `out`, stopping after about `budget` grants. If that left work
    /// undone, the next deadline is already due.
    pub fn schedule(&mut self, now: Time, budget: usize, out: &mut Vec<Decision>) {
        self.book_ends();
        self.now = self.now.max(now);
        self.budget = budget;
        self.refresh_limits();
        self.fire_timers();
        self.convert_placeholders();
        let is_review_due = self.is_review_due();
        self.agenda.holds_changed |= is_review_due;
        self.serve();
        if is_review_due && self.budget > 0 {
            self.review();
            self.serve();
        }
        self.close_openings();
        self.agenda.is_due = self.budget == 0;
        out.append(&mut self.decisions);
    }

    /// When to call `schedule` again if no event comes first. It may be in the past.
    pub fn next_deadline(&self) -> Option<Time> {
        if self.agenda.is_due { Some(self.now) } else { self.timers.next() }
    }

    /// Holders go first, then the line in order, and what is left fills held room.
    fn serve(&mut self) {
        while self.budget > 0 {
            self.serve_holders();
            if !(self.serve_next_in_line() || self.outrank_a_hold() || self.backfill_one()) {
                return;
            }
        }
    }

    fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.agenda.is_due = true;
        self.plan_review();
    }

    fn slot(&self, job: JobId) -> Result<JobSlot, Rejected> {
        self.slots.get(&job).copied().ok_or(Rejected::UnknownJob(job))
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn job_of(&self, ask: AskId) -> &Job {
        &self.jobs[self.asks[ask].job]
    }

    fn shape_of(&self, ask: AskId) -> &Shape {
        &self.shapes[self.asks[ask].shape]
    }
}
