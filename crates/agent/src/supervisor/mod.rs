//! The small process that is every container's parent, so that containers outlive the agent.

mod container;
mod family;
mod journal;
pub mod link;
pub mod protocol;
mod shortage;
mod spawn;
mod tended;
mod vfork;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use creel_api::framing::{self, Channel};
use creel_types::node::{Exit, ExitReport, Stop, TimeLimit};
use creel_types::{ContainerId, Mebibytes, Span};
use futures_util::future::OptionFuture;
use futures_util::stream::SplitStream;
use futures_util::{FutureExt, StreamExt};
use rustix::process::{
    Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit, setsid,
};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::container::{Container, News};
use self::family::Family;
use self::journal::{Entry, Journal};
use self::protocol::{Ended, Event, Hello, Order, REVISION, Role, Running, Spawn, VERSION};
use self::shortage::Guard;
use self::tended::{Reason, Tended};
use crate::cgroup::{Lease, MemoryKill, Pool};
use crate::folder::Folder;
use crate::launch::Failure;
use crate::machine;
use crate::outbox::Outbox;
use crate::tree::{Spent, Tree};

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
    // Only people read it, so a full disk is no reason to give up.
    let _ = fs::write(folder.control_file("supervisor.pid"), format!("{}\n", std::process::id()));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, serve(folder))
}

async fn serve(folder: Folder) -> anyhow::Result<()> {
    let pool = Pool::open();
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
        guard: Guard::default(),
        agent: None,
    };

    let mut orders = match timeout(FIRST_AGENT_PATIENCE, listener.accept()).await {
        Ok(accepted) => Some(supervisor.greet(accepted?.0)),
        Err(_) => None,
    };
    let mut is_leaving = false;
    while orders.is_some() || !supervisor.tended.is_empty() {
        let next_look = supervisor.guard.next_look();
        tokio::select! {
            biased;
            _ = terminated.recv() => {
                (orders, supervisor.agent, is_leaving) = (None, None, true);
                for tended in supervisor.tended.values_mut() {
                    tended.stop(SHUTDOWN_GRACE, Some(Reason::Shutdown));
                }
            }
            Some(()) = OptionFuture::from(next_look.map(sleep_until)) => supervisor.look(),
            _ = child_ended.recv() => supervisor.family.borrow_mut().reap(),
            Some(news) = inbox.recv() => supervisor.hear(news),
            order = async { orders.as_mut()?.next().await?.ok() }, if orders.is_some() => {
                match order {
                    Some(order) => supervisor.obey(order),
                    None => (orders, supervisor.agent) = (None, None),
                }
            }
            // A new agent waits until the last one's orders are all carried out.
            Ok((stream, _)) = listener.accept(), if orders.is_none() && !is_leaving => {
                orders = Some(supervisor.greet(stream));
            }
        }
        // Events leave on a later turn of the runtime, so the journal is always ahead of them.
        supervisor.journal.flush();
    }
    let _ = fs::remove_file(supervisor.folder.control_file("supervisor.pid"));
    Ok(())
}

struct Supervisor {
    folder: Folder,
    pool: anyhow::Result<Pool>,
    journal: Journal,
    family: Rc<RefCell<Family>>,
    news: mpsc::UnboundedSender<News>,
    tended: HashMap<ContainerId, Tended>,
    guard: Guard,
    agent: Option<Outbox<Event>>,
}

impl Supervisor {
    fn greet(&mut self, stream: UnixStream) -> SplitStream<Channel<UnixStream, Order, Event>> {
        let (sink, orders) = framing::channel(stream).split();
        self.agent = Some(Outbox::new(sink));
        self.tell(Event::Hello(Hello {
            version: VERSION,
            revision: REVISION,
            enforcement: match &self.pool {
                Ok(pool) => pool.parent().version().into(),
                Err(why) => format!("sampling ({why:#})"),
            },
            lends: self.pool.is_ok(),
            retimes: true,
            running: self.journal.running.values().cloned().collect(),
            ended: self.journal.ended.values().cloned().collect(),
            courses: self.tended.iter().map(|(&id, tended)| (id, tended.course())).collect(),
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
                    self.end(Ended::unwitnessed(order.terms, report, false));
                }
            }
            Order::Stop { container, grace, verdict } => self.stop(
                container,
                grace,
                verdict.map_or(Reason::Told(Stop::Asked), Reason::Judged),
            ),
            Order::Ping => self.tell(Event::Pong),
            Order::Capacity(memory) => {
                self.guard.set_capacity(memory);
                self.review_loans();
            }
            Order::Lower(container, reserved) => self.lower(container, reserved),
            Order::Retime(container, limit) => self.retime(container, limit),
            Order::Forget(containers) => self.journal.record(Entry::Forgotten(containers)),
        }
    }

