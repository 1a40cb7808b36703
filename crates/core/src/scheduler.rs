//! The scheduler's public face.

use creel_types::{JobId, Mebibytes, Resources, Time};

use crate::config::OnDemand;
use crate::forecast::Forecaster;
use crate::ledger::{ROOT, entries};
use crate::policy::outlook;
use crate::round::{self, State};
use crate::*;

/// Call [`apply`](Self::apply) for each fact, then [`schedule`](Self::schedule), and call
/// `schedule` again at [`next_deadline`](Self::next_deadline) if no fact comes first.
#[derive(Clone)]
pub struct Scheduler {
    state: State,
    forecaster: Forecaster,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self::new(Policy::default(), QueueConfig::default()).expect("the default queues are valid")
    }
}

impl Scheduler {
    pub fn new(policy: Policy, queues: QueueConfig) -> Result<Self, Rejected> {
        let mut state = State::new(policy);
        events::reload(&mut state, queues)?;
        state.sync();
        Ok(Self { state, forecaster: Forecaster::default() })
    }

    /// Records one fact. A rejected event changes nothing.
    pub fn apply(&mut self, now: Time, event: Event) -> Result<(), Rejected> {
        self.change(now, |state| events::apply(state, event))
    }

    /// As [`Event::Submitted`], for a job whose nodes must be labelled [`NodeSpec::RUNS_IMAGES`](crate::NodeSpec::RUNS_IMAGES).
    pub fn submit_with_image(
        &mut self,
        now: Time,
        job: JobId,
        spec: JobSpec,
    ) -> Result<(), Rejected> {
        self.change(now, |state| events::submit(state, job, spec, true))
    }

    /// Books a container that is already running, even beyond its node's or queue's limit.
    pub fn adopt(&mut self, now: Time, container: Adoption) -> Result<GrantId, Rejected> {
        self.change(now, |state| events::adopt(state, container))
    }

    /// Charges a running container for more or less memory. A node or a queue that this takes past
    /// its limit starts nothing new. A container that has ended is passed over.
    pub fn resize(&mut self, now: Time, container: GrantId, memory: Mebibytes) {
        let Some(id) = self.state.ledger.allocations.find(container) else { return };
        self.change(now, |state| entries::resize(&mut state.ledger, id, memory));
    }

    fn change<T>(&mut self, now: Time, change: impl FnOnce(&mut State) -> T) -> T {
        self.state.note_event(now);
        self.forecaster.outdate();
        let outcome = change(&mut self.state);
        self.state.sync();
        outcome
    }

    /// Holds that the new policy would not take stay until they are spent.
    pub fn set_policy(&mut self, policy: Policy) {
        if policy != self.state.policy {
            self.state.set_policy(policy);
            self.forecaster.outdate();
        }
    }

    /// Queues that were created before keep their jobs, and take on the new templates.
    pub fn set_on_demand(&mut self, now: Time, on_demand: OnDemand) {
        if on_demand != self.state.ledger.created.on_demand {
            self.state.note_event(now);
            self.forecaster.outdate();
            events::set_on_demand(&mut self.state, on_demand);
        }
    }

    /// Records that `launcher` submitted the job, and so may keep its room until the job ends.
    pub fn set_launcher(&mut self, job: JobId, launcher: JobId) -> Result<(), Rejected> {
        let slot = self.state.ledger.slot(job)?;
        self.state.ledger.job_notes(slot).launcher = Some(launcher).filter(|&it| it != job);
        self.forecaster.outdate();
        Ok(())
    }

    /// Does nothing, since `apply` books each end at once.
    pub fn book_ends(&mut self) {}

    /// Appends decisions to `out`, stopping after about `budget` grants. If that left work
    /// undone, the next deadline is already due.
    pub fn schedule(&mut self, now: Time, budget: usize, out: &mut Vec<Decision>) {
        round::run(&mut self.state, now, budget);
        if !self.state.decisions.is_empty() {
            self.forecaster.outdate();
        }
        out.append(&mut self.state.decisions);
    }

    /// When to call `schedule` again if no event comes first. It may be in the past.
    pub fn next_deadline(&self) -> Option<Time> {
        self.state.next_deadline()
    }

    /// Why the job, or a request of a running job, waits. `None` if it wants nothing.
    pub fn explain(&self, now: Time, job: JobId) -> Option<Explanation> {
        self.advise(now, job).map(|(explanation, _)| explanation)
    }

    /// The same, with the steps of its remedy as data.
    pub fn advise(&self, now: Time, job: JobId) -> Option<(Explanation, Vec<RemedyStep>)> {
        let (view, slot) = (self.state.peek(), self.state.ledger.slot(job).ok()?);
        explain::job(&view, now, slot, || self.forecaster.latest(&self.state, now))
    }

    /// By when the job's next start is promised: it has its hold, and time limits alone clear it.
    pub fn promised_start(&self, job: JobId) -> Option<Time> {
        let view = self.state.peek();
        let requests = view.jobs[view.slot(job).ok()?].requests.iter();
        requests.filter_map(|&id| outlook::promised_start(&view, id)).min()
    }

    /// Recounts the books from scratch, in tests and on a live cluster.
    pub fn audit(&self) -> Vec<Violation> {
        let view = self.state.peek();
        audit::audit(&view, !self.state.agenda.is_due && view.policy.blocked != Blocked::Drain)
    }

    /// The queue that the job would go to. Its demand is not looked at, so the caller can ask
    /// before deciding whether it is a gang.
    pub fn route(&self, spec: &JobSpec) -> Result<QueueStatus, Rejected> {
        status::route(&self.state.ledger, spec)
    }

    pub fn job(&self, now: Time, job: JobId) -> Option<JobStatus> {
        status::job(&self.state.ledger, now, job)
    }

    /// The job's containers. This looks at all of the cluster's.
    pub fn grants(&self, job: JobId) -> Vec<GrantId> {
        status::grants(&self.state.ledger, job)
    }

    /// Every queue; a parent comes before its children.
    pub fn queues(&self, now: Time) -> Vec<QueueStatus> {
        status::queues(&self.state.ledger, now)
    }

    pub fn queue(&self, now: Time, name: &str) -> Option<QueueStatus> {
        status::queue(&self.state.ledger, now, name)
    }

    /// The whole cluster's room that is held and empty.
    pub fn held_idle(&self) -> Resources {
        let books = &self.state.ledger;
        books.units.resources(&books.queues[ROOT].held.idle)
    }

    pub fn node(&self, node: NodeId) -> Option<NodeStatus> {
        status::node(&self.state.ledger, node)
    }

    /// The most of each resource that one container could have, by the known nodes and, given a
    /// job, by its queue. `None` while no node is known.
    pub fn largest_container(&self, job: Option<JobId>) -> Option<Resources> {
        status::largest_container(&self.state.ledger, job)
    }

    /// Whether the user is an administrator of the job's queue.
    pub fn administers(&self, user: &str, groups: &[String], job: JobId) -> bool {
        status::administers(&self.state.ledger, user, groups, job)
    }
}
