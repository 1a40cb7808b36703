//! What the engine's thread owns: the cluster, and what it takes to carry out its effects.

use std::ops::Range;
use std::sync::Arc;

use creel_api::link::extended::Order;
use creel_api::link::{self, Hello, Program, ToAgent};
use creel_control::{Cluster, Outbox, Refused, Submission, Update, Write};
use creel_core::NodeId;
use creel_queuefile::PriorityCaps;
use creel_types::node::Absence;
use creel_types::{JobId, Span, Time};
use rustc_hash::FxHashSet;
use tokio::sync::mpsc;

use super::history::History;
use super::keys::Keys;
use super::orders::{Programs, order_for};
use super::watchers::{Watcher, Watchers};
use super::{Monitor, priorities};
use crate::links::{Link, Links, News};
use crate::site::Site;
use crate::site::access::Viewer;
use crate::site::acls::Acl;
use crate::site::delegation::{Delegations, Name};
use crate::site::queues::Queues;
use crate::store::writer::{Deferred, Writer};
use crate::store::{Change, LARGEST_VALUE, records};
use crate::views::View;
use crate::webhook::Letter;

/// The next term goes on from the stored clock, so that is kept fresh: with other writes, and alone.
const CLOCK_SAVED_WITH_WRITES: Span = Span::seconds(1);
const CLOCK_SAVED_ALONE: Span = Span::minutes(1);

/// What the log archive has to do.
pub enum Chore {
    Gather(JobId),
    Forget(JobId),
}

pub struct State {
    pub cluster: Cluster,
    pub site: Arc<Site>,
    programs: Programs,
    keys: Keys,
    caps: PriorityCaps,
    monitor: Monitor,
    archive_chores: Option<mpsc::UnboundedSender<Chore>>,
    links: Links,
    /// The first job number of this term, and the nodes that have joined in it.
    first_job: JobId,
    joined: FxHashSet<NodeId>,
    watchers: Watchers,
    changes: Vec<Change>,
    deferred: Vec<Deferred>,
    history: History,
    history_is_awaited: bool,
    clock_saved: Option<Time>,
}

impl State {
    pub fn new(
        cluster: Cluster,
        site: Arc<Site>,
        programs: Programs,
        caps: PriorityCaps,
        monitor: Monitor,
        archive_chores: mpsc::UnboundedSender<Chore>,
    ) -> Self {
        Self {
            first_job: JobId(cluster.last_job().0 + 1),
            archive_chores: site.archive.is_some().then_some(archive_chores),
            keys: Keys::of(&cluster),
            cluster,
            site,
            programs,
            caps,
            monitor,
            links: Links::default(),
            joined: FxHashSet::default(),
            watchers: Watchers::default(),
            changes: Vec::new(),
            deferred: Vec::new(),
            history: History::default(),
            history_is_awaited: false,
            clock_saved: None,
        }
    }

