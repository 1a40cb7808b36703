//! The load that drains a cluster: jobs of small containers, and a tenth that need whole nodes.
//! One seed gives every manager the same jobs at the same moments.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures_util::future::try_join_all;
use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Manager;
use crate::master::Master;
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

/// Times are in seconds, from the first arrival.
#[derive(Serialize)]
struct Job {
    seed: u64,
    arrives: f64,
    is_large: bool,
    /// Of the cluster's memory, for each container.
    share: f64,
    #[serde(skip)]
    gigabytes: i32,
    lives: Vec<f64>,
    starts: Vec<f64>,
}

pub async fn run(args: Args) -> Result<()> {
    let fleet = Fleet::new(args.nodes, gigabytes(NODE_GB));
    let jobs = async {
        fleet.until_connected().await;
        for seed in 0..args.seeds {
            let (jobs, origin) = (draw(&args, seed).into_iter(), Instant::now());
            try_join_all(jobs.map(|job| job.play(args.manager, &fleet, origin))).await?;
        }
        Ok(())
    };
    tokio::select! {
        turned_away = fleet.run(args.manager.tracker) => turned_away,
        played = jobs => played,
    }
}

fn draw(args: &Args, seed: u64) -> Vec<Job> {
    let (mut rng, mut jobs, mut asked) = (Rng::with_seed(seed), Vec::new(), 0.0);
    while asked < args.demand * args.seconds {
        let is_large = jobs.len() % 10 == 9;
        let (gigabytes, count) = if is_large { (NODE_GB, 2) } else { (rng.i32(1..=2), 8) };
        let lives: Vec<_> = (0..count).map(|_| 1.0 + 4.0 * rng.f64()).collect();
        let share = f64::from(gigabytes) / f64::from(NODE_GB) / args.nodes as f64;
        let arrives = asked / args.demand;
        asked += share * lives.iter().sum::<f64>();
        jobs.push(Job { seed, arrives, is_large, share, gigabytes, lives, starts: Vec::new() });
    }
    jobs
}

impl Job {
    async fn play(mut self, manager: Manager, fleet: &Fleet, origin: Instant) -> Result<()> {
        sleep_until(origin + Duration::from_secs_f64(self.arrives)).await;
        let name = if self.is_large { "large" } else { "small" };
        let mut master = Master::start(manager, name, gigabytes(self.gigabytes)).await?;
        let mut ended = 0;
        while ended < self.lives.len() {
            let reply = master.allocate(self.lives.len() - self.starts.len()).await?;
            ended += reply.completed.len();
            for container in reply.granted {
                fleet.launch(container, Duration::from_secs_f64(self.lives[self.starts.len()]));
                self.starts.push(origin.elapsed().as_secs_f64());
            }
            sleep(BEAT).await;
        }
        println!("{}", serde_json::to_string(&self)?);
        Ok(master.finish().await?)
    }
}
