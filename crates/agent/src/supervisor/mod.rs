//! The small process that is every container's parent, so that containers outlive the agent.

mod container;
mod family;
mod journal;
pub mod link;
pub mod protocol;
mod spawn;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use creel_api::framing::{self, Channel};
use creel_types::node::{Exit, ExitReport};
use creel_types::{ContainerId, Span};
use futures_util::StreamExt;
use futures_util::stream::SplitStream;
use rustix::process::{
    Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit, setsid,
};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use self::container::{Container, News};
use self::family::Family;
use self::journal::{Entry, Journal};
use self::protocol::{Ended, Event, Hello, Order, Role, Running, Spawn, VERSION, Verdict};
use crate::cgroup::{Lease, Pool};
use crate::folder::Folder;
use crate::launch::Failure;
use crate::machine;
use crate::outbox::Outbox;
use crate::tree::Tree;

/// Containers inherit it, and some programs close every possible descriptor as they start.
const MOST_OPEN_FILES: u64 = 1 << 20;
const FIRST_AGENT_PATIENCE: Duration = Duration::from_secs(10);
/// How long containers get to end when the node shuts down.
pub const SHUTDOWN_GRACE: Span = Span(500);

/// Supervises the containers of the node in `dir`. Returns once it has neither agent nor container.
pub fn supervise(dir: &Path) -> anyhow::Result<()> {
    // Fails only for a group leader, which is how a shell would start it by hand.
    let _ = setsid();
    set_child_subreaper(Some(getpid()))?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.unwrap_or(u64::MAX).min(MOST_OPEN_FILES));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    let folder = Folder::open(dir)?;
    std::env::set_current_dir("/")?;
    // Waits for a supervisor that is on its way out.
    let lock = File::create(folder.control_file("supervisor.lock"))?;
    lock.lock()?;
    fs::write(folder.control_file("supervisor.pid"), format!("{}\n", std::process::id()))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, serve(folder))
}

async fn serve(folder: Folder) -> anyhow::Result<()> {
    let pool = Pool::open(folder.root());
    let cgroups = pool.as_ref().ok().map(|pool| pool.parent().clone());
    let journal = Journal::recover(folder.control_file("journal"), cgroups)?;
    let _ = fs::remove_file(folder.socket());
    let listener = UnixListener::bind(folder.socket()).context("cannot listen for the agent")?;
    let (mut child_ended, mut terminated) =
        (signal(SignalKind::child())?, signal(SignalKind::terminate())?);
    let (news, mut inbox) = mpsc::unbounded_channel();
    let mut supervisor = Supervisor {
        folder,
        pool,
        journal,
        news,
        family: Rc::default(),
        tended: HashMap::new(),
        agent: None,
    };

    let mut orders = match timeout(FIRST_AGENT_PATIENCE, listener.accept()).await {
        Ok(accepted) => Some(supervisor.greet(accepted?.0)),
        Err(_) => None,
    };
    while orders.is_some() || !supervisor.tended.is_empty() {
        tokio::select! {
            biased;
            _ = child_ended.recv() => supervisor.family.borrow_mut().reap(),
            Some(news) = inbox.recv() => supervisor.hear(news),
            order = async { orders.as_mut()?.next().await?.ok() }, if orders.is_some() => {
                match order {
                    Some(order) => supervisor.obey(order),
                    None => (orders, supervisor.agent) = (None, None),
                }
            }
            // A new agent waits until the last one's orders are all carried out.
            Ok((stream, _)) = listener.accept(), if orders.is_none() => {
                orders = Some(supervisor.greet(stream));
            }
            _ = terminated.recv() => {
                (orders, supervisor.agent) = (None, None);
                supervisor.tended.values_mut().for_each(|each| each.stop(SHUTDOWN_GRACE, None));
            }
        }
        // Events leave on a later turn of the runtime, so the journal is always ahead of them.
        supervisor.journal.flush();
    }
    Ok(fs::remove_file(supervisor.folder.control_file("supervisor.pid"))?)
}

struct Supervisor {
    folder: Folder,
    pool: anyhow::Result<Pool>,
    journal: Journal,
    family: Rc<RefCell<Family>>,
    news: mpsc::UnboundedSender<News>,
    tended: HashMap<ContainerId, Tended>,
    agent: Option<Outbox<Event>>,
}

struct Tended {
    lease: Option<Lease>,
    kill_at: watch::Sender<Option<Instant>>,
    verdict: Option<Verdict>,
}

