//! Puts a cause into words, with its numbers and what would remove it.

use creel_types::{JobId, Resources, Time, counted};

use super::blockers::MOST_NAMED;
use super::obstacle::Obstacle;
use crate::collections::RequestSlot;
use crate::ledger::{Amounts, Job, LostHold};
use crate::policy::View;
use crate::policy::fit::{self, Misfit, Shortage};
use crate::policy::hold::NoHold;
use crate::policy::limits::{JobLimit, Limit};
use crate::{Basis, Blocked, Estimate, NodeState, Refusal, Role};

pub fn headline(view: &View, id: RequestSlot, cause: Obstacle) -> String {
    format!("It needs {}, {}.", need(view, id), obstacle(view, id, cause))
}

pub fn refusals(view: &View, refusals: &[(Refusal, u32)]) -> Option<String> {
    let counts = refusals.iter().map(|(refusal, nodes)| format!("{nodes} {refusal}"));
    let (nodes, counts) = (counted(view.nodes.iter().count(), "node"), Vec::from_iter(counts));
    (!counts.is_empty()).then(|| format!("Of {nodes}: {}.", counts.join(", ")))
}

fn amount(view: &View, room: Amounts) -> Resources {
    view.units.resources(&room.least(&view.nodes.known.times(2)))
}

fn need(view: &View, id: RequestSlot) -> String {
    let key = view.shape_of(id).key;
    let (size, wanted) = (view.sizes.key(key.size), view.requests[id].wanted);
    let noun = match size.role {
        Role::Master => "master",
        Role::Worker if size.is_native => "container",
        Role::Worker => "worker",
    };
    let master = key.master.map(|it| format!("a master of {} and ", view.sizes[it].resources));
    let label = match (&size.label, size.needs_images) {
        (Some(label), true) => format!(" on nodes labelled `{label}` that run images"),
        (Some(label), false) => format!(" on nodes labelled `{label}`"),
        (None, true) => " on nodes that run images".into(),
        (None, false) => String::new(),
    };
    let master = master.unwrap_or_default();
    let at_once = if key.is_single() { "" } else { " at once" };
    format!(
        "{master}{} of {}{label}{at_once}",
        counted(key.count.max(wanted), noun),
        size.resources
    )
}

fn obstacle(view: &View, id: RequestSlot, cause: Obstacle) -> String {
    let job = view.job_of(id);
    let (leaf, account) = (&view.queues[job.queue], &view.accounts[job.account]);
    let limit = |limit: Option<Amounts>| {
        view.units.resources(&limit.unwrap_or_default().least(&view.nodes.present))
    };
    match cause {
        Obstacle::Starting => "and is about to start".into(),
        Obstacle::Misfit(Misfit::NoNodes) => "but the cluster has no nodes".into(),
        Obstacle::Misfit(Misfit::NoUsableNodes) => {
            let mut states = view.nodes.iter().filter_map(|(_, node)| match &node.state {
                NodeState::Unhealthy(why) => {
                    Some(format!(" ({} is unhealthy: {why})", node.spec.name))
                }
                _ => None,
            });
            format!("but too few nodes are usable{}", states.next().unwrap_or_default())
        }
        Obstacle::Misfit(Misfit::TooLargeForNodes) => {
            "which is more than the nodes have even when empty".into()
        }
        Obstacle::Misfit(Misfit::TooLargeBesideMaster) => format!(
            "which its queue or the usable nodes cannot give beside {} of {}",
            if job.is_broken_gang() { "the rest of its gang" } else { "its own master" },
            amount(view, job.running())
        ),
        Obstacle::Misfit(Misfit::TooLargeForQueue(queue)) => {
            let queue = &view.queues[queue];
            format!("but queue {} now allows at most {}", queue.path, queue.limits.stated_maximum)
        }
        Obstacle::Limit(Limit::MakingWay(slot)) => format!(
            "but jobs that wait for workers fill the cluster, and no master starts until job {} has its own",
            view.jobs[slot].id
        ),
        Obstacle::Limit(Limit::Masters) => format!(
            "but masters in queue {} have {} of the {} that they may take",
            leaf.path,
            amount(view, leaf.masters),
            limit(leaf.limits.masters)
        ),
        Obstacle::Limit(Limit::User) => format!(
            "but {} has {} in queue {}, where a user's limit is {}",
            account.user,
            amount(view, account.charged),
            leaf.path,
            limit(leaf.limits.per_user)
        ),
        Obstacle::Limit(Limit::Queue(queue)) => {
            let queue = &view.queues[queue];
            let claim = if view.requests[id].covered > 0 {
                "; it has first claim on what is released"
            } else {
                ""
            };
            format!(
                "but queue {} is at its maximum of {}, with {} running and {} held{claim}",
                queue.path,
                queue.limits.stated_maximum,
                amount(view, queue.running()),
                amount(view, queue.held.all)
            )
        }
        Obstacle::Locality => "and waits briefly for the hosts or racks that it prefers".into(),
        Obstacle::PartlyStarted(rival) => format!(
            "but it and job {rival} each have part of what they asked for, and each waits for room that the other has"
        ),
        Obstacle::Holding => format!("and {}", gathered(view, id)),
        Obstacle::Preempting => {
            format!("and {}; other work is being stopped for it", gathered(view, id))
        }
        Obstacle::BehindGang(gang) => {
            format!("but gangs gather one at a time, and it is job {gang}'s turn")
        }
        Obstacle::Shortage(Shortage::HeldForOthers) => {
            "but the room that is free is held for jobs ahead of it".into()
        }
        Obstacle::Shortage(Shortage::Fragmented) => {
            format!("but the free room is in pieces too small: {}", roomiest(view, id))
        }
        Obstacle::Shortage(Shortage::Full) => {
            format!("but the cluster is too full: {}", roomiest(view, id))
        }
    }
}

