//! The pod lists of Alibaba's GPU trace of 2023. Pods share GPUs, so a node's GPUs are counted
//! in thousandths, as one pool.

use std::collections::BTreeSet;

use creel_types::{Mebibytes, Millicores, Resources, Time};

use super::table::{self, Row};
use super::{Machine, TraceJob, Workload, seconds};
use crate::Error;

const TELLTALE: &[&str] = &["creation_time"];
const GPU_THOUSANDTHS: &str = "milligpu";

pub fn recognizes(text: &str) -> bool {
    table::find_header(text, TELLTALE).is_some()
}

pub fn parse(text: &str, machine: Machine) -> Result<Workload, Error> {
    let mut workload = Workload { nodes: machine.into_nodes("a pod list")?, ..Workload::default() };
    table::read(text, TELLTALE, |row| {
        let job = pod(&row)?;
        match (row.optional("scheduled_time")?, row.optional("deletion_time")?) {
            (None, _) => workload.skip("never-scheduled"),
            (Some(start), Some(end)) if end > start => {
                workload.jobs.push(TraceJob { run_time: seconds(end - start), ..job });
            }
            _ => workload.skip("no-run-time"),
        }
        Ok(())
    })?;
    // A pod names the models that will do, as `A|B`. Each such list becomes a label.
    let lists: BTreeSet<_> = workload.jobs.iter().filter_map(|job| job.label.as_ref()).collect();
    for node in &mut workload.nodes {
        let models = node.labels.clone();
        let accepts = |list: &&&String| list.split('|').any(|model| models.contains(model));
        node.labels.extend(lists.iter().filter(accepts).map(|&list| list.clone()));
        let gpus = node.capacity.extras.remove(Resources::GPU).unwrap_or(0);
        node.capacity = node.capacity.clone().with_extra(GPU_THOUSANDTHS, gpus * 1000);
    }
    Ok(workload)
}

fn pod(row: &Row) -> Result<TraceJob, String> {
    let memory = Mebibytes(row.required("memory_mib")? as u64);
    let cpu = Millicores(row.required("cpu_milli")? as u64);
    let gpu = row.required("num_gpu")? * row.required("gpu_milli")?;
    Ok(TraceJob {
        submitted: Time(0) + seconds(row.required("creation_time")?),
        resources: Resources::new(memory, cpu).with_extra(GPU_THOUSANDTHS, gpu as u64),
        copies: 1,
        user: row.text("qos").unwrap_or("pod").into(),
        queue: row.text("qos").map(String::from),
        label: row.text("gpu_spec").map(String::from),
        ..TraceJob::default()
    })
}
