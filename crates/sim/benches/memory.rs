//! The memory that the control plane and the scheduler take for a million running containers
//! on 10,000 nodes, each with a usage reading, as the growth of this process's peak.

use creel_control::{Cluster, Settings, Submission, Work};
use creel_core::{Policy, QueueConfig};
use creel_types::node::{NodeInfo, Usage, capability};
use creel_types::{Mebibytes, Millicores, Resources, Span, Time};
use nix::sys::resource::{UsageWho, getrusage};

/// As in the `creel` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NODES: u32 = 10_000;
const CONTAINERS: u32 = 1_000_000;
const NOW: Time = Time(0);

fn main() {
    let copies = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(100);
    let before = peak_mb();
    let mut cluster = Cluster::new(Settings::default(), Policy::default(), QueueConfig::default())
        .expect("the defaults are valid");
    let resources = Resources::new(Mebibytes::gib(1), Millicores::cores(1));
    for number in 0..NODES {
        let info = NodeInfo {
            name: format!("node-{number}"),
            host: format!("node-{number}"),
            rack: format!("/rack-{}", number / 40),
            labels: Default::default(),
            capacity: resources.times((CONTAINERS / NODES).into()),
            rpc_port: 0,
            http_port: 0,
            capabilities: [capability::NATIVE.into()].into(),
            enforcement: "cgroup v2".into(),
        };
        cluster.node_joined(NOW, info, Vec::new(), Vec::new()).expect("the node is valid");
    }
    for number in 0..CONTAINERS / copies {
        let work =
            Work::Native { copies, resources: resources.clone(), retries: 0, hosts: Vec::new() };
        let job = Submission {
            time_limit: Some(Span::hours(1)),
            ..Submission::new(&format!("user{}", number % 100), "job", work)
        };
        let id = cluster.new_job_id();
        cluster.submit(NOW, id, job).expect("the job fits");
        while cluster.next_deadline().is_some_and(|deadline| deadline <= NOW) {
            cluster.step(NOW);
        }
    }
    for node in cluster.nodes().map(|(id, _)| id).collect::<Vec<_>>() {
        let readings = cluster.node(node).containers().map(|id| (id, Usage::default())).collect();
        cluster.usage_reported(NOW, node, readings);
    }
    let running = cluster.scheduler().queues(NOW)[0].containers;
    println!("{running} running containers in jobs of {copies} take {} MB", peak_mb() - before);
}

fn peak_mb() -> i64 {
    getrusage(UsageWho::RUSAGE_SELF).expect("a process may read its own usage").max_rss() / 1024
}
