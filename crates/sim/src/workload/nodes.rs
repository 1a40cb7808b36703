//! Node lists: a table with `memory` and `cores`, or Alibaba's with `memory_mib` and `cpu_milli`.

use std::path::Path;

use creel_core::NodeSpec;
use creel_types::{Mebibytes, Millicores, Resources};

use super::table::{self, Row};
use super::text_of;
use crate::Error;

pub const MOST_NODES: usize = 1_000_000;

pub fn alike_nodes(count: usize, capacity: &Resources) -> Vec<NodeSpec> {
    (0..count.min(MOST_NODES)).map(|number| node(number, capacity.clone())).collect()
}

fn node(number: usize, capacity: Resources) -> NodeSpec {
    let name = format!("node-{number}");
    NodeSpec { host: name.clone(), name, capacity, runs_native: true, ..NodeSpec::default() }
}

pub fn read_nodes(path: &Path) -> Result<Vec<NodeSpec>, Error> {
    parse(&text_of(path)?).map_err(|error| Error::at(path.display(), error))
}

pub(super) fn parse(text: &str) -> Result<Vec<NodeSpec>, Error> {
    let mut nodes = Vec::new();
    table::read(text, &["memory", "memory_mib"], |row| {
        let (capacity, count) = (capacity(&row)?, row.number("count")?.unwrap_or(1.0) as usize);
        if nodes.len() + count > MOST_NODES {
            return Err(format!("that makes over {MOST_NODES} nodes; list fewer"));
        }
        let labels = ["labels", "model"].into_iter().filter_map(|column| row.text(column));
        let labels = labels.flat_map(str::split_whitespace).map(String::from);
        for _ in 0..count {
            nodes.push(NodeSpec {
                labels: labels.clone().collect(),
                ..node(nodes.len(), capacity.clone())
            });
        }
        Ok(())
    })?;
    if nodes.is_empty() {
        Err(Error::new("it lists no nodes; add a line for each"))
    } else {
        Ok(nodes)
    }
}

fn capacity(row: &Row) -> Result<Resources, String> {
    let (memory, cpu) = match (row.parsed("memory")?, row.parsed("cores")?) {
        (Some(memory), Some(cores)) => (memory, cores),
        (None, None) => (
            Mebibytes(row.required("memory_mib")? as u64),
            Millicores(row.required("cpu_milli")? as u64),
        ),
        _ => return Err("a node needs both `memory` and `cores`; fill in the other".into()),
    };
    let gpus = row.number("gpu")?.or(row.number("gpus")?).unwrap_or(0.0);
    Ok(Resources::new(memory, cpu).with_extra(Resources::GPU, gpus as u64))
}
