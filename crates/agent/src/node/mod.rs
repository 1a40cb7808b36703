//! The agent's event loop. It alone owns the table of containers; slow work reports back to it.

mod containers;
mod disk;
mod manager;
mod setup;
mod shuffle_servers;
mod slot;
mod sweep;
mod visits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use creel_api::Client;
use creel_api::link::extended::Report;
use creel_api::link::{FromAgent, Welcome};
use creel_types::node::{Course, ExitReport, NodeInfo};
use creel_types::{ContainerId, JobId, Span};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};

use self::slot::Slot;
use crate::container_protocol::Request;
use crate::folder::{Folder, Record};
use crate::gpus::Gpus;
use crate::launch::{Failure, Launcher};
use crate::supervisor::protocol::{Order, Spawn};
use crate::supervisor::{SHUTDOWN_GRACE, link};
use crate::watch::{Observation, SURVEY_INTERVAL, survey};
use crate::{Config, Options, Shutdown, machine};

const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);
/// Exits that the manager does not take at shutdown stay in the journal for the next run.
const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_millis(500);

/// Runs a node until `stop` resolves or the manager refuses it.
pub async fn run(
    config: Config,
    client: Client,
    stop: impl Future<Output = Shutdown>,
) -> anyhow::Result<()> {
    run_with(config, Options::default(), client, stop).await
}

/// As [`run`], with options.
pub async fn run_with(
    config: Config,
    options: Options,
    client: Client,
    stop: impl Future<Output = Shutdown>,
) -> anyhow::Result<()> {
    let mut node = Node::set_up(config, options, client).await?;
    let mut stop = std::pin::pin!(stop);
    let outcome = loop {
        let input = tokio::select! {
            shutdown = &mut stop => break Ok(shutdown),
            input = node.next() => input,
        };
        if let Err(error) = node.handle(input).await {
            break Err(error);
        }
    };
    if matches!(outcome, Ok(Shutdown::KillContainers)) {
        node.kill_containers().await;
    }
    if node.slots.is_empty() {
        let _ = timeout(SHUTDOWN_PATIENCE, node.supervisor.dismiss(&node.folder)).await;
    }
    outcome.map(drop)
}

struct Node {
    config: Config,
    options: Options,
    info: NodeInfo,
    folder: Folder,
    record: Record,
    /// Behind `record` for as long as the disk is full.
    saved_record: Record,
    gpus: Gpus,
    launcher: Arc<Launcher>,
    supervisor: link::Link,
    manager: manager::Link,

    slots: BTreeMap<ContainerId, Slot>,
    unacknowledged: BTreeMap<ContainerId, (ExitReport, Course)>,
    shuffle_servers: BTreeMap<JobId, shuffle_servers::Kept>,
    /// Their folders go with their last containers.
    ended_jobs: BTreeSet<JobId>,
    problem: Option<String>,
    closing: bool,

    rpc: Rpc,
    requests: mpsc::UnboundedReceiver<Request>,
    image_reports: mpsc::UnboundedReceiver<Report>,
    /// Servers and slow work. All end with the node.
    tasks: JoinSet<Done>,
    report_timer: Interval,
    survey_timer: Interval,
    surveying: bool,
    _claim: std::fs::File,
}

/// The container protocol is served from the first `Welcome`, which brings its keys.
enum Rpc {
    Bound(TcpListener, mpsc::UnboundedSender<Request>),
    Serving(watch::Sender<Welcome>),
}

enum Input {
    Manager(manager::News),
    Supervisor(Option<crate::supervisor::protocol::Event>),
    Master(Request),
    Images(Box<Report>),
    Done(Done),
    TimeToReport,
    TimeToSurvey,
}

enum Done {
    Prepared(ContainerId, Result<Box<Spawn>, Failure>),
    Examined(Box<(ExitReport, Course)>),
    Surveyed(Vec<Observation>, Option<String>),
    Answered(Box<FromAgent>),
    Waited(visits::Visit),
    Nothing,
}

impl Node {
    /// Loses nothing if it is cancelled.
    async fn next(&mut self) -> Input {
        tokio::select! {
            news = self.manager.next() => Input::Manager(news),
            event = self.supervisor.next() => Input::Supervisor(event),
            Some(request) = self.requests.recv() => Input::Master(request),
            Some(report) = self.image_reports.recv() => Input::Images(report.into()),
            Some(done) = self.tasks.join_next() => Input::Done(done.unwrap_or(Done::Nothing)),
            _ = self.report_timer.tick() => Input::TimeToReport,
            _ = self.survey_timer.tick(), if !self.surveying => Input::TimeToSurvey,
        }
    }

