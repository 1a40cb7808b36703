//! A naive scheduler with no index, lane or parking, which works everything out afresh for each
//! grant. On a small cluster the real one must decide exactly as it does. It knows queue trees,
//! maximums, priorities, two orders, node choice, and one hold with its moves and backfill.

use std::cmp::Reverse;
use std::ops::{Add, Sub};

use creel_core::config::{Order, Queue, Quota, Ratio, ResolvedQueue};
use creel_core::*;
use creel_types::{JobId, Resources, Span, Time};
use fastrand::Rng;

use super::script::{LEAVES, describe_queues, one_in, pick, sized, tree};
use super::{Checked, Invariant, require};

/// Memory in GiB, and cores.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Size(i64, i64);

#[derive(Debug, Clone)]
pub struct Job {
    submitted: u64,
    queue: &'static str,
    priority: i32,
    count: u32,
    size: Size,
    run_time: u64,
    limit: u64,
}

#[derive(Clone)]
pub struct Case {
    pub nodes: Vec<Resources>,
    pub queues: QueueConfig,
    pub holds: bool,
    /// Times are whole seconds.
    pub jobs: Vec<Job>,
}

impl Case {
    pub fn generate(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let holds = rng.bool();
        let nodes =
            (0..rng.u32(1..=4))
                .map(|it| {
                    if it == 0 { sized(8, 8) } else { sized(pick(rng, [4, 8]), pick(rng, [4, 8])) }
                })
                .collect();
        let queues = tree(|name| {
            let mut queue =
                Queue { weight: Some(Ratio::percent(pick(rng, [100, 200]))), ..Queue::new(name) };
            queue.settings.order = Some(pick(rng, [Order::FirstCome, Order::Fair]));
            Queue {
                maximum: Quota::percent(if !holds && one_in(rng, 3) { 70 } else { 100 }),
                ..queue
            }
        });
        let job = |_| Job {
            submitted: rng.u64(..12),
            queue: pick(rng, LEAVES),
            priority: (!holds && one_in(rng, 4)).into(),
            count: rng.u32(1..=3),
            size: Size(pick(rng, [1, 1, 2, 3, 4, 8]), pick(rng, [1, 1, 2, 4])),
            run_time: rng.u64(1..=6),
            limit: rng.u64(6..=12),
        };
        Self { nodes, queues, holds, jobs: (0..10).map(job).collect() }
    }

    pub fn describe(&self) -> Vec<String> {
        let nodes = self.nodes.iter().map(|node| format!("a node has {node}"));
        let jobs = self.jobs.iter().map(|job| format!("{job:?}"));
        nodes
            .chain([describe_queues(&self.queues), format!("holds: {}", self.holds)])
            .chain(jobs)
            .collect()
    }

    /// Returns how many grants were compared.
    pub fn compare(&self) -> Checked<u64> {
        let blocked = if self.holds { Blocked::Easy } else { Blocked::Skip };
        let mut core = Scheduler::new(Policy { blocked, ..Policy::default() }, self.queues.clone())
            .expect("generated queues are valid");
        let mut cluster = Resources::default();
        for (node, capacity) in (0..).map(NodeId).zip(&self.nodes) {
            cluster += capacity;
            let spec =
                NodeSpec { capacity: capacity.clone(), runs_native: true, ..NodeSpec::default() };
            core.apply(Time(0), Event::NodeUpdated { node, spec })
                .expect("it has no named resources");
        }
        let (queues, wanted) = (self.queues.resolve(&cluster), vec![0; self.jobs.len()]);
        let mut naive =
            Naive { case: self, queues, now: 0, wanted, running: Vec::new(), hold: None };
        let (mut ends, mut compared) = (Vec::<(u64, GrantId)>::new(), 0);
        let moments = |ends: &[(u64, GrantId)]| {
            ends.iter()
                .map(|end| end.0)
                .chain(self.jobs.iter().map(|it| it.submitted))
                .collect::<Vec<_>>()
        };
        while let Some(second) = moments(&ends).into_iter().filter(|&it| it >= naive.now).min() {
            let now = Time(1000 + second * 1000);
            naive.now = second;
            naive.running.retain(|run| run.started + self.jobs[run.job].run_time > second);
            for (_, grant) in ends.extract_if(.., |end| end.0 == second) {
                core.apply(now, Event::ContainerEnded { grant, replace: false })
                    .expect("ends are never refused");
            }
            for (index, job) in
                self.jobs.iter().enumerate().filter(|(_, job)| job.submitted == second)
            {
                let event = Event::Submitted { job: JobId(index as u32), spec: job.spec(now) };
                naive.wanted[index] = if core.apply(now, event).is_ok() { job.count } else { 0 };
            }
            let (mut decisions, mut real) = (Vec::new(), Vec::new());
            core.schedule(now, usize::MAX, &mut decisions);
            for decision in decisions {
                if let Decision::Grant(Grant { id, job, node, .. }) = decision {
                    ends.push((second + self.jobs[job.0 as usize].run_time, id));
                    real.push((job.0 as usize, node.0 as usize));
                }
            }
            let expected = naive.schedule();
            require(real == expected, Invariant::Reference, || {
                format!("at {second}s, (job, node) were {real:?} and not {expected:?}")
            })?;
            (compared, naive.now) = (compared + real.len() as u64, second + 1);
        }
        Ok(compared)
    }
}

