//! Masters that keep a number of containers going for ever, and probes that time single grants.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use creel_yarn::Exception;
use futures_util::future::try_join_all;
use serde::Serialize;
use tokio::time::{Instant, interval, sleep};

use crate::Manager;
use crate::master::Master;
use crate::node::{Fleet, gigabytes};

const READING_EVERY: Duration = Duration::from_millis(100);
/// Hadoop answers at once with nothing, so a probe asks again as fast as a timer allows.
const PROBE_POLL: Duration = Duration::from_millis(1);
const PROBE_REST: Duration = Duration::from_millis(40);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manager: Manager,
    #[arg(long)]
    nodes: usize,
    /// Containers that fit on a node
    #[arg(long)]
    slots: i32,
    #[arg(long, default_value_t = 0)]
    jobs: usize,
    /// Containers that each job wants at once
    #[arg(long, default_value_t = 0)]
    width: usize,
    /// A container's mean life
    #[arg(long, default_value_t = 20)]
    life_ms: u64,
    /// Between a job's heartbeats
    #[arg(long, default_value_t = 100)]
    beat_ms: u64,
    /// Further jobs, which each ask for one container at a time
    #[arg(long, default_value_t = 0)]
    probes: usize,
}

#[derive(Default, Serialize)]
struct Reading {
    at: f64,
    connected_nodes: usize,
    registrations: usize,
    started_jobs: usize,
    granted: usize,
    /// Ended with status 0, and reported so to their masters.
    finished: usize,
    /// The probes' waits since the last reading.
    waits_ms: Vec<f64>,
}

struct Load {
    args: Args,
    fleet: Rc<Fleet>,
    reading: RefCell<Reading>,
}

pub async fn run(args: Args) -> Result<()> {
    let fleet = Fleet::new(args.nodes, gigabytes(args.slots));
    let load = Load { args, fleet, reading: RefCell::default() };
    let masters = async {
        load.fleet.until_connected().await;
        let jobs = try_join_all((0..load.args.jobs).map(|_| load.job()));
        tokio::try_join!(jobs, try_join_all((0..load.args.probes).map(|_| load.probe())))
    };
    tokio::try_join!(load.fleet.run(load.args.manager.tracker), masters, load.report()).map(drop)
}

fn around(mean: Duration) -> Duration {
    mean.mul_f64(0.5 + fastrand::f64())
}

impl Load {
    async fn job(&self) -> Result<()> {
        let Args { manager, width, life_ms, beat_ms, .. } = self.args;
        let mut master = Master::start(manager, "steady", gigabytes(1)).await?;
        self.reading.borrow_mut().started_jobs += 1;
        let mut running = 0;
        loop {
            sleep(around(Duration::from_millis(beat_ms))).await;
            let reply = match master.allocate(width.saturating_sub(running)).await {
                // The nodes outlive a job that is killed, and report its containers' ends.
                Err(error) if error.class == Exception::no_such_attempt("").class => {
                    eprintln!("{error}");
                    return Ok(());
                }
                reply => reply?,
            };
            running = (running + reply.granted.len()).saturating_sub(reply.completed.len());
            let mut reading = self.reading.borrow_mut();
            reading.granted += reply.granted.len();
            reading.finished += reply.completed.iter().filter(|it| it.exit_status() == 0).count();
            for container in reply.granted {
                self.fleet.launch(container, around(Duration::from_millis(life_ms)));
            }
        }
    }

    async fn probe(&self) -> Result<()> {
        let mut master = Master::start(self.args.manager, "probe", gigabytes(1)).await?;
        self.reading.borrow_mut().started_jobs += 1;
        loop {
            sleep(around(PROBE_REST)).await;
            // The last exit is collected first, or it would end the timed call early.
            master.allocate(0).await?;
            let asked = Instant::now();
            let granted = loop {
                match master.allocate(1).await?.granted {
                    none if none.is_empty() => sleep(PROBE_POLL).await,
                    granted => break granted,
                }
            };
            self.reading.borrow_mut().waits_ms.push(asked.elapsed().as_secs_f64() * 1000.0);
            granted.into_iter().for_each(|it| self.fleet.launch(it, PROBE_REST / 4));
        }
    }

    async fn report(&self) -> Result<()> {
        let mut ticks = interval(READING_EVERY);
        loop {
            ticks.tick().await;
            let mut reading = self.reading.borrow_mut();
            reading.at = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
            reading.connected_nodes = self.fleet.connected.get();
            reading.registrations = self.fleet.registrations.get();
            println!("{}", serde_json::to_string(&*reading)?);
            reading.waits_ms.clear();
        }
    }
}