fn gathered(view: &View, id: RequestSlot) -> String {
    let nodes = view.requests[id].held_nodes();
    let holds = || nodes.iter().filter_map(|&node| view.nodes[node].hold.as_ref());
    let place = match nodes {
        &[node] => view.nodes[node].spec.name.clone(),
        _ => counted(nodes.len(), "node"),
    };
    let idle = amount(view, holds().map(|hold| hold.idle).sum());
    format!("holds room on {place}, of which {idle} is free so far")
}

fn roomiest(view: &View, id: RequestSlot) -> String {
    let usable = view.nodes.iter().filter(|&(node, _)| fit::could_ever_take(view, id, node));
    let most = usable
        .map(|(_, node)| node.free.clipped().least(&view.units.amounts(&node.spec.capacity)))
        .max();
    format!("the most free on one node is {}", amount(view, most.unwrap_or_default()))
}

pub fn job_limit(view: &View, job: &Job, limit: JobLimit) -> String {
    let (who, queue, limit) = match limit {
        JobLimit::User(limit) => (view.accounts[job.account].user.as_str(), job.queue, limit),
        JobLimit::Queue(queue, limit) => ("all its users together", queue, limit),
    };
    let (queue, jobs) = (&view.queues[queue].path, counted(limit, "job"));
    format!("Queue {queue} runs at most {jobs} at once for {who}, and is at that limit.")
}

/// Why the request has no hold, or too few, and when that changes.
pub fn hold(view: &View, now: Time, id: RequestSlot, no_hold: NoHold) -> Option<String> {
    let request = &view.requests[id];
    let why = match no_hold {
        NoHold::HasOne => return None,
        NoHold::NotYet(until) => {
            format!("room should turn up without one; if not, it takes one in {}", until - now)
        }
        NoHold::OverUserShare => {
            "its user is over their share of the queue; it takes one when they are back under it"
                .into()
        }
        NoHold::NoneLeft if matches!(view.policy.blocked, Blocked::Drain | Blocked::Skip) => {
            "this cluster takes none".into()
        }
        NoHold::NoneLeft
            if view.size_of(id).pools.iter().any(|&it| view.nodes.pools[it].gang.is_some()) =>
        {
            "a gang is gathering; it takes one when that has started".into()
        }
        NoHold::NoneLeft => {
            "as many nodes are held as may be; it takes one when its turn comes and one is given up"
                .into()
        }
        NoHold::NoQuota => {
            "its queue is at its maximum; it takes one when the queue releases room".into()
        }
        NoHold::AwaitsOtherHolds => {
            "other holds are in its way; it has the turn, and takes its own as they end".into()
        }
        NoHold::NoNode => {
            "each node that suits it is held, or runs work that waits for this job".into()
        }
    };
    Some(match request.covered {
        0 => format!("It has no hold, because {why}."),
        covered => format!(
            "It has holds for {covered} of the {}, and no more because {why}.",
            request.wanted
        ),
    })
}

/// `ahead` is in order, first in line first.
pub fn place(queue: &str, ahead: &[JobId]) -> String {
    match ahead.len() {
        0 => format!("It is first in line in queue {queue}."),
        count => {
            let named = list(&ahead[..count.min(MOST_NAMED)]);
            let more = count.checked_sub(MOST_NAMED).filter(|&more| more > 0);
            let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
            let noun = if count == 1 { "job" } else { "jobs" };
            format!(
                "It is number {} in line in queue {queue}, behind {noun} {named}{more}.",
                count + 1
            )
        }
    }
}

/// For a job that cannot start while these wait for the jobs that they submitted.
pub fn launchers(own: Option<JobId>, others: &[JobId]) -> String {
    let own = own.map(|job| format!("job {job}, which submitted it"));
    let others = match others {
        [] => None,
        [job] => Some(format!("job {job}, a launcher whose own job cannot start either")),
        _ => Some(format!("jobs {}, launchers whose own jobs cannot start either", list(others))),
    };
    let both = own.into_iter().chain(others).collect::<Vec<_>>().join(", and by ");
    format!(
        "What it needs is kept by {both}. If launchers wait for the jobs that they submit, this is a deadlock."
    )
}

pub fn own_launcher(job: JobId) -> String {
    format!("Job {job} submitted it, and may keep its room until it has ended.")
}

fn list(jobs: &[JobId]) -> String {
    jobs.iter().map(JobId::to_string).collect::<Vec<_>>().join(", ")
}

pub fn in_the_way(jobs: &[JobId]) -> Option<String> {
    let list = list(jobs);
    match jobs.len() {
        0 => None,
        1 => Some(format!("Job {list} is in its way.")),
        _ => Some(format!("Jobs {list} are in its way.")),
    }
}

pub fn expectation(now: Time, start: Estimate) -> String {
    let wait = start.at - now;
    match start.basis {
        Basis::Promise => format!("It is promised a start within {wait}."),
        Basis::TimeLimits => format!("Going by time limits, it may start in {wait}."),
        Basis::History | Basis::Age => {
            format!("Going by earlier runs, it may start in about {wait}.")
        }
    }
}

pub fn lost_hold(cause: LostHold) -> String {
    let cause = match cause {
        LostHold::NodeGone => "its node went out of use".into(),
        LostHold::Unusable => "it could no longer use the node".into(),
        LostHold::Outranked(job) => format!("job {job} has a higher claim"),
        LostHold::QueuesChanged => "the queues or their limits changed".into(),
        LostHold::MasterStarved(job) => format!("job {job} could not finish without the room"),
    };
    format!("An earlier hold, and any start promised with it, was lost because {cause}.")
}
