//! Placements a second on a full, churning cluster with a standing backlog, 200 queues and 50
//! shapes, with holds and backfill on. The time is this process's CPU time, and covers all that
//! a placement costs: submitting its job, granting it, ending it, and this harness.

use creel_core::config::{Queue, Ratio};
use creel_core::*;
use creel_sim::workload::alike_nodes;
use creel_types::{JobId, Mebibytes, Millicores, Resources, Span, Time};
use fastrand::Rng;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// As in the `creel` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MEASURED: u64 = 300_000;
const SHAPES: usize = 50;
/// Containers run for up to a minute.
const TICK: Span = Span(50);
const LONGEST_RUN_TICKS: usize = 1200;

#[derive(Clone, Copy)]
struct Setup {
    nodes: usize,
    waiting: usize,
    containers_a_request: u32,
    /// How many containers end between two rounds of scheduling.
    ends_a_round: usize,
}

struct Load {
    setup: Setup,
    core: Scheduler,
    rng: Rng,
    queues: Vec<String>,
    tick: usize,
    /// What ends at each tick, round and round.
    calendar: Vec<Vec<(GrantId, JobId)>>,
    jobs: Vec<Progress>,
    decisions: Vec<Decision>,
    ends: usize,
    placed: u64,
}

struct Progress {
    shape: u8,
    to_grant: u32,
    to_end: u32,
    longest_ticks: u32,
}

fn main() {
    let standard =
        Setup { nodes: 10_000, waiting: 100_000, containers_a_request: 10, ends_a_round: 32 };
    let setups = [
        standard,
        Setup { nodes: 100_000, waiting: 1_000_000, ..standard },
        Setup { ends_a_round: 1, ..standard },
        Setup { containers_a_request: 1, ..standard },
    ];
    let only: Option<usize> = std::env::args().find_map(|argument| argument.parse().ok());
    println!("  nodes  waiting  containers  ends a  placements   ns each  memory  held");
    println!("        requests   a request   round    a second              used  nodes");
    for (_, setup) in
        setups.into_iter().enumerate().filter(|(row, _)| only.is_none_or(|it| it == *row))
    {
        measure(setup);
    }
}

fn measure(setup: Setup) {
    let mut load = Load::new(setup);
    // Until the first containers have made way for a settled mix.
    load.run_until(2 * load.placed);
    let (placed, started) = (load.placed, cpu_seconds());
    load.run_until(placed + MEASURED);
    let rate = (load.placed - placed) as f64 / (cpu_seconds() - started);
    let root = &load.core.queues(load.now())[0];
    let used = 100.0 * root.running.memory.0 as f64 / root.maximum.memory.0 as f64;
    let nodes = (0..setup.nodes as u32).filter_map(|node| load.core.node(NodeId(node)));
    let held = nodes.filter(|node| !node.holds.is_empty()).count();
    let Setup { nodes, waiting, containers_a_request: containers, ends_a_round: ends } = setup;
    println!(
        "{nodes:7} {waiting:8} {containers:11} {ends:7} {rate:11.0} {:9.0} {used:6.1}% {held:6}",
        1e9 / rate
    );
}

fn cpu_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may read its own usage");
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

impl Load {
    fn new(setup: Setup) -> Self {
        let leaf = |number: u64| Queue {
            weight: Some(Ratio::percent(100 + 10 * number)),
            ..Queue::new(&format!("q{number}"))
        };
        let parent = |number| Queue { children: (0..20).map(leaf).collect(), ..leaf(number) };
        let config = QueueConfig::with_queues((0..10).map(parent).collect());
        let mut core = Scheduler::new(Policy::default(), config).expect("the queues are valid");
        let capacity = Resources::new(Mebibytes::gib(256), Millicores::cores(64));
        for (node, spec) in (0..).map(NodeId).zip(alike_nodes(setup.nodes, &capacity)) {
            core.apply(Time(0), Event::NodeUpdated { node, spec }).expect("the node is valid");
        }
        let leaves = core.queues(Time(0)).into_iter().filter(|queue| queue.is_leaf);
        let mut load = Self {
            setup,
            queues: leaves.map(|queue| queue.path).collect(),
            core,
            rng: Rng::with_seed(1),
            tick: 0,
            calendar: vec![Vec::new(); LONGEST_RUN_TICKS + 1],
            jobs: Vec::new(),
            decisions: Vec::new(),
            ends: 0,
            placed: 0,
        };
        (0..setup.waiting).for_each(|request| load.submit((request % SHAPES) as u8));
        load.schedule();
        load
    }

    fn now(&self) -> Time {
        Time(0) + TICK * self.tick as u64
    }

    fn apply(&mut self, event: Event) {
        self.core.apply(self.now(), event).expect("the event is valid");
    }

    /// From 2 GiB and 1 core to 32 GiB and 8 cores, and one shape that needs a whole node. Half
    /// of the jobs have time limits.
    fn submit(&mut self, shape: u8) {
        let (gib, cores) = match shape {
            0 => (256, 32),
            shape => (
                [2, 4, 6, 8, 12, 16, 32][shape as usize % 7],
                [1, 2, 3, 4, 5, 6, 8][(shape as usize - 1) / 7],
            ),
        };
        let count = self.setup.containers_a_request;
        let request =
            Request::new(count, Resources::new(Mebibytes::gib(gib), Millicores::cores(cores)));
        let longest_ticks = LONGEST_RUN_TICKS as u32 / 10 * self.rng.u32(1..=10);
        let user = ["ann", "bob", "eve", "kim"][self.rng.usize(..4)];
        let spec = JobSpec {
            queue: Some(self.queues[self.rng.usize(..self.queues.len())].clone()),
            time_limit: self.rng.bool().then_some(TICK * u64::from(longest_ticks)),
            ..JobSpec::new(user, "job", self.now(), Demand::Native(request))
        };
        self.apply(Event::Submitted { job: JobId(self.jobs.len() as u32), spec });
        self.jobs.push(Progress { shape, to_grant: count, to_end: count, longest_ticks });
    }

    /// Each request that is fully granted is replaced by one of its shape, so the backlog stands.
    fn schedule(&mut self) {
        let mut decisions = std::mem::take(&mut self.decisions);
        self.core.schedule(self.now(), usize::MAX, &mut decisions);
        for decision in decisions.drain(..) {
            let Decision::Grant(Grant { id, job, .. }) = decision else { continue };
            let progress = &mut self.jobs[job.0 as usize];
            let end = (self.tick + self.rng.u32(1..progress.longest_ticks) as usize)
                % self.calendar.len();
            self.calendar[end].push((id, job));
            self.placed += 1;
            progress.to_grant -= 1;
            if let Progress { to_grant: 0, shape, .. } = *progress {
                self.submit(shape);
            }
        }
        self.decisions = decisions;
    }

    fn run_until(&mut self, placed: u64) {
        while self.placed < placed {
            self.tick += 1;
            let today = self.tick % self.calendar.len();
            while let Some((grant, job)) = self.calendar[today].pop() {
                self.apply(Event::ContainerEnded { grant, replace: false });
                self.jobs[job.0 as usize].to_end -= 1;
                if self.jobs[job.0 as usize].to_end == 0 {
                    self.apply(Event::JobEnded { job, succeeded: true });
                }
                self.ends += 1;
                if self.ends.is_multiple_of(self.setup.ends_a_round) {
                    self.schedule();
                }
            }
        }
    }
}
