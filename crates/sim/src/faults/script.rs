//! What a seed stands for: nodes, queues, and a timed list of jobs and faults.

use creel_control::{Submission, Work, Workers};
use creel_core::config::*;
use creel_core::{Policy, QueueConfig};
use creel_types::node::{NodeInfo, capability};
use creel_types::{Mebibytes, Millicores, Resources, Span, Time};
use fastrand::Rng;

use super::flows::Steps;

pub const LEAVES: [&str; 3] = ["a", "x", "y"];
pub const LABEL: &str = "ssd";
/// One seed in this many has hundreds of nodes, and jobs to match.
const LARGE: u64 = 4096;
/// Jobs and faults come before this, and then everything is mended.
pub const HEALED: Time = Time(120_000);

#[derive(Debug, Clone)]
pub struct Script {
    pub seed: u64,
    pub nodes: Vec<NodeInfo>,
    pub policy: Policy,
    pub queues: QueueConfig,
    /// Until `HEALED`, messages are lost and repeated.
    pub is_lossy: bool,
    /// Containers use little at first, and some then use all. Otherwise use is not played.
    pub has_swelling: bool,
    pub actions: Vec<(Time, Action)>,
}

/// Jobs are named by number, so that dropping one action leaves the others meaning the same.
#[derive(Debug, Clone)]
pub enum Action {
    Submit(usize, Box<Plan>),
    Kill(usize),
    Move(usize, &'static str),
    Prioritize(usize, i32),
    /// With `false`, resumes it.
    Pause(usize, bool),
    Blacklist {
        job: usize,
        node: usize,
    },
    /// With `reboots`, its containers die too.
    Disconnect {
        node: usize,
        span: Span,
        reboots: bool,
    },
    Drain {
        node: usize,
        within: Option<Span>,
    },
    CrashContainer {
        node: usize,
        out_of_memory: bool,
    },
    RestartManager,
    Reload(Box<QueueConfig>),
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub submission: Submission,
    /// Of each copy or worker.
    pub run_time: Span,
    /// What a master really asks for, whatever its settings said, and how many rounds of it.
    pub workers: u32,
    pub worker: Resources,
    pub rounds: u32,
    pub preferred_host: Option<String>,
    pub steps: Steps,
}

impl Script {
    pub fn generate(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let count = if seed % LARGE == LARGE - 1 { rng.usize(100..=300) } else { rng.usize(1..=5) };
        let nodes: Vec<_> = (0..count).map(|number| node(rng, number)).collect();
        let (jobs, is_calm) = (rng.usize(3..=12), one_in(rng, 3));
        let busy_until = pick(rng, [10_000, 40_000, HEALED.0]);
        let limits = pick(rng, [1, 2, 8]);
        let mut actions: Vec<_> = (0..jobs)
            .map(|job| {
                (Time(rng.u64(..busy_until)), Action::Submit(job, plan(rng, &nodes, limits).into()))
            })
            .collect();
        for _ in 0..if is_calm { 0 } else { rng.u32(1..=8) } {
            actions.push((
                Time(rng.u64(..HEALED.0.min(busy_until + 20_000))),
                fault(rng, jobs, nodes.len()),
            ));
        }
        actions.sort_by_key(|(at, _)| *at);
        let policy =
            Policy { hold_share: Ratio::percent(pick(rng, [10, 50, 100])), ..Policy::default() };
        Self {
            seed,
            nodes,
            policy,
            queues: queues(rng),
            is_lossy: !is_calm,
            has_swelling: false,
            actions,
        }
    }

