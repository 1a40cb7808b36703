//! Puts a cause into words, with its numbers and what would remove it.

use creel_types::{JobId, Mebibytes, Resources, Time, counted, printable};

use super::Cause;
use crate::scheduler::Scheduler;
use crate::scheduler::admission::JobLimit;
use crate::scheduler::line::Limit;
use crate::state::jobs::{Job, LostHold};
use crate::state::packing::Party;
use crate::state::room::{CPU, MEMORY, Room};
use crate::state::table::AskId;
use crate::{Basis, Estimate, Explanation, NodeState, Reason, Role};

impl Cause {
    pub(super) fn reason(self) -> Reason {
        match self {
            Cause::Starting => Reason::Starting,
            Cause::NoNodes => Reason::NoNodes,
            Cause::NoUsableNodes => Reason::NoUsableNodes,
            Cause::TooLargeForNodes | Cause::TooLargeBesideMaster | Cause::TooLargeForQueue(_) => {
                Reason::TooLarge
            }
            Cause::Limit(Limit::Rescue(_)) => Reason::MakingWay,
            Cause::Limit(Limit::Masters) => Reason::MasterLimit,
            Cause::Limit(Limit::User) => Reason::UserLimit,
            Cause::Limit(Limit::Queue(_)) => Reason::QueueMaximum,
            Cause::Locality => Reason::Locality,
            Cause::PartlyStarted(_) => Reason::PartlyStarted,
            Cause::Holding => Reason::Holding,
            Cause::Preempting => Reason::Preempting,
            Cause::BehindGang(_) => Reason::BehindGang,
            Cause::HeldForOthers => Reason::HeldForOthers,
            Cause::Fragmented => Reason::Fragmented,
            Cause::Full => Reason::ClusterFull,
        }
    }
}

