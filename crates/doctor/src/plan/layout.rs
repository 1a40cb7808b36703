//! Where a job's containers would go on an empty cluster.

use creel_spark::{Demand, Settings};
use creel_types::{Mebibytes, Millicores, Resources};

#[derive(Debug, Clone, Default)]
pub struct Cluster {
    /// Each size of node, and how many there are of it.
    pub nodes: Vec<(Resources, u64)>,
    /// The most that the job's queue may hold.
    pub queue_limit: Option<Resources>,
}

impl Cluster {
    pub(super) fn node_count(&self) -> u64 {
        self.nodes.iter().map(|(_, count)| count).sum()
    }

    pub(super) fn largest_node(&self) -> Resources {
        self.nodes.iter().map(|(node, _)| node).max().cloned().unwrap_or_default()
    }
}

pub fn is_standalone(settings: &Settings) -> bool {
    settings.get("spark.master").is_some_and(|master| master.starts_with("spark://"))
}

#[derive(Debug, Clone, Default)]
pub struct Layout {
    /// What an executor takes from its node.
    pub executor: Resources,
    /// `None` when the cluster runs only the executors: standalone in client mode, or with an
    /// unmanaged master.
    pub master: Option<Resources>,
    pub master_fits: bool,
    /// On the node that takes most, without the master.
    pub per_node: u64,
    /// How many executors the cluster and the queue have room for.
    pub room: u64,
    /// How many the job asks for; `None` when it takes all it can get.
    pub wanted: Option<u64>,
    pub executors: u64,
    pub slots: u64,
}

impl Layout {
    pub fn of(settings: &Settings, demand: &Demand, cluster: &Cluster) -> Self {
        if !is_standalone(settings) {
            let is_in_driver = !demand.cluster_mode
                && settings.flag("spark.yarn.unmanagedAM.enabled") == Ok(Some(true));
            return Self::packed(
                demand,
                demand.executor.container(),
                (!is_in_driver).then(|| demand.master.container()),
                demand.most_executors(),
                cluster,
            );
        }
        // A standalone master counts the heap alone.
        let heap_only =
            |size: &creel_spark::JvmSize| Resources { memory: size.heap, ..size.container() };
        let (executor, master) =
            (heap_only(&demand.executor), demand.cluster_mode.then(|| heap_only(&demand.driver)));
        let most_cores = settings.count("spark.cores.max").ok().flatten();
        if settings.has("spark.executor.cores") {
            let wanted = most_cores.map(|cores| cores / demand.executor.cores.max(1));
            return Self::packed(demand, executor, master, wanted, cluster);
        }
        // With no stated size, each worker runs one executor, and the cores are dealt out in turn.
        let workers = cluster.nodes.iter().filter(|(node, _)| executor.fits_in(node));
        let count: u64 = workers.clone().map(|(_, count)| count).sum();
        let present: u64 =
            workers.map(|(node, count)| node.cpu.whole_cores().saturating_mul(*count)).sum();
        let cores = most_cores.unwrap_or(present).min(present);
        let executors = count.min(cores);
        let (each, larger) = (cores / executors.max(1), cores % executors.max(1));
        Self {
            executor: Resources { cpu: Millicores::cores(each.max(1)), ..executor },
            master,
            master_fits: true,
            per_node: executors.min(1),
            room: count,
            wanted: None,
            executors,
            slots: (executors - larger) * demand.slots_in(each)
                + larger * demand.slots_in(each + 1),
        }
    }

    fn packed(
        demand: &Demand,
        executor: Resources,
        master: Option<Resources>,
        wanted: Option<u64>,
        cluster: &Cluster,
    ) -> Self {
        let taken = master.clone().unwrap_or_default();
        let beside_master = |room: &Resources| times_in(&executor, &room.saturating_sub(&taken));
        // The master may land anywhere, so assume the node where it displaces most.
        let hosts = cluster.nodes.iter().filter(|(node, _)| taken.fits_in(node));
        let displaced =
            hosts.map(|(node, _)| times_in(&executor, node) - beside_master(node)).max();
        let on_nodes = cluster.nodes.iter().fold(0, |sum: u64, (node, count)| {
            sum.saturating_add(times_in(&executor, node).saturating_mul(*count))
        });
        let room = on_nodes
            .saturating_sub(displaced.unwrap_or(0))
            .min(cluster.queue_limit.as_ref().map_or(u64::MAX, beside_master));
        let master_fits = displaced.is_some()
            && cluster.queue_limit.as_ref().is_none_or(|limit| taken.fits_in(limit));
        let executors = if master_fits { wanted.unwrap_or(room).min(room) } else { 0 };
        let per_node =
            cluster.nodes.iter().map(|(node, _)| times_in(&executor, node)).max().unwrap_or(0);
        Self {
            executor,
            master,
            master_fits,
            per_node,
            room,
            wanted,
            executors,
            slots: executors.saturating_mul(demand.slots_per_executor()),
        }
    }

    /// What is left on the largest node once it holds all the executors it can.
    pub fn stranded(&self, cluster: &Cluster) -> (Mebibytes, Millicores) {
        let left = cluster.largest_node().saturating_sub(&self.executor.times(self.per_node));
        (left.memory, left.cpu)
    }
}

fn times_in(size: &Resources, room: &Resources) -> u64 {
    let extras = size.extras.iter().map(|(name, &count)| (room.extra(name), count));
    let amounts =
        [(room.memory.0, size.memory.0), (room.cpu.0, size.cpu.0)].into_iter().chain(extras);
    amounts.filter_map(|(present, each)| present.checked_div(each)).min().unwrap_or(0)
}
