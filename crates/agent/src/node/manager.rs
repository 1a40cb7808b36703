//! The link to the manager, and what the node does on its word. Containers do not depend on it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use creel_api::Client;
use creel_api::link::extended::{self, Report};
use creel_api::link::{FromAgent, Hello, OLDEST_VERSION, PING_EVERY, ToAgent, VERSION, Welcome};
use creel_types::node::Absence;
use creel_yarn::ipc;
use creel_yarn::messages::NodeId;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::containers::Riders;
use super::slot::Slot;
use super::visits::Visit;
use super::{Done, Node, Rpc, timer};
use crate::container_protocol::ContainerService;
use crate::outbox::Outbox;
use crate::supervisor::protocol::Order;
use crate::{logs, machine};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub enum News {
    Connected,
    Said(Box<extended::Order>),
    Lost,
}

type Connection = (Outbox<Report>, BoxStream<'static, std::io::Result<extended::Order>>);

pub struct Link {
    client: Client,
    state: State,
    /// Grows until the manager answers, so that one which only hangs up is not hammered.
    pause: Duration,
}

enum State {
    Dialling(BoxFuture<'static, Result<Connection, creel_api::Error>>),
    Up(Connection),
}

impl Link {
    pub fn new(client: Client) -> Self {
        Self { state: dial(client.clone(), Duration::ZERO), client, pause: FIRST_PAUSE }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up(_))
    }

    /// What is lost while the link is down is made good by the next `Hello`.
    pub fn send(&self, message: impl Into<Report>) {
        if let State::Up((outbox, _)) = &self.state {
            outbox.send(message.into());
        }
    }

    pub async fn next(&mut self) -> News {
        loop {
            match &mut self.state {
                State::Dialling(attempt) => match attempt.await {
                    Ok(connection) => {
                        self.state = State::Up(connection);
                        return News::Connected;
                    }
                    Err(error) => {
                        self.redial(&error.to_string());
                        if !error.is_passing() {
                            return News::Said(Box::new(
                                ToAgent::Refused(error.to_string()).into(),
                            ));
                        }
                    }
                },
                State::Up((_, messages)) => {
                    let Some(Ok(message)) = messages.next().await else {
                        self.redial("it hung up");
                        return News::Lost;
                    };
                    self.pause = FIRST_PAUSE;
                    return News::Said(Box::new(message));
                }
            }
        }
    }

    fn redial(&mut self, why: &str) {
        self.state = dial(self.client.clone(), self.pause);
        if self.pause < LONGEST_PAUSE && self.pause * 2 >= LONGEST_PAUSE {
            tracing::warn!("cannot reach the manager, and will keep trying: {why}");
        }
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}

fn dial(client: Client, pause: Duration) -> State {
    let attempt = async move {
        sleep(pause).await;
        let (sink, messages) = client.extended_link().await?.split();
        let until_silent = futures_util::stream::unfold(messages, async |mut messages| {
            Some((timeout(PING_EVERY * 3, messages.next()).await.ok()??, messages))
        });
        Ok((Outbox::new(sink), until_silent.boxed()))
    };
    State::Dialling(attempt.boxed())
}

impl Node {
    pub(super) fn on_manager(&mut self, news: News) -> anyhow::Result<()> {
        match news {
            News::Connected => self.manager.send(self.hello()),
            News::Lost => self.slots.retain(|_, slot| !slot.is_reserved()),
            News::Said(order) => self.take_order(*order)?,
        }
        Ok(())
    }

    /// Only a `Hello` tells the manager what the node can do.
    pub(super) fn rejoin(&mut self) {
        self.manager.redial("the node has changed");
        self.slots.retain(|_, slot| !slot.is_reserved());
    }

    fn take_order(&mut self, order: extended::Order) -> anyhow::Result<()> {
        match order {
            extended::Order::Plain(message) => self.obey(message, Riders::default()),
            extended::Order::Limited(message, limit) => {
                self.obey(message, Riders { limit: Some(limit), loan: None })
            }
            extended::Order::Lent(message, limit, loan) => {
                self.obey(message, Riders { limit, loan: Some(loan) })
            }
            extended::Order::Lower(container, reserved) => {
                self.lower(container, reserved);
                Ok(())
            }
            extended::Order::Resolved { job, reference, digest } => {
                if let Some(images) = &self.launcher.images {
                    images.registrar.hear(job, reference, digest);
                }
                Ok(())
            }
            extended::Order::Retime(container, limit) => {
                self.retime(container, limit);
                Ok(())
            }
            extended::Order::Exec { session, container } => {
                self.visit(Visit { session, container, looks: 0 });
                Ok(())
            }
            extended::Order::Welcome { welcome, strangers } => {
                self.on_welcome(welcome)?;
                if !strangers.is_empty() && self.record.last_job >= Some(strangers.start) {
                    self.sweep_now(|job| strangers.contains(&job));
                }
                Ok(())
            }
            unknown => bail!("the manager sent {unknown:?}, which this agent cannot carry out"),
        }
    }

    fn hello(&self) -> Report {
        let hello = Hello {
            version: VERSION,
            node: self.info.clone(),
            cluster_timestamp: self.record.cluster_timestamp,
            running: self.slots.values().filter_map(Slot::as_running).collect(),
            exited: self.unacknowledged.values().map(|(report, _)| report.clone()).collect(),
            problem: self.problem.clone(),
        };
        let ended = self.unacknowledged.iter().map(|(&id, &(_, course))| (id, course));
        let absence = Absence {
            courses: self
                .slots
                .iter()
                .map(|(&id, slot)| (id, slot.course()))
                .chain(ended)
                .collect(),
            jobs: self.folder.unswept_jobs().collect(),
            has_rebooted: machine::has_rebooted_since(self.record.boot.as_deref()),
            last_job: self.record.last_job.filter(|_| self.record.cluster_timestamp.is_some()),
        };
        Report::Hello(hello, absence)
    }

    fn obey(&mut self, message: ToAgent, riders: Riders) -> anyhow::Result<()> {
        match message {
            ToAgent::Welcome(welcome) => self.on_welcome(welcome)?,
            ToAgent::Ping => {}
            ToAgent::Refused(why) => bail!("the manager refused node {}: {why}", self.info.name),
            ToAgent::Launch(grant, program) => self.launch(grant, program, riders),
            ToAgent::Reserve(grant) => self.reserve(grant, riders),
            ToAgent::Stop { container, grace } => self.stop(container, grace),
            ToAgent::Acknowledge(containers) => {
                for container in &containers {
                    self.unacknowledged.remove(container);
                }
                self.supervisor.send(Order::Forget(containers));
            }
            ToAgent::JobEnded(job) => self.end_job(job),
            ToAgent::Forget(jobs) => self.forget(&jobs),
            ToAgent::Logs { request, container, query } => {
                let life = self.slots.get(&container).map(Slot::life);
                let answer = logs::answer(self.folder.logs(container), query, life);
                self.tasks.spawn(async move {
                    Done::Answered(FromAgent::Logs { request, reply: answer.await }.into())
                });
            }
        }
        Ok(())
    }

    fn on_welcome(&mut self, welcome: Welcome) -> anyhow::Result<()> {
        ensure!(
            welcome.version >= OLDEST_VERSION,
            "the manager is too old for this agent; upgrade it"
        );
        let earlier = self.record.cluster_timestamp.replace(welcome.cluster_timestamp);
        if earlier != self.record.cluster_timestamp {
            // A new cluster numbers its jobs from the start.
            self.record.last_job = None;
            self.sweep_now(|_| true);
        }
        self.record.boot = machine::boot_id();
        self.save_record();
        self.report_timer = timer(welcome.report_interval.into());
        self.slots.values().filter_map(Slot::watch).for_each(|watch| watch.repeat_findings());
        self.slots.values().filter_map(Slot::naming).for_each(|report| self.manager.send(report));
        self.launcher.images.iter().for_each(|images| images.registrar.tell_kept());

        if let Rpc::Serving(keys) = &self.rpc {
            keys.send_replace(welcome);
            return Ok(());
        }
        let (keys, current_keys) = watch::channel(welcome);
        if let Rpc::Bound(listener, requests) = std::mem::replace(&mut self.rpc, Rpc::Serving(keys))
        {
            let node = NodeId {
                host: Some(self.info.host.clone()),
                port: Some(self.info.rpc_port.into()),
            };
            let service = Arc::new(ContainerService {
                http_port: self.info.http_port,
                security: ipc::Security {
                    protections: self.options.rpc_protection,
                    kerberos: None,
                },
                node,
                welcome: current_keys,
                requests,
            });
            self.tasks.spawn(ipc::serve(listener, service).map(|_| Done::Nothing));
        }
        Ok(())
    }
}