impl Scheduler {
    pub(super) fn message(
        &self,
        now: Time,
        id: AskId,
        cause: Cause,
        facts: &Explanation,
    ) -> String {
        let refusals = facts.refusals.iter().map(|(refusal, nodes)| format!("{nodes} {refusal}"));
        let refusals = refusals.collect::<Vec<_>>().join(", ");
        let nodes = counted(self.nodes.iter().count(), "node");
        let is_about_nodes =
            !refusals.is_empty() && !matches!(cause, Cause::Limit(_) | Cause::Starting);
        let sentences = [
            Some(format!("It needs {}, {}.", self.need(id), self.obstacle(id, cause))),
            is_about_nodes.then(|| format!("Of {nodes}: {refusals}.")),
            self.job_of(id).lost_hold.map(lost_hold),
            in_the_way(&facts.blocked_by),
            facts.expected_start.map(|start| outlook(now, start)),
        ];
        printable(&sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }

    fn amount(&self, room: Room) -> Resources {
        self.units.resources(&room.least(&self.known.times(2)))
    }

    fn need(&self, id: AskId) -> String {
        let key = self.shape_of(id).key;
        let (size, wanted) = (self.sizes.key(key.size), self.asks[id].wanted);
        let noun = match size.role {
            Role::Master => "master",
            Role::Worker if size.is_native => "container",
            Role::Worker => "worker",
        };
        let master = key.master.map(|it| format!("a master of {} and ", self.sizes[it].resources));
        let label = size.label.as_ref().map(|label| format!(" on nodes labelled `{label}`"));
        let (master, label) = (master.unwrap_or_default(), label.unwrap_or_default());
        let at_once = if key.is_single() { "" } else { " at once" };
        format!(
            "{master}{} of {}{label}{at_once}",
            counted(key.count.max(wanted), noun),
            size.resources
        )
    }

    fn obstacle(&self, id: AskId, cause: Cause) -> String {
        let job = self.job_of(id);
        let (leaf, account) = (&self.queues[job.queue], &self.accounts[job.account]);
        let limit = |limit: Option<Room>| {
            self.units.resources(&limit.unwrap_or_default().least(&self.present))
        };
        match cause {
            Cause::Starting => "and is about to start".into(),
            Cause::NoNodes => "but the cluster has no nodes".into(),
            Cause::NoUsableNodes => {
                let mut states = self.nodes.iter().filter_map(|(_, node)| match &node.state {
                    NodeState::Unhealthy(why) => {
                        Some(format!(" ({} is unhealthy: {why})", node.spec.name))
                    }
                    _ => None,
                });
                format!("but too few nodes are usable{}", states.next().unwrap_or_default())
            }
            Cause::TooLargeForNodes => "which is more than the nodes have even when empty".into(),
            Cause::TooLargeBesideMaster => format!(
                "which its queue or the usable nodes cannot give beside {} of {}",
                if job.is_broken_gang() { "the rest of its gang" } else { "its own master" },
                self.amount(job.running())
            ),
            Cause::TooLargeForQueue(queue) => {
                let queue = &self.queues[queue];
                format!(
                    "but queue {} now allows at most {}",
                    queue.path, queue.limits.stated_maximum
                )
            }
            Cause::Limit(Limit::Rescue(slot)) => format!(
                "but jobs that wait for workers fill the cluster, and no master starts until job {} has its own",
                self.jobs[slot].id
            ),
            Cause::Limit(Limit::Masters) => format!(
                "but masters in queue {} have {} of the {} that they may take",
                leaf.path,
                self.amount(leaf.masters),
                limit(leaf.limits.masters)
            ),
            Cause::Limit(Limit::User) => format!(
                "but {} has {} in queue {}, where a user's limit is {}",
                account.user,
                self.amount(account.charged),
                leaf.path,
                limit(leaf.limits.per_user)
            ),
            Cause::Limit(Limit::Queue(queue)) => {
                let queue = &self.queues[queue];
                let claim = if self.asks[id].covered > 0 {
                    "; it has first claim on what is released"
                } else {
                    ""
                };
                format!(
                    "but queue {} is at its maximum of {}, with {} running and {} held{claim}",
                    queue.path,
                    queue.limits.stated_maximum,
                    self.amount(queue.running()),
                    self.amount(queue.held.all)
                )
            }
            Cause::Locality => "and waits briefly for the hosts or racks that it prefers".into(),
            Cause::PartlyStarted(rival) => format!(
                "but it and job {rival} each have part of what they asked for, and each waits for room that the other has"
            ),
            Cause::Holding => format!("and {}", self.gathered(id)),
            Cause::Preempting => {
                format!("and {}; other work is being stopped for it", self.gathered(id))
            }
            Cause::BehindGang(gang) => {
                format!("but gangs gather one at a time, and it is job {gang}'s turn")
            }
            Cause::HeldForOthers => "but the room that is free is held for jobs ahead of it".into(),
            Cause::Fragmented => {
                format!("but the free room is in pieces too small: {}", self.roomiest(id))
            }
            Cause::Full => format!("but the cluster is too full: {}", self.roomiest(id)),
        }
    }

    fn gathered(&self, id: AskId) -> String {
        let nodes = self.asks[id].held_nodes();
        let holds = || nodes.iter().filter_map(|&node| self.nodes[node].hold.as_ref());
        let place = match nodes {
            &[node] => self.nodes[node].spec.name.clone(),
            _ => counted(nodes.len(), "node"),
        };
        let idle = self.amount(holds().map(|hold| hold.idle).sum());
        format!("holds room on {place}, of which {idle} is free so far")
    }

    fn roomiest(&self, id: AskId) -> String {
        let usable = self.nodes.iter().filter(|&(node, _)| self.could_ever_take(id, node));
        let most = usable
            .map(|(_, node)| node.free.clipped().least(&self.units.room(&node.spec.capacity)))
            .max();
        format!("the most free on one node is {}", self.amount(most.unwrap_or_default()))
    }

    pub(super) fn remedy(&self, id: AskId, cause: Cause) -> String {
        let general = match cause {
            Cause::Starting | Cause::Locality | Cause::Preempting => return "Nothing; it starts shortly.".into(),
            Cause::NoNodes => return "Start an agent, and it will start by itself.".into(),
            Cause::NoUsableNodes => return "Bring those nodes back into use, add one that suits it, or change its label or blacklist.".into(),
            Cause::TooLargeBesideMaster => "Submit it again with a smaller master or smaller workers.",
            Cause::TooLargeForNodes => "Ask for less, or add larger nodes.",
            Cause::TooLargeForQueue(_) => "Ask for less, move it to another queue, or raise the queue's maximum.",
            Cause::Limit(Limit::Rescue(_)) => return "Wait, or lower the queue's share for masters.".into(),
            Cause::Limit(Limit::Masters) => return "Wait for a job to end, or raise the queue's share for masters.".into(),
            Cause::Limit(Limit::User) => return "Wait for your other jobs, use another queue, or have the user limit raised.".into(),
            Cause::Limit(Limit::Queue(_)) => "Wait, move it to another queue, or raise the queue's maximum.",
            Cause::PartlyStarted(_) => "If either job needs all its workers at once, kill one and submit them as gangs.",
            Cause::HeldForOthers if self.shape_of(id).key.is_single() => {
                return format!("Wait, or let it borrow the held room: {}mark it preemptible.", self.window(id));
            }
            _ => "Wait, end a job that is in its way, or add nodes.",
        };
        self.what_fits_today(id).map_or(general.into(), |hint| format!("{hint} {general}"))
    }

    fn window(&self, id: AskId) -> String {
        let each = self.shape_of(id).party.each;
        let nodes = self
            .held_nodes
            .iter()
            .filter(|&&it| each.fits_in(&self.nodes[it].free) && self.could_ever_take(id, it));
        match nodes.filter_map(|&node| self.plan(node)).map(|plan| plan.start.at - self.now).max() {
            Some(window) if window.0 >= 1000 => format!("give it a time limit under {window}, or "),
            _ => String::new(),
        }
    }

    /// The largest version of the ask that open room and its queue would take now.
    fn what_fits_today(&self, id: AskId) -> Option<String> {
        let (party, offers) = (self.shape_of(id).party, self.offers(id, |node| node.open));
        let fits = |party: Party| {
            party.room_for(&offers) >= party.count.into()
                && self.full_queue(self.job_of(id).queue, &party.total()).is_none()
        };
        let with = |dimension: usize, amount: i64| {
            let mut smaller = party;
            smaller.each.0[dimension] = amount;
            smaller
        };
        let memory = largest(party.each.0[MEMORY] / 128, |steps| fits(with(MEMORY, steps * 128)));
        let memory =
            memory.map(|steps| format!("At {} per container", Mebibytes(steps as u64 * 128)));
        let cores = || largest(party.each.0[CPU] / 1000, |cores| fits(with(CPU, cores * 1000)));
        let count =
            || largest(party.count.into(), |count| fits(Party { count: count as u32, ..party }));
        let hint = memory
            .or_else(|| cores().map(|cores| format!("At {} per container", counted(cores, "core"))))
            .or_else(|| count().map(|count| format!("With {}", counted(count, "container"))));
        hint.filter(|_| !fits(party)).map(|hint| format!("{hint} it fits today."))
    }

    pub(super) fn word_backlog(
        &self,
        now: Time,
        job: &Job,
        limit: JobLimit,
        blocked_by: Vec<JobId>,
        expected_start: Option<Estimate>,
    ) -> Explanation {
        let (reason, who, queue, limit) = match limit {
            JobLimit::User(limit) => {
                (Reason::UserJobLimit, self.accounts[job.account].user.as_str(), job.queue, limit)
            }
            JobLimit::Queue(queue, limit) => {
                (Reason::QueueJobLimit, "all its users together", queue, limit)
            }
        };
        let (queue, jobs) = (&self.queues[queue].path, counted(limit, "job"));
        let cause =
            format!("Queue {queue} runs at most {jobs} at once for {who}, and is at that limit.");
        let sentences =
            [Some(cause), in_the_way(&blocked_by), expected_start.map(|it| outlook(now, it))];
        Explanation {
            reason,
            message: printable(&sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")),
            remedy: "Wait for one of them to end, move it to another queue, or raise the limit."
                .into(),
            expected_start,
            blocked_by,
            refusals: Vec::new(),
        }
    }
}

/// The largest of 1 to `most` that passes a test which all smaller numbers pass too.
fn largest(most: i64, passes: impl Fn(i64) -> bool) -> Option<i64> {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = (low + high + 1) / 2;
        (low, high) = if passes(middle) { (middle, high) } else { (low, middle - 1) };
    }
    (low > 0).then_some(low)
}

fn in_the_way(jobs: &[JobId]) -> Option<String> {
    let list = jobs.iter().map(JobId::to_string).collect::<Vec<_>>().join(", ");
    match jobs.len() {
        0 => None,
        1 => Some(format!("Job {list} is in its way.")),
        _ => Some(format!("Jobs {list} are in its way.")),
    }
}

fn outlook(now: Time, start: Estimate) -> String {
    let wait = start.at - now;
    match start.basis {
        Basis::Promise => format!("It is promised a start within {wait}."),
        Basis::TimeLimits => format!("Going by time limits, it may start in {wait}."),
        Basis::History => format!("Going by earlier runs, it may start in about {wait}."),
        Basis::Age => {
            format!("Going by the age of the running work, it may start in about {wait}.")
        }
    }
}

fn lost_hold(cause: LostHold) -> String {
    let cause = match cause {
        LostHold::NodeGone => "its node went out of use".into(),
        LostHold::Unusable => "it could no longer use the node".into(),
        LostHold::Outranked(job) => format!("job {job} has a higher claim"),
        LostHold::QueuesChanged => "the queues or their limits changed".into(),
        LostHold::MasterStarved(job) => format!("job {job} could not finish without the room"),
    };
    format!("An earlier hold, and any start promised with it, was lost because {cause}.")
}
