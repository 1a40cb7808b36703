//! A job that arrives at a set moment, runs each of its containers once, and prints their starts.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use creel_yarn::messages::Resource;
use futures_util::future::try_join_all;
use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Manager;
use crate::master::Master;
use crate::node::Fleet;

/// Times are in seconds, from the start of its round.
#[derive(Serialize)]
pub struct Job {
    pub round: u64,
    pub name: String,
    pub arrives: f64,
    pub is_large: bool,
    /// Of the cluster's memory, for each container.
    pub share: f64,
    #[serde(skip)]
    pub size: Resource,
    pub lives: Vec<f64>,
    pub starts: Vec<f64>,
}

/// Each round begins when the last has ended. Masters call the manager once every `beat`.
pub async fn play(
    manager: Manager,
    fleet: Rc<Fleet>,
    beat: Duration,
    rounds: impl IntoIterator<Item = Vec<Job>>,
) -> Result<()> {
    let jobs = async {
        fleet.until_connected().await;
        for round in rounds {
            let origin = Instant::now();
            try_join_all(round.into_iter().map(|it| it.run(manager, &fleet, origin, beat))).await?;
        }
        Ok(())
    };
    tokio::select! {
        turned_away = fleet.run(manager.tracker) => turned_away,
        played = jobs => played,
    }
}

impl Job {
    async fn run(
        mut self,
        manager: Manager,
        fleet: &Fleet,
        origin: Instant,
        beat: Duration,
    ) -> Result<()> {
        sleep_until(origin + Duration::from_secs_f64(self.arrives)).await;
        let mut master = Master::start(manager, &self.name, self.size.clone()).await?;
        let mut ended = 0;
        loop {
            let reply = master.allocate(self.lives.len() - self.starts.len()).await?;
            for container in reply.granted {
                // Hadoop may grant again what it granted while the last request was on its way.
                let life = self.lives.get(self.starts.len());
                fleet.launch(container, Duration::from_secs_f64(life.copied().unwrap_or(0.0)));
                self.starts.extend(life.map(|_| origin.elapsed().as_secs_f64()));
            }
            ended += reply.completed.len();
            if ended >= self.lives.len() {
                break;
            }
            sleep(beat).await;
        }
        println!("{}", serde_json::to_string(&self)?);
        Ok(master.finish().await?)
    }
}
