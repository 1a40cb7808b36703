//! A made-up load on which memory runs out before cores, and a tenth of the jobs need a whole
//! node: the load that tempts a scheduler to drain its cluster.

use creel_types::{Mebibytes, Millicores, Resources, Span, Time};
use fastrand::Rng;

use super::{TraceJob, Workload, alike_nodes};

const NODES: usize = 50;
const NODE_GIB: u64 = 64;
const JOBS: usize = 100_000;
/// The memory asked for, as a part of what the cluster has.
const LOAD: f64 = 0.95;

/// Small jobs take 2 to 16 GiB. Jobs run from 1 to 30 minutes, and have time limits of one to
/// three times that.
pub fn memory_bound_mix(seed: u64) -> Workload {
    let mut rng = Rng::with_seed(seed);
    let mut jobs: Vec<_> = (0..JOBS).map(|_| job(&mut rng)).collect();
    let work: u64 = jobs.iter().map(|job| job.resources.memory.0 * job.run_time.0).sum();
    let memory = Mebibytes::gib(NODE_GIB);
    let length = work as f64 / (memory.0 * NODES as u64) as f64 / LOAD;
    jobs.iter_mut().for_each(|job| job.submitted = Time((rng.f64() * length) as u64));
    jobs.sort_by_key(|job| job.submitted);
    let nodes = alike_nodes(NODES, &Resources::new(memory, Millicores::cores(32)));
    Workload { jobs, nodes, ..Workload::default() }
}

fn job(rng: &mut Rng) -> TraceJob {
    let gib = if rng.u32(..10) == 0 { NODE_GIB } else { 2 << rng.u32(..4) };
    let run_time = Span((60_000.0 * 30f64.powf(rng.f64())) as u64);
    TraceJob {
        run_time,
        time_limit: Some(Span((run_time.0 as f64 * (1.0 + 2.0 * rng.f64())) as u64)),
        resources: Resources::new(Mebibytes::gib(gib), Millicores::cores(gib.div_ceil(4))),
        copies: 1,
        user: format!("user{}", rng.u32(..20)),
        ..TraceJob::default()
    }
}