    async fn handle(&mut self, input: Input) -> anyhow::Result<()> {
        match input {
            Input::Manager(news) => self.on_manager(news)?,
            Input::Supervisor(Some(event)) => self.on_supervisor(event),
            Input::Supervisor(None) => {
                tracing::warn!("the supervisor of node {} died; starting another", self.info.name);
                self.replace_supervisor().await?;
            }
            Input::Master(request) => self.on_master(request),
            Input::Images(report) => self.manager.send(*report),
            Input::Done(Done::Prepared(container, spawn)) => {
                self.on_prepared(container, spawn.map(|spawn| *spawn))
            }
            Input::Done(Done::Examined(end)) => self.finish(end.0, end.1),
            Input::Done(Done::Surveyed(observations, problem)) => {
                self.on_survey(observations, problem)
            }
            Input::Done(Done::Answered(message)) => self.manager.send(*message),
            Input::Done(Done::Waited(visit)) => self.visit(visit),
            Input::Done(Done::Nothing) => {}
            Input::TimeToReport => {
                let usage =
                    self.slots.iter().filter_map(|(&id, slot)| Some((id, slot.usage.clone()?)));
                self.manager.send(FromAgent::Usage(usage.collect()));
            }
            Input::TimeToSurvey => {
                let is_idle = self.slots.is_empty() && !self.closing;
                if is_idle && self.supervisor.is_outdated() && self.supervisor.retire().await {
                    self.replace_supervisor().await?;
                }
                self.save_record();
                self.tend_shuffle_servers();
                self.start_survey()
            }
        }
        Ok(())
    }

    async fn replace_supervisor(&mut self) -> anyhow::Result<()> {
        let hello;
        (self.supervisor, hello) = link::Link::open(&self.folder, &self.config.supervisor).await?;
        let told = self.info.capabilities.clone();
        self.adopt(hello);
        if self.info.capabilities != told {
            self.rejoin();
        }
        Ok(())
    }

    /// A node whose disk is full takes no work, so a later try is soon enough.
    fn save_record(&mut self) {
        if self.record != self.saved_record && self.folder.write_record(&self.record).is_ok() {
            self.saved_record = self.record.clone();
        }
    }

    fn start_survey(&mut self) {
        let watches: Vec<_> = self.slots.values().filter_map(Slot::watch).collect();
        let (folder, had_problem) = (self.folder.clone(), self.problem.is_some());
        self.surveying = true;
        self.tasks.spawn_blocking(move || {
            Done::Surveyed(survey(&watches), machine::problem(folder.root(), had_problem))
        });
    }

    fn on_survey(&mut self, observations: Vec<Observation>, problem: Option<String>) {
        self.surveying = false;
        for Observation { container, usage, findings, verdict } in observations {
            let Some(slot) = self.slots.get_mut(&container) else { continue };
            slot.usage = Some(usage);
            for finding in findings {
                self.manager.send(FromAgent::Finding { container, finding });
            }
            if verdict.is_some() {
                self.supervisor.send(Order::Stop { container, grace: Span::ZERO, verdict });
            }
        }
        let problem = self.supervisor.check().or(problem).or(self.launcher.disks.problem());
        if self.problem != problem {
            self.problem.clone_from(&problem);
            self.manager.send(FromAgent::Health(problem));
        }
    }

    async fn kill_containers(&mut self) {
        self.closing = true;
        for container in Vec::from_iter(self.slots.keys().copied()) {
            self.stop(container, SHUTDOWN_GRACE);
        }
        self.carry_on_until(SHUTDOWN_PATIENCE, |node| node.slots.is_empty()).await;
        let all_told = |node: &Self| node.unacknowledged.is_empty() || !node.manager.is_up();
        self.carry_on_until(ACKNOWLEDGEMENT_PATIENCE, all_told).await;
    }

    async fn carry_on_until(&mut self, patience: Duration, done: impl Fn(&Self) -> bool) {
        let carry_on = async {
            while !done(self) {
                let input = self.next().await;
                self.handle(input).await?;
            }
            anyhow::Ok(())
        };
        let _ = timeout(patience, carry_on).await;
    }
}

fn timer(period: Duration) -> Interval {
    let mut timer = interval(period.clamp(Duration::from_millis(10), SURVEY_INTERVAL * 60));
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}