    fn start(&mut self, order: &Spawn) -> Result<(), Failure> {
        let (id, terms, at) = (order.terms.id(), order.terms.clone(), machine::now());
        let lend = |pool: &mut Pool| pool.lend(&terms.grant.resources, terms.reserved());
        let lease = self.pool.as_mut().ok().map(lend);
        let lease = lease.transpose().context("cannot make a cgroup").map_err(Failure::of_node)?;
        // Recorded first, so that no death of ours can hide that the command may have run.
        let tree = lease.as_ref().map_or(Tree::NOBODY, Lease::tree);
        let mut running = Running { terms, at, tree, has_output: false };
        self.journal.record(Entry::Started(running.clone()));
        let spawned = match self.journal.flush() {
            true => spawn::spawn(order, lease.as_ref().map(|lease| lease.doors.clone())),
            false => Err(Failure::of_node("the node cannot write to its disk, which may be full")),
        };
        let child = match spawned {
            Ok(child) => child,
            Err(failure) => {
                let pool = self.pool.as_mut().ok();
                lease.zip(pool).map(|(lease, pool)| pool.take_back(lease, Spent::default()));
                return Err(failure);
            }
        };
        if lease.is_none() {
            running.tree = Tree::beneath(child.pid);
            self.journal.record(Entry::Started(running.clone()));
        }
        let container = Container {
            id,
            tree: running.tree.clone(),
            log_folder: self.folder.logs(id),
            log_cap: order.log_cap,
            writes_logs: running.terms.role != Role::Native,
            family: self.family.clone(),
            news: self.news.clone(),
        };
        let (first_process, exited) = (child.pid, self.family.borrow_mut().adopt(child.pid));
        let (kill_at, deadline) = watch::channel(None);
        spawn_local(container.tend(child, exited, deadline));
        let (began, limit) = (Instant::now(), order.limit.map(|limit| self.set_alarm(id, limit)));
        self.tended
            .insert(id, Tended { first_process, lease, kill_at, limit, began, reason: None });
        if running.terms.has_lent() || self.guard.next_look().is_some() {
            self.review_loans();
        }
        self.tell(Event::Started { container: id, at, tree: running.tree });
        Ok(())
    }

    fn lower(&mut self, id: ContainerId, reserved: Mebibytes) {
        let Some(running) = self.journal.running.get_mut(&id) else { return };
        running.terms.lower(reserved);
        if !running.terms.has_lent() {
            return;
        }
        running.tree.make_expendable();
        let lease = self.tended.get_mut(&id).and_then(|tended| tended.lease.as_mut());
        lease.into_iter().for_each(|lease| lease.protect(reserved));
        self.review_loans();
    }

    fn retime(&mut self, id: ContainerId, limit: TimeLimit) {
        let alarm = self.tended.contains_key(&id).then(|| self.set_alarm(id, limit));
        let old = self.tended.get_mut(&id).and_then(|it| std::mem::replace(&mut it.limit, alarm));
        old.inspect(|(_, alarm)| alarm.abort());
    }

    fn review_loans(&mut self) {
        if let Ok(pool) = &self.pool {
            self.guard.review(pool.parent(), &self.journal.running);
        }
    }

    fn look(&mut self) {
        let Ok(pool) = &self.pool else { return };
        let living = self.tended.iter().filter(|(_, tended)| !tended.is_being_killed());
        let living = living.filter_map(|(id, it)| Some((self.journal.running.get(id)?, it.began)));
        for victim in self.guard.look(pool.parent(), living) {
            self.stop(victim, Span::ZERO, Reason::Told(Stop::Reclaimed));
        }
    }

    fn set_alarm(&self, id: ContainerId, limit: TimeLimit) -> (Instant, AbortHandle) {
        let (alarm, news) = (sleep(limit.left.into()), self.news.clone());
        let deadline = alarm.deadline();
        let ring = alarm.map(move |()| news.send(News::TimeIsUp(id, limit.grace)));
        (deadline, spawn_local(ring).abort_handle())
    }

    /// A first process that has already ended did so by itself, whatever comes after.
    fn stop(&mut self, id: ContainerId, grace: Span, reason: Reason) {
        let Some(tended) = self.tended.get_mut(&id) else { return };
        let mut family = self.family.borrow_mut();
        family.reap();
        let is_too_late =
            family.has_reaped(tended.first_process) && matches!(reason, Reason::Told(_));
        tended.stop(grace, (!is_too_late).then_some(reason));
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
            News::TimeIsUp(container, grace) => {
                self.stop(container, grace, Reason::Told(Stop::TimeLimit))
            }
            News::Gone { container, exit, spent, lost_output } => {
                self.bury(container, exit, spent, lost_output)
            }
        }
    }

    fn bury(&mut self, id: ContainerId, exit: Exit, spent: Spent, lost_output: u64) {
        let (Some(mut tended), Some(running)) =
            (self.tended.remove(&id), self.journal.running.remove(&id))
        else {
            return;
        };
        let (mut report, mut kill) = (ExitReport::new(id, machine::now(), exit), None);
        report.has_output = running.has_output;
        report.usage.cpu_time = spent.cpu_time;
        if let Some((lease, pool)) = tended.lease.take().zip(self.pool.as_mut().ok()) {
            (report.usage, kill) = pool.take_back(lease, spent);
            let may_be_the_fence = !pool.parent().tells_kills_apart() && self.guard.was_crowded();
            let is_for_others = |kill: &mut _| *kill != MemoryKill::AtItsLimit || may_be_the_fence;
            if running.terms.has_lent() && kill.take_if(is_for_others).is_some() {
                tended.reason.get_or_insert(Reason::Told(Stop::Reclaimed));
            }
        }
        if self.guard.next_look().is_some() {
            self.review_loans();
        }
        self.end(tended.end(running.terms, report, kill, lost_output));
    }

    fn end(&mut self, ended: Ended) {
        self.journal.record(Entry::Ended(ended.clone()));
        self.tell(Event::Ended(Box::new(ended)));
    }
}
