//! Finds the settings nearest to the user's under which the job fits and has the slots it needs.

use creel_spark::{Demand, SMALLEST_HEAP, Settings, check_settings};
use creel_types::Mebibytes;

use super::Xgboost;
use super::layout::{Cluster, Layout, is_standalone};

const CORES: &str = "spark.executor.cores";
const HEAP: &str = "spark.executor.memory";
const INSTANCES: &str = "spark.executor.instances";
const CORES_MAX: &str = "spark.cores.max";
const TASK_CPUS: &str = "spark.task.cpus";
const DYNAMIC: &str = "spark.dynamicAllocation.enabled";

/// More tasks than this in one JVM share too much: one heap, one collector, one failure.
const USUAL_CORES: u64 = 5;
const MOST_CORES_TRIED: u64 = 256;
const HEAP_STEP: u64 = 64;

pub fn states_no_size(settings: &Settings) -> bool {
    ![CORES, HEAP, INSTANCES, CORES_MAX].iter().any(|key| settings.has(key))
}

struct Search<'a> {
    base: Settings,
    cluster: &'a Cluster,
}

/// Only the settings that change; `None` when no sizes will do.
pub fn suggest(settings: &Settings, cluster: &Cluster, xgboost: Xgboost) -> Option<Settings> {
    let (demand, node) = (Demand::of(settings).ok()?, cluster.largest_node());
    let least = xgboost.threads.unwrap_or(1);
    let most = demand.task_cpus.0.div_ceil(1000).max(least).min(node.cpu.whole_cores());
    // Narrower tasks are the last resort, since the job's code may count on its threads.
    let mut task_cpus = (least..=most).rev().take(MOST_CORES_TRIED as usize);
    task_cpus.find_map(|cpus| with_task_cpus(settings, cluster, xgboost, cpus))
}

fn with_task_cpus(
    settings: &Settings,
    cluster: &Cluster,
    xgboost: Xgboost,
    cpus: u64,
) -> Option<Settings> {
    let (demand, node) = (Demand::of(settings).ok()?, cluster.largest_node());
    let layout = Layout::of(settings, &demand, cluster);
    let mut search = Search { base: settings.clone(), cluster };
    if cpus != demand.task_cpus.0.div_ceil(1000) {
        search.base.set(TASK_CPUS, cpus.to_string());
    }
    if xgboost.workers.is_some() && demand.dynamic.is_some() {
        search.base.set(DYNAMIC, "false");
    }
    if !layout.master_fits {
        let role = if demand.cluster_mode { "driver" } else { "yarn.am" };
        search.base.set(
            format!("spark.{role}.memory"),
            Mebibytes((node.memory.0 / 4).max(512)).as_setting(),
        );
        search.base.set(format!("spark.{role}.cores"), "1");
    }

    let needed = xgboost.workers.unwrap_or(1);
    let mut sizes: Vec<u64> = (cpus..=node.cpu.whole_cores())
        .step_by(cpus as usize)
        .take(MOST_CORES_TRIED as usize)
        .collect();
    let (cores, heap, wanted) = if states_no_size(settings) {
        // The largest usual size that comes within a tenth of the most slots, at the default heap for each.
        let slots_at = |cores: u64| search.slots(cores, demand.executor.heap * (cores / cpus));
        let most = sizes.iter().map(|&cores| slots_at(cores)).max()?;
        let merit = |&cores: &u64| {
            let is_near_most = slots_at(cores) >= most - most / 10;
            (
                search.slots(cores, Mebibytes(512)) >= needed,
                cores <= USUAL_CORES.max(cpus),
                is_near_most,
                cores,
            )
        };
        let cores = sizes.iter().copied().max_by_key(merit)?;
        let slots = xgboost.workers.unwrap_or(slots_at(cores).max(1));
        (
            cores,
            search.largest_heap(cores, node.memory, slots)?,
            xgboost.workers.map_or(u64::MAX, |_| 1),
        )
    } else {
        sizes.sort_by_key(|cores| cores.abs_diff(layout.executor.cpu.whole_cores()));
        // Less memory may break the job, so every count of cores is tried before the heap shrinks.
        let heap = demand.executor.heap.max(SMALLEST_HEAP);
        let kept = sizes
            .iter()
            .find(|&&cores| search.slots(cores, heap) >= needed)
            .map(|&cores| (cores, heap));
        let (cores, heap) = kept.or_else(|| {
            sizes.iter().find_map(|&cores| Some((cores, search.largest_heap(cores, heap, needed)?)))
        })?;
        let same_cores = layout
            .executor
            .cpu
            .whole_cores()
            .saturating_mul(layout.wanted.unwrap_or(layout.executors));
        (
            cores,
            heap,
            if is_standalone(settings) {
                same_cores / cores
            } else {
                layout.wanted.unwrap_or(u64::MAX)
            },
        )
    };

    let (mut better, demand, layout) = search.sized(cores, heap)?;
    let count = wanted.max(needed.div_ceil(demand.slots_per_executor().max(1))).min(layout.room);
    match demand.dynamic {
        _ if is_standalone(settings) => better.set(CORES_MAX, (count * cores).to_string()),
        Some(_) => {}
        None => better.set(INSTANCES, count.to_string()),
    }
    let is_change = |&(key, _): &(&str, &str)| {
        settings.get(key) != better.get(key)
            && (settings.memory(key).ok().is_none()
                || settings.memory(key).ok() != better.memory(key).ok())
    };
    let is_default = |&(key, value): &(&str, &str)| {
        !settings.has(key) && !states_no_size(settings) && (key, value) == (HEAP, "1g")
    };
    check_settings(&better)
        .is_empty()
        .then(|| better.iter().filter(|pair| is_change(pair) && !is_default(pair)).collect())
}

impl Search<'_> {
    fn sized(&self, cores: u64, heap: Mebibytes) -> Option<(Settings, Demand, Layout)> {
        let mut settings = self.base.clone();
        settings.extend([(CORES, cores.to_string()), (HEAP, heap.as_setting())]);
        let demand = Demand::of(&settings).ok()?;
        let layout = Layout::of(&settings, &demand, self.cluster);
        Some((settings, demand, layout))
    }

    /// The slots that executors of this size would give if they filled the cluster.
    fn slots(&self, cores: u64, heap: Mebibytes) -> u64 {
        let fitting = self.sized(cores, heap).filter(|(.., layout)| layout.master_fits);
        fitting.map_or(0, |(_, demand, layout)| {
            layout.room.saturating_mul(demand.slots_per_executor())
        })
    }

    fn largest_heap(&self, cores: u64, at_most: Mebibytes, slots: u64) -> Option<Mebibytes> {
        let is_enough = |steps: u64| self.slots(cores, Mebibytes(steps * HEAP_STEP)) >= slots;
        let mut fits = SMALLEST_HEAP.0.div_ceil(HEAP_STEP);
        let mut too_large = (at_most.0 / HEAP_STEP).max(fits) + 1;
        if !is_enough(fits) {
            return None;
        }
        while too_large - fits > 1 {
            let middle = fits.midpoint(too_large);
            *(if is_enough(middle) { &mut fits } else { &mut too_large }) = middle;
        }
        Some(Mebibytes(fits * HEAP_STEP))
    }
}