    pub fn describe(&self) -> Vec<String> {
        let nodes = self.nodes.iter().map(|it| {
            let lends =
                if it.capabilities.contains(capability::RIGHT_SIZE) { " and lends" } else { "" };
            format!("{} has {} {:?}{lends}", it.name, it.capacity, it.labels)
        });
        let holds = format!("holds may take {} of the nodes", self.policy.hold_share.as_f64());
        let actions = self.actions.iter().map(|(at, action)| {
            let action = match action {
                Action::Submit(job, plan) => format!("Submit({job}): {}", plan.describe()),
                Action::Reload(config) => format!("Reload: {}", describe_queues(config)),
                other => format!("{other:?}"),
            };
            format!("{:7.3}s {action}", Span(at.0).as_seconds())
        });
        nodes.chain([holds, describe_queues(&self.queues)]).chain(actions).collect()
    }
}

impl Plan {
    fn describe(&self) -> String {
        let Submission { user, queue, priority, time_limit, label, work, .. } = &self.submission;
        let Submission { gang, preemptible, spread, .. } = self.submission;
        let work = match work {
            Work::Native { copies, resources, .. } => format!("{copies} × ({resources})"),
            Work::Yarn { master, workers, .. } => format!(
                "master ({}) declaring ({}) wants {} rounds of {} × ({})",
                master.as_ref().map_or("outside".into(), Resources::to_string),
                workers
                    .as_ref()
                    .map_or("nothing".into(), |it| format!("{} × {}", it.count, it.resources)),
                self.rounds,
                self.workers,
                self.worker
            ),
        };
        let flags = [
            gang.then(|| "gang".into()),
            preemptible.then(|| "preemptible".into()),
            spread.then(|| "spread".into()),
            self.submission.tags.first().cloned(),
            time_limit.map(|limit| format!("limit {limit}")),
            label.clone(),
            self.preferred_host.clone(),
            self.submission.flow.max_running.map(|most| format!("{most} at a time")),
            (self.steps.after.len() + self.steps.after_any.len() > 0)
                .then(|| format!("{:?}", self.steps)),
        ];
        let flags = flags.into_iter().flatten().collect::<Vec<String>>().join(", ");
        let queue = queue.as_deref().unwrap_or_default();
        format!("{user} in {queue} at priority {priority}, {work} for {} [{flags}]", self.run_time)
    }
}

pub fn describe_queues(config: &QueueConfig) -> String {
    let whole = Resources::new(Mebibytes(100), Millicores(100));
    let queues = config.resolve(&whole).into_iter().map(|it| {
        let Settings { order, user_share, user_limit_factor, master_share, .. } = it.settings;
        let figures = [
            ("user share", user_share.map(Ratio::as_f64)),
            ("user factor", user_limit_factor.map(Ratio::as_f64)),
            ("master share", master_share.map(Ratio::as_f64)),
            ("jobs", it.queue.max_running_jobs.map(f64::from)),
            ("jobs a user", it.settings.max_running_jobs_per_user.map(f64::from)),
        ];
        let figures: String =
            figures.iter().filter_map(|(name, it)| Some(format!(" {name} {}", (*it)?))).collect();
        let (least, most) = (it.guarantee.memory.0, it.maximum.memory.0);
        format!("{} {least}-{most}% {:?}{figures}; ", it.path, order.unwrap_or_default())
    });
    format!(
        "{}fitting {:?}, preemption {}",
        queues.collect::<String>(),
        config.fitting,
        config.preemption.is_some()
    )
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

pub fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

pub fn sized(gib: u64, cores: u64) -> Resources {
    Resources::new(Mebibytes::gib(gib), Millicores::cores(cores))
}

fn node(rng: &mut Rng, number: usize) -> NodeInfo {
    let gpus = if one_in(rng, 6) { 2 } else { 0 };
    NodeInfo {
        name: format!("n{number}"),
        host: format!("h{number}"),
        rack: format!("/r{}", number / 2),
        labels: one_in(rng, 6).then(|| LABEL.into()).into_iter().collect(),
        capacity: sized(pick(rng, [4, 8, 8]), pick(rng, [4, 8])).with_extra(Resources::GPU, gpus),
        rpc_port: 0,
        http_port: 0,
        capabilities: [capability::NATIVE, capability::GROWTH].map(String::from).into(),
        enforcement: String::new(),
    }
}

/// `a`, and `x` and `y` under `team`.
pub fn tree(mut queue: impl FnMut(&str) -> Queue) -> QueueConfig {
    let team = Queue { children: vec![queue("x"), queue("y")], ..queue("team") };
    QueueConfig::with_queues(vec![queue("a"), team])
}

fn queues(rng: &mut Rng) -> QueueConfig {
    let rarely = pick(rng, [3, 8, 1000]);
    let mut config = tree(|name| {
        let mut sometimes = |choices| one_in(rng, rarely).then(|| pick(rng, choices));
        let mut queue = Queue::new(name);
        queue.maximum.rest = sometimes([40, 75]).map(|it| Amount::OfParent(Ratio::percent(it)));
        queue.max_running_jobs = sometimes([2, 3]).map(|jobs| jobs as u32);
        queue.settings.user_share = sometimes([25, 100]).map(Ratio::percent);
        queue.settings.user_limit_factor = sometimes([50, 200]).map(Ratio::percent);
        queue.settings.master_share = sometimes([10, 50]).map(Ratio::percent);
        queue.settings.max_running_jobs_per_user = sometimes([1, 2]).map(|jobs| jobs as u32);
        queue.settings.order =
            Some(pick(rng, [Order::FirstCome, Order::Fair, Order::ShortestFirst]));
        Queue { weight: Some(Ratio::percent(pick(rng, [100, 300]))), ..queue }
    });
    config.preemption =
        one_in(rng, 3).then_some(Preemption { after: Span::seconds(2), grace: Span::seconds(3) });
    if one_in(rng, 12) {
        config.fitting = Fitting::IgnoreCores;
    }
    config
}

/// One job in `limits` has a time limit.
fn plan(rng: &mut Rng, nodes: &[NodeInfo], limits: u32) -> Plan {
    let like = &nodes[rng.usize(..nodes.len())];
    let gpus = if rng.bool() { like.capacity.extra(Resources::GPU) / 2 } else { 0 };
    let worker = sized(pick(rng, [1, 1, 2, 2, 3, 4, 8]), pick(rng, [1, 1, 2, 4]))
        .with_extra(Resources::GPU, gpus);
    let (workers, rounds) = (rng.u32(1..=4) * (nodes.len() as u32 / 12).max(1), rng.u32(1..=2));
    let preferred_host = one_in(rng, 8).then(|| like.host.clone());
    let work = if rng.bool() {
        let hosts = preferred_host.iter().cloned().collect();
        Work::Native { copies: workers, resources: worker.clone(), retries: rng.u32(..3), hosts }
    } else {
        let declared = match one_in(rng, 5) {
            true => Workers { count: rng.u32(1..=4), resources: sized(2, 1), fixed: true },
            false => Workers { count: workers, resources: worker.clone(), fixed: true },
        };
        let master = (!one_in(rng, 6)).then(|| sized(pick(rng, [1, 2, 3]), 1));
        let workers = (!one_in(rng, 3)).then_some(declared);
        Work::Yarn { kind: Work::SPARK.into(), master, max_attempts: None, workers }
    };
    let run_time = Span::seconds(pick(rng, [1, 3, 10, 30]));
    let submission = Submission {
        queue: Some(pick(rng, LEAVES).into()),
        priority: one_in(rng, 6).into(),
        time_limit: one_in(rng, limits).then(|| Span(run_time.0 * pick(rng, [1, 3, 4, 12]) / 2)),
        preemptible: one_in(rng, 5),
        spread: one_in(rng, 8),
        gang: one_in(rng, 3),
        label: like.labels.first().filter(|_| one_in(rng, 3)).cloned(),
        ..Submission::new(pick(rng, ["ann", "bob"]), pick(rng, ["etl", "fit"]), work)
    };
    Plan { submission, run_time, workers, worker, rounds, preferred_host, steps: Steps::default() }
}

fn fault(rng: &mut Rng, jobs: usize, nodes: usize) -> Action {
    let (job, node) = (rng.usize(..jobs), rng.usize(..nodes));
    match rng.u32(..13) {
        0 | 1 => Action::Kill(job),
        2 => Action::Move(job, pick(rng, LEAVES)),
        3 => Action::Prioritize(job, rng.i32(-1..=2)),
        4 => Action::Blacklist { job, node },
        5 | 6 => Action::Disconnect {
            node,
            span: Span::seconds(pick(rng, [1, 10, 90])),
            reboots: rng.bool(),
        },
        7 => Action::Drain { node, within: rng.bool().then_some(Span::seconds(5)) },
        8..=10 => Action::CrashContainer { node, out_of_memory: one_in(rng, 3) },
        11 => Action::RestartManager,
        _ => Action::Reload(queues(rng).into()),
    }
}