impl Job {
    fn spec(&self, now: Time) -> JobSpec {
        let request = Request::new(self.count, sized(self.size.0 as u64, self.size.1 as u64));
        JobSpec {
            queue: Some(self.queue.into()),
            priority: self.priority,
            time_limit: Some(Span::seconds(self.limit)),
            ..JobSpec::new("ann", "job", now, Demand::Native(request))
        }
    }
}

struct Run {
    job: usize,
    node: usize,
    started: u64,
}

struct Naive<'a> {
    case: &'a Case,
    queues: Vec<ResolvedQueue<'a>>,
    now: u64,
    wanted: Vec<u32>,
    running: Vec<Run>,
    /// A job and a node.
    hold: Option<(usize, usize)>,
}

impl Naive<'_> {
    fn schedule(&mut self) -> Vec<(usize, usize)> {
        let before = self.running.len();
        while self.act() {}
        if let Some((job, node)) = self.hold {
            let soonest = self.soonest_node(job);
            if self.ready_at(job, soonest) < self.ready_at(job, node) {
                self.hold = Some((job, soonest));
                while self.act() {}
            }
        }
        self.running[before..].iter().map(|run| (run.job, run.node)).collect()
    }

    /// The holder first, then whoever is next, and then whoever can use the held room.
    fn act(&mut self) -> bool {
        if let Some((job, held)) = self.hold
            && let Some(node) =
                Some(held).filter(|_| self.size(job).fits(self.free(held))).or(self.best_node(job))
        {
            self.hold = None;
            return self.start(job, node);
        }
        let may_hold = self.case.holds && self.hold.is_none();
        let can_act =
            |job| may_hold || self.is_within_maximums(job) && self.best_node(job).is_some();
        if let Some(job) = self
            .in_line()
            .filter(|&job| can_act(job))
            .min_by_key(|&job| (self.turns(job), self.rank(job)))
        {
            match self.best_node(job) {
                Some(node) => return self.start(job, node),
                None => self.hold = Some((job, self.soonest_node(job))),
            }
            return true;
        }
        let Some((holder, node)) = self.hold else { return false };
        let start = self.ready_at(holder, node);
        let spare = self.free_at(node, start) - self.size(holder);
        let is_harmless = |job: usize| {
            self.now + self.case.jobs[job].limit <= start || self.size(job).fits(spare)
        };
        let fillers = self.in_line().filter(|&job| {
            job != holder && self.size(job).fits(self.free(node)) && is_harmless(job)
        });
        let filler =
            fillers.min_by_key(|&job| (self.turns(job).pop().map(|leaf| leaf.0), self.rank(job)));
        filler.is_some_and(|job| self.start(job, node))
    }

    fn start(&mut self, job: usize, node: usize) -> bool {
        self.wanted[job] -= 1;
        self.running.push(Run { job, node, started: self.now });
        true
    }

    fn in_line(&self) -> impl Iterator<Item = usize> {
        (0..self.wanted.len())
            .filter(|&job| self.wanted[job] > u32::from(self.hold.is_some_and(|it| it.0 == job)))
    }

    fn size(&self, job: usize) -> Size {
        self.case.jobs[job].size
    }

    /// From the top down, without the root.
    fn lineage(&self, job: usize) -> Vec<usize> {
        let leaf = self.queues.iter().position(|it| it.queue.name == self.case.jobs[job].queue);
        let mut lineage: Vec<_> =
            std::iter::successors(leaf, |&it| self.queues[it].parent).collect();
        lineage.pop();
        lineage.reverse();
        lineage
    }

    fn charged(&self, counts: impl Fn(usize) -> bool) -> Size {
        let jobs = self.running.iter().map(|run| run.job).chain(self.hold.map(|hold| hold.0));
        jobs.filter(|&job| counts(job)).fold(Size::default(), |sum, job| sum + self.size(job))
    }

    fn charged_to(&self, queue: usize) -> Size {
        self.charged(|job| self.lineage(job).contains(&queue))
    }

    /// A case with holds has no maximums.
    fn is_within_maximums(&self, job: usize) -> bool {
        self.case.holds
            || self.lineage(job).into_iter().all(|it| {
                (self.charged_to(it) + self.size(job)).resources().fits_in(&self.queues[it].maximum)
            })
    }

    fn turns(&self, job: usize) -> Vec<(u64, usize)> {
        self.lineage(job)
            .into_iter()
            .map(|it| (self.charged_to(it).share_of(&self.queues[it].guarantee), it))
            .collect()
    }

    fn rank(&self, job: usize) -> (Reverse<i32>, u64, usize) {
        let key = match self.lineage(job).pop().and_then(|leaf| self.queues[leaf].settings.order) {
            Some(Order::Fair) => self.charged(|it| it == job).share_of(&self.queues[0].guarantee),
            _ => 1000 + self.case.jobs[job].submitted * 1000,
        };
        (Reverse(self.case.jobs[job].priority), key, job)
    }

    fn capacity(&self, node: usize) -> Size {
        let capacity = &self.case.nodes[node];
        Size(capacity.memory.0 as i64 / 1024, capacity.cpu.whole_cores() as i64)
    }

    /// Going by time limits.
    fn free_at(&self, node: usize, at: u64) -> Size {
        let staying = self
            .running
            .iter()
            .filter(|run| run.node == node && run.started + self.case.jobs[run.job].limit > at);
        staying.fold(self.capacity(node), |free, run| free - self.size(run.job))
    }

    fn free(&self, node: usize) -> Size {
        self.free_at(node, self.now)
    }

    fn ready_at(&self, job: usize, node: usize) -> u64 {
        (self.now..self.now + 13)
            .find(|&at| self.size(job).fits(self.free_at(node, at)))
            .unwrap_or(u64::MAX)
    }

    fn soonest_node(&self, job: usize) -> usize {
        (0..self.case.nodes.len()).min_by_key(|&node| self.ready_at(job, node)).unwrap_or(0)
    }

    fn best_node(&self, job: usize) -> Option<usize> {
        let unheld =
            (0..self.case.nodes.len()).filter(|&node| self.hold.is_none_or(|it| it.1 != node));
        unheld.filter(|&node| self.size(job).fits(self.free(node))).min_by_key(|&node| {
            let eighths = |size: Size| {
                Size(size.0 * 8 / self.capacity(node).0, size.1 * 8 / self.capacity(node).1)
            };
            let (before, after) =
                (eighths(self.free(node)), eighths(self.free(node) - self.size(job)));
            after.0 + after.1 + (after.0 - after.1).abs() - (before.0 - before.1).abs()
        })
    }
}

impl Size {
    fn fits(self, room: Size) -> bool {
        self.0 <= room.0 && self.1 <= room.1
    }

    fn resources(self) -> Resources {
        sized(self.0 as u64, self.1 as u64)
    }

    /// The bits of the dominant share, rounded as the real scheduler rounds it.
    fn share_of(self, whole: &Resources) -> u64 {
        let part = |amount: u64, whole: u64| amount as f64 * (1.0 / whole as f64);
        let size = self.resources();
        part(size.memory.0, whole.memory.0).max(part(size.cpu.0, whole.cpu.0)).to_bits()
    }
}

impl Add for Size {
    type Output = Size;
    fn add(self, other: Size) -> Size {
        Size(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Size {
    type Output = Size;
    fn sub(self, other: Size) -> Size {
        Size(self.0 - other.0, self.1 - other.1)
    }
}
