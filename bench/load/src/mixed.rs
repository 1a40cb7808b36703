//! The load that drains a cluster: jobs of small containers, and a tenth that need whole nodes.
//! One seed gives every manager the same jobs at the same moments.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::Manager;
use crate::job::{self, Job};
use crate::node::{Fleet, gigabytes};

const NODE_GB: i32 = 8;
const BEAT: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manager: Manager,
    #[arg(long)]
    nodes: usize,
    /// For how long jobs arrive
    #[arg(long)]
    seconds: f64,
    /// What they ask for, as a share of the cluster's memory over that time
    #[arg(long)]
    demand: f64,
    /// How many such loads to play, one after another
    #[arg(long)]
    seeds: u64,
}

pub async fn run(args: Args) -> Result<()> {
    let fleet = Fleet::new(args.nodes, gigabytes(NODE_GB));
    job::play(args.manager, fleet, BEAT, (0..args.seeds).map(|seed| draw(&args, seed))).await
}

fn draw(args: &Args, seed: u64) -> Vec<Job> {
    let (mut rng, mut jobs, mut asked) = (Rng::with_seed(seed), Vec::new(), 0.0);
    while asked < args.demand * args.seconds {
        let is_large = jobs.len() % 10 == 9;
        let (memory, count) = if is_large { (NODE_GB, 2) } else { (rng.i32(1..=2), 8) };
        let lives: Vec<_> = (0..count).map(|_| 1.0 + 4.0 * rng.f64()).collect();
        let share = f64::from(memory) / f64::from(NODE_GB) / args.nodes as f64;
        let arrives = asked / args.demand;
        asked += share * lives.iter().sum::<f64>();
        let (name, size) = (if is_large { "large" } else { "small" }.into(), gigabytes(memory));
        jobs.push(Job { round: seed, name, arrives, is_large, share, size, lives, starts: vec![] });
    }
    jobs
}
