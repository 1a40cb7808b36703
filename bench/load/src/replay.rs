//! Plays a trace in the simulator's JSON format, in real time and without its time limits.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use creel_yarn::messages::Resource;
use serde::Deserialize;

use crate::Manager;
use crate::job::{self, Job};
use crate::node::{Fleet, gigabytes};

const BEAT: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manager: Manager,
    #[arg(long)]
    nodes: usize,
    /// Of each node
    #[arg(long)]
    gigabytes: i32,
    /// Of each node
    #[arg(long)]
    cores: i32,
    trace: PathBuf,
}

#[derive(Deserialize)]
struct Record {
    name: String,
    submitted_ms: f64,
    started_ms: f64,
    finished_ms: f64,
    resources: Size,
    copies: usize,
}

#[derive(Deserialize)]
struct Size {
    memory_mb: i32,
    millicores: i32,
}

pub async fn run(args: Args) -> Result<()> {
    let records: Vec<Record> = serde_json::from_slice(&std::fs::read(&args.trace)?)?;
    let jobs = records.into_iter().map(|record| {
        let Size { memory_mb, millicores } = record.resources;
        let part_of_node = f64::from(memory_mb) / f64::from(args.gigabytes << 10);
        Job {
            round: 0,
            name: record.name,
            arrives: record.submitted_ms / 1000.0,
            is_large: part_of_node > 0.5,
            share: part_of_node / args.nodes as f64,
            size: Resource {
                memory_mb: Some(memory_mb.into()),
                cores: Some(millicores / 1000),
                named: Vec::new(),
            },
            lives: vec![(record.finished_ms - record.started_ms) / 1000.0; record.copies],
            starts: Vec::new(),
        }
    });
    let capacity = Resource { cores: Some(args.cores), ..gigabytes(args.gigabytes) };
    job::play(args.manager, Fleet::new(args.nodes, capacity), BEAT, [jobs.collect()]).await
}
