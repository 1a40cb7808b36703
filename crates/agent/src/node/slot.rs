//! What the agent knows of one container that has room on the node.

use std::path::PathBuf;

use creel_api::link::extended::Report;
use creel_types::node::{Course, RunningContainer, TimeLimit, Usage};
use creel_types::{Span, Time};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use crate::machine;
use crate::spark_shuffle::is_server;
use crate::supervisor::protocol::{Spawn, Terms};
use crate::tree::Tree;
use crate::watch::Watch;

pub struct Slot {
    pub terms: Terms,
    pub phase: Phase,
    pub usage: Option<Usage>,
    /// Those who follow its logs also learn of its end, when this is dropped.
    pub has_output: watch::Sender<bool>,
    /// Its order, for as long as an outdated supervisor may need it again, and the tries left.
    pub spare_order: Option<(Box<Spawn>, u32)>,
    started: Time,
    /// Its course, and the moment at which that was so.
    known: (Course, Instant),
    grace: Span,
}

pub enum Phase {
    Reserved,
    Preparing(AbortHandle),
    /// With the supervisor, which has not yet answered.
    Spawning,
    Running(Watch),
    /// Its processes are gone, and its logs are being read for the cause.
    Ending,
}

impl Slot {
    pub fn new(terms: Terms, phase: Phase, limit: Option<TimeLimit>) -> Self {
        let course = Course { left: limit.map(|limit| limit.left), ..Course::default() };
        Self {
            terms,
            phase,
            usage: None,
            has_output: watch::Sender::new(false),
            spare_order: None,
            started: machine::now(),
            known: (course, Instant::now()),
            grace: limit.map(|limit| limit.grace).unwrap_or_default(),
        }
    }

    pub fn run(&mut self, at: Time, tree: Tree, log_folder: PathBuf, course: Course) {
        (self.started, self.spare_order) = (at, None);
        self.known = (Course { may_have_run: true, ..course }, Instant::now());
        self.phase = Phase::Running(Watch::new(self.terms.clone(), tree, log_folder));
    }

    pub fn course(&self) -> Course {
        let (course, since) = (self.known.0, Span::from(self.known.1.elapsed()));
        Course {
            ran: course.ran.map(|ran| ran + since),
            left: course.left.map(|left| left.saturating_sub(since)),
            loan: self.terms.loan,
            ..course
        }
    }

    pub fn limit(&self) -> Option<TimeLimit> {
        self.course().left.map(|left| TimeLimit { left, grace: self.grace })
    }

    pub fn retime(&mut self, TimeLimit { left, grace }: TimeLimit) {
        self.known = (Course { left: Some(left), ..self.course() }, Instant::now());
        self.grace = grace;
    }

    pub fn naming(&self) -> Option<Report> {
        self.terms.executor.map(|number| Report::Executor(self.terms.id(), number))
    }

    pub fn is_reserved(&self) -> bool {
        matches!(self.phase, Phase::Reserved)
    }

    pub fn watch(&self) -> Option<Watch> {
        if let Phase::Running(watch) = &self.phase { Some(watch.clone()) } else { None }
    }

    pub fn life(&self) -> watch::Receiver<bool> {
        self.has_output.subscribe()
    }

    pub fn as_running(&self) -> Option<RunningContainer> {
        (!self.is_reserved() && !is_server(self.terms.id())).then(|| RunningContainer {
            id: self.terms.id(),
            resources: self.terms.grant.resources.clone(),
            started: self.started,
            has_output: *self.has_output.borrow(),
        })
    }
}