impl Tended {
    fn stop(&mut self, grace: Span, verdict: Option<Verdict>) {
        let deadline = Instant::now() + Duration::from(grace.min(Span::hours(24)));
        let earlier = *self.kill_at.borrow();
        if earlier.is_none() {
            self.verdict = verdict;
        }
        self.kill_at.send_replace(Some(earlier.map_or(deadline, |earlier| earlier.min(deadline))));
    }
}

impl Supervisor {
    fn greet(&mut self, stream: UnixStream) -> SplitStream<Channel<UnixStream, Order, Event>> {
        let (sink, orders) = framing::channel(stream).split();
        self.agent = Some(Outbox::new(sink));
        self.tell(Event::Hello(Hello {
            version: VERSION,
            enforcement: match &self.pool {
                Ok(pool) => pool.parent().version().into(),
                Err(why) => format!("sampling ({why:#})"),
            },
            running: self.journal.running.values().cloned().collect(),
            ended: self.journal.ended.values().cloned().collect(),
        }));
        orders
    }

    fn tell(&self, event: Event) {
        if let Some(agent) = &self.agent {
            agent.send(event);
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Spawn(order) if self.journal.knows(order.terms.id()) => {}
            Order::Spawn(order) => {
                if let Err(failure) = self.start(&order) {
                    let report = failure.report(order.terms.id());
                    self.end(Ended { terms: order.terms, report, verdict: None, stopped: false });
                }
            }
            Order::Stop { container, grace, verdict } => {
                if let Some(tended) = self.tended.get_mut(&container) {
                    tended.stop(grace, verdict);
                }
            }
            Order::Forget(containers) => self.journal.record(Entry::Forgotten(containers)),
        }
    }

    fn start(&mut self, order: &Spawn) -> Result<(), Failure> {
        let (id, terms) = (order.terms.id(), order.terms.clone());
        let lease = self.pool.as_mut().ok().map(|pool| pool.lend(&terms.grant.resources));
        let lease = lease.transpose().context("cannot make a cgroup").map_err(Failure::of_node)?;
        let child = match spawn::spawn(order, lease.as_ref().map(|lease| lease.doors.clone())) {
            Ok(child) => child,
            Err(failure) => {
                lease.zip(self.pool.as_mut().ok()).map(|(lease, pool)| pool.take_back(lease));
                return Err(failure);
            }
        };
        let tree = lease.as_ref().map_or_else(|| Tree::beneath(child.pid), Lease::tree);
        let container = Container {
            id,
            tree: tree.clone(),
            log_folder: self.folder.logs(id),
            log_cap: order.log_cap,
            writes_logs: terms.role != Role::Native,
            family: self.family.clone(),
            news: self.news.clone(),
        };
        let exited = self.family.borrow_mut().adopt(child.pid);
        let (kill_at, deadline) = watch::channel(None);
        tokio::task::spawn_local(container.tend(child, exited, deadline));
        self.tended.insert(id, Tended { lease, kill_at, verdict: None });

        let at = machine::now();
        self.tell(Event::Started { container: id, at, tree: tree.clone() });
        self.journal.record(Entry::Started(Running { terms, at, tree, has_output: false }));
        Ok(())
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Output(container) => {
                let running = self.journal.running.get_mut(&container);
                if running.is_some_and(|running| !std::mem::replace(&mut running.has_output, true))
                {
                    self.tell(Event::Output(container));
                }
            }
            News::Gone { container, exit, cpu_time } => self.bury(container, exit, cpu_time),
        }
    }

    fn bury(&mut self, id: ContainerId, exit: Exit, cpu_time: Span) {
        let (Some(mut tended), Some(running)) =
            (self.tended.remove(&id), self.journal.running.remove(&id))
        else {
            return;
        };
        let mut report = ExitReport::new(id, machine::now(), exit);
        report.has_output = running.has_output;
        report.usage.cpu_time = cpu_time;
        if let Some((lease, pool)) = tended.lease.zip(self.pool.as_mut().ok()) {
            let killed_for_memory;
            (report.usage, killed_for_memory) = pool.take_back(lease);
            if killed_for_memory {
                tended.verdict.get_or_insert(Verdict::OverLimit(None));
            }
        }
        let stopped = tended.kill_at.borrow().is_some();
        self.end(Ended { terms: running.terms, report, verdict: tended.verdict, stopped });
    }

    fn end(&mut self, ended: Ended) {
        self.journal.record(Entry::Ended(ended.clone()));
        self.tell(Event::Ended(Box::new(ended)));
    }
}