    pub fn view(&self, now: Time) -> View<'_> {
        View { cluster: &self.cluster, site: &self.site, now }
    }

    pub fn submit(
        &mut self,
        now: Time,
        id: JobId,
        mut submission: Submission,
        program: Option<Program>,
    ) -> Result<(), Refused> {
        let stored = records::program(id, program.as_ref());
        if stored.size() > LARGEST_VALUE {
            let message = format!(
                "a job's command and environment take at most {LARGEST_VALUE} bytes; pass the rest in a file"
            );
            return Err(Refused::new("too-large-a-request", message));
        }
        self.monitor.check_webhook(&submission)?;
        priorities::admit(self.view(now), &self.caps, &mut submission)?;
        self.cluster.submit(now, id, submission)?;
        self.cluster.job(id).inspect(|job| self.keys.note(id, &job.record.submission));
        self.save(stored);
        self.programs.extend(program.map(|program| (id, program)));
        Ok(())
    }

    /// What a job runs, until it settles. The store has a native job's after that.
    pub fn program(&self, job: JobId) -> Option<&Program> {
        self.programs.get(&job)
    }

    pub fn job_with_key(&self, user: &str, key: &str) -> Option<JobId> {
        self.keys.find(user, key)
    }

    pub fn share(&mut self, job: JobId, acl: Acl) {
        self.save(records::acl(job, &acl));
        self.site.acls.set(job, Some(acl));
    }

    /// Changes the delegation tokens, and stores what changed.
    pub fn delegate<T>(&mut self, change: impl FnOnce(&mut Delegations) -> T) -> T {
        let mut delegations = self.site.access.delegations();
        let result = change(&mut delegations);
        self.changes.extend(delegations.take_edits().into_iter().map(records::delegation));
        result
    }

    pub fn kill(&mut self, now: Time, by: &Viewer, id: JobId, note: &str) -> Result<(), Refused> {
        self.view(now).job_to_change(by, id)?;
        self.cluster.kill(now, id, format!("{} killed it. {note}", by.user).trim_end().into());
        Ok(())
    }

    /// No cap on priorities binds the cluster's administrators.
    pub fn change(
        &mut self,
        now: Time,
        by: &Viewer,
        id: JobId,
        mut update: Update,
    ) -> Result<(), Refused> {
        let record = &self.view(now).job_to_change(by, id)?.record;
        let name = update.queue.as_deref().unwrap_or(record.queue());
        if let Some(target) = self.cluster.scheduler().queue(now, name).filter(|_| !by.is_admin) {
            let asked = update.priority.unwrap_or(record.submission.priority);
            let granted = priorities::grant(&self.caps, &record.submission, &target.path, asked)?;
            update.priority = update.priority.and(Some(granted));
        }
        self.cluster.update(now, id, Update { may_delay_others: by.is_admin, ..update })
    }

    /// Gives the keys that have no effect.
    pub fn reload(&mut self, now: Time, queues: Queues) -> Result<Vec<String>, Refused> {
        self.cluster.reload_queues(now, queues.file.config)?;
        self.cluster.set_on_demand(now, queues.extras.on_demand);
        self.cluster.set_policy(queues.extras.policy);
        self.cluster.set_stall_limits(queues.extras.stall_limits);
        self.cluster.set_right_sized_queues(queues.extras.right_size);
        self.caps = queues.extras.caps;
        Ok(queues.file.ignored)
    }

    /// Also gives the numbers that were given in this term, if none can have run on the node.
    pub fn join(
        &mut self,
        now: Time,
        hello: Hello,
        absence: Absence,
        link: Arc<Link>,
    ) -> Result<(NodeId, Range<JobId>), Refused> {
        let Hello { version, node, cluster_timestamp, running, exited, problem } = hello;
        let refuse = |message: String| Err(Refused::new("node-refused", message));
        if version < link::OLDEST_VERSION {
            return refuse(format!(
                "the agent speaks link version {version}, which is too old; upgrade it"
            ));
        }
        if cluster_timestamp.is_some_and(|theirs| theirs != self.site.id.0) {
            return refuse(
                "the agent's folder belongs to another cluster; give it an empty one with --dir"
                    .into(),
            );
        }
        let connected = self.cluster.find_node(&node.name).filter(|id| self.links.contains_key(id));
        if let Some(twin) = connected.map(|id| &self.cluster.node(id).record.info)
            && (&twin.host, twin.rpc_port) != (&node.host, node.rpc_port)
        {
            return refuse(format!(
                "a node called {} is already connected from {}; choose another --name",
                node.name, twin.host
            ));
        }
        let next = JobId(self.cluster.last_job().0 + 1);
        let id = self.cluster.node_returned(now, node, running, exited, absence)?;
        self.cluster.node_health(now, id, problem);
        self.links.insert(id, link);
        Ok((id, if self.joined.insert(id) { self.first_job..next } else { next..next }))
    }

    pub fn hear(&mut self, now: Time, node: NodeId, link: &Arc<Link>, news: Vec<News>) {
        if self.is_current(node, link) {
            news.into_iter().for_each(|it| it.tell(&mut self.cluster, now, node));
        }
    }

    pub fn pin_image(
        &mut self,
        asker: Arc<Link>,
        job: JobId,
        reference: String,
        found: Option<String>,
    ) {
        let digest = self.cluster.pin_image(job, &reference, found.as_deref());
        self.after_commit(move || asker.send(Order::Resolved { job, reference, digest }));
    }

    pub fn leave(&mut self, now: Time, node: NodeId, link: &Arc<Link>) {
        if self.is_current(node, link) {
            self.links.remove(&node);
            self.cluster.node_disconnected(now, node);
        }
    }

    pub fn link_to(&self, node: &str) -> Option<Arc<Link>> {
        self.links.get(&self.cluster.find_node(node)?).cloned()
    }

    /// A newer link replaces an older one, which may take a while to notice.
    fn is_current(&self, node: NodeId, link: &Arc<Link>) -> bool {
        self.links.get(&node).is_some_and(|current| Arc::ptr_eq(current, link))
    }

    pub fn notice_delivered(&mut self, letter: &Letter) {
        let deletion = self.monitor.delivered(letter);
        self.save(deletion);
    }

    pub fn has_undelivered_notices(&self) -> bool {
        self.monitor.has_undelivered()
    }

    pub fn save(&mut self, change: Change) {
        self.changes.push(change);
    }

    /// Has this turn's answers wait until the history so far is stored.
    pub fn store_history(&mut self) {
        self.history_is_awaited = true;
    }

    pub(super) fn after_commit(&mut self, deferred: impl FnOnce() + Send + 'static) {
        self.deferred.push(Box::new(deferred));
    }

    pub(super) fn watch(&mut self, now: Time, job: JobId, watcher: Box<dyn Watcher>) {
        if let Some(unanswered) = watcher.look(self, now) {
            self.watchers.add(job, unanswered);
        }
    }

    pub(super) fn wake_watchers(&mut self, now: Time, job: JobId) {
        self.watchers.take(job).for_each(|watcher| self.watch(now, job, watcher));
    }

    pub(super) fn look_at_clock(&mut self) {
        if self.site.clock.look_for_step() {
            tracing::info!("the wall clock was set; limits and ages go on by elapsed time");
            self.clock_saved = None;
        }
    }

    pub(super) fn checkpoint(&mut self, now: Time) {
        self.look_at_clock();
        self.cluster.checkpoint(now);
        self.watchers.drop_abandoned();
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.cluster.next_deadline().into_iter().chain(self.history.due()).min()
    }

    /// Schedules, and hands the writer all that has come of this turn.
    pub(super) fn step(&mut self, now: Time, writer: &Writer) {
        let outbox =
            self.monitor.counters.steps.observe_closure_duration(|| self.cluster.step(now));
        let Outbox { mut writes, mut effects, changed } = outbox;
        self.history.take_from(now, &mut writes, &mut effects);
        let sizing = self.cluster.take_sizing();
        self.changes.extend(sizing.writes.into_iter().map(records::sizing));
        let view = View { cluster: &self.cluster, site: &self.site, now };
        self.monitor.observe(view, &writes, &mut self.changes, &mut self.deferred);
        let orders = effects.into_iter().filter_map(|it| order_for(view, &self.programs, it));
        let linked = |(node, order)| Some((self.links.get(&node)?.clone(), order));
        let lowered = sizing.lowered.into_iter().map(|(node, id, to)| (node, Order::Lower(id, to)));
        let mut orders: Vec<_> = lowered.chain(orders).filter_map(linked).collect();
        let forgotten = self.see_off(&writes);
        if !forgotten.is_empty() {
            let order = || ToAgent::Forget(forgotten.clone()).into();
            orders.extend(self.links.values().map(|link| (link.clone(), order())));
        }
        if !orders.is_empty() {
            self.after_commit(|| orders.into_iter().for_each(|(link, order)| link.send(order)));
        }
        // After the orders, so that a node knows of a grant before its master does.
        changed.into_iter().for_each(|job| self.wake_watchers(now, job));
        self.commit(now, writes, writer);
    }

    /// Clears up after the jobs that have settled or are forgotten, and gives the latter.
    fn see_off(&mut self, writes: &[Write]) -> Vec<JobId> {
        let mut forgotten = Vec::new();
        for write in writes {
            let chore = match *write {
                Write::Settled { job, .. } => {
                    if let Some(program @ Program::Native { .. }) = self.programs.remove(&job) {
                        self.save(records::command(job, &program));
                    }
                    self.delegate(|tokens| tokens.remove(Name::OfJob(job)));
                    Chore::Gather(job)
                }
                Write::ForgetJob(job) => {
                    forgotten.push(job);
                    self.keys.forget(job);
                    self.site.acls.set(job, None);
                    Chore::Forget(job)
                }
                _ => continue,
            };
            if let Some(chores) = self.archive_chores.clone() {
                self.after_commit(move || chores.send(chore).unwrap_or(()));
            }
        }
        forgotten
    }

    /// History goes with any other write, and by itself only once it is due.
    fn commit(&mut self, now: Time, mut writes: Vec<Write>, writer: &Writer) {
        let has_writes = std::mem::take(&mut self.history_is_awaited)
            || !(self.changes.is_empty() && writes.is_empty());
        let fresh_for = if has_writes { CLOCK_SAVED_WITH_WRITES } else { CLOCK_SAVED_ALONE };
        let clock_is_stale = self.clock_saved.is_none_or(|saved| now - saved >= fresh_for);
        if clock_is_stale {
            self.clock_saved = Some(now);
            self.save(records::clock(&self.site.clock.history()));
        }
        if has_writes || clock_is_stale {
            let (history, acknowledge) = self.history.drain(&self.links);
            writes.splice(..0, history);
            self.deferred.push(acknowledge);
            let Self { changes, deferred, .. } = self;
            return writer.commit(std::mem::take(changes), writes, std::mem::take(deferred));
        }
        if self.history.due().is_some_and(|due| due <= now) {
            let (history, acknowledge) = self.history.drain(&self.links);
            writer.commit_aside(history, vec![acknowledge]);
        }
        if !self.deferred.is_empty() {
            writer.after_commits(std::mem::take(&mut self.deferred));
        }
    }
}
