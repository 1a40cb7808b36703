//! A container's life on the node: reserved, prepared, running, examined, reported.

use creel_api::image::Image;
use creel_api::link::extended::Report;
use creel_api::link::{FromAgent, Grant, Program};
use creel_types::node::{Course, Exit, ExitReport, Stop, TimeLimit, capability};
use creel_types::sizing::{HeapUse, Loan};
use creel_types::{ContainerId, Mebibytes, Resources, Span};
use creel_yarn::ClusterId;
use creel_yarn::messages::ContainerLaunchContext;
use prost::Message;

use super::slot::{Phase, Slot};
use super::{Done, Node, disk};
use crate::account::Account;
use crate::container_protocol::{Request, Standing, Wish};
use crate::launch::Failure;
use crate::spark_shuffle::is_server;
use crate::supervisor::protocol::{Ended, Event, Hello, Order, Role, Spawn, Terms};
use crate::watch::Watch;
use crate::{machine, postmortem};

/// An outdated supervisor keeps up to 256 idle cgroups, which systemd removes when it restarts the
/// agent. Each then fails one start, before the command runs.
const TRIES_FOR_A_CGROUP: u32 = 257;
/// Between TERM and KILL, when a master stops its own container.
const MASTER_GRACE: Span = Span::seconds(2);

/// What the manager may add to a grant.
#[derive(Clone, Copy, Default)]
pub(super) struct Riders {
    pub limit: Option<TimeLimit>,
    pub loan: Option<Loan>,
}

impl Node {
    pub(super) fn reserve(&mut self, grant: Grant, riders: Riders) {
        self.admit(grant, Role::Worker, riders);
    }

    pub(super) fn lower(&mut self, container: ContainerId, reserved: Mebibytes) {
        if let Some(slot) = self.slots.get_mut(&container).filter(|it| it.terms.loan.is_some()) {
            slot.terms.lower(reserved);
            self.supervisor.send(Order::Lower(container, reserved));
        }
    }

    pub(super) fn launch(&mut self, grant: Grant, program: Program, riders: Riders) {
        let container = grant.container;
        match program {
            Program::Native { arguments, environment, files, .. }
                if !files.is_empty() || Image::is_in(&environment) =>
            {
                let Some(terms) = self.admit(grant, Role::Native, riders) else { return };
                let spawn = self.launcher.clone().native_with(files, terms, arguments, environment);
                self.await_spawn(container, spawn);
            }
            Program::Native { arguments, environment, directory, .. } => {
                let Some(terms) = self.admit(grant, Role::Native, riders) else { return };
                let spawn = self.launcher.native(terms, arguments, environment, directory);
                self.on_prepared(container, spawn);
            }
            Program::Yarn(encoded) => {
                if self.admit(grant, Role::Master, riders).is_some() {
                    match ContainerLaunchContext::decode(encoded.as_slice()) {
                        Ok(context) => self.prepare(container, context),
                        Err(error) => self.fail(container, Failure::of_request(error)),
                    }
                }
            }
        }
    }

    /// A container that is the node's own idea.
    pub(super) fn launch_own(&mut self, grant: Grant, context: ContainerLaunchContext) {
        let container = grant.container;
        if self.admit(grant, Role::Worker, Riders::default()).is_some() {
            self.prepare(container, context);
        }
    }

    /// Makes a reserved slot, unless the container is known already or cannot run here.
    fn admit(&mut self, grant: Grant, role: Role, riders: Riders) -> Option<Terms> {
        let (container, Riders { limit, loan }) = (grant.container, riders);
        if !matches!(self.standing(container), Standing::Unknown) {
            return None;
        }
        let terms =
            self.terms(grant, role, loan).map_err(|failure| self.fail(container, failure)).ok()?;
        self.slots.insert(container, Slot::new(terms.clone(), Phase::Reserved, limit));
        self.record.last_job = self.record.last_job.max(Some(container.job));
        Some(terms)
    }

    fn terms(&self, grant: Grant, role: Role, loan: Option<Loan>) -> Result<Terms, Failure> {
        if self.closing {
            return Err(Failure::of_node("the node is shutting down"));
        }
        if loan.is_some() && !self.info.capabilities.contains(capability::RIGHT_SIZE) {
            return Err(Failure::of_node("the node has lost its cgroups, and can lend no more"));
        }
        let taken = self.slots.values().flat_map(|slot| &slot.terms.gpus);
        let gpus = self
            .gpus
            .assign(grant.resources.extra(Resources::GPU), taken)
            .map_err(Failure::of_node)?;
        let account = Account::of(&grant.user, self.config.run_as).map_err(Failure::of_request)?;
        Ok(Terms {
            grant,
            role,
            account,
            gpus,
            heap: None,
            heap_cut: Mebibytes::ZERO,
            loan,
            executor: None,
        })
    }

    fn standing(&self, container: ContainerId) -> Standing {
        match (self.slots.get(&container), self.unacknowledged.get(&container)) {
            (Some(slot), _) if slot.is_reserved() => Standing::Reserved,
            (Some(_), _) => Standing::Running,
            (None, Some((report, _))) => Standing::Exited(report.exit),
            (None, None) => Standing::Unknown,
        }
    }

    pub(super) fn on_master(&mut self, Request { container, wish, answer }: Request) {
        let standing = self.standing(container);
        match (wish, &standing) {
            (Wish::Start(context), Standing::Reserved) => {
                self.manager.send(Report::Fetching { container, at: machine::now() });
                match self.serve_shuffle(&self.slots[&container].terms.clone(), &context) {
                    Ok(()) => self.prepare(container, *context),
                    Err(failure) => self.fail(container, failure),
                }
            }
            (Wish::Stop, Standing::Reserved | Standing::Running) => {
                self.stop(container, MASTER_GRACE)
            }
            _ => {}
        }
        let _ = answer.send(standing);
    }

    fn prepare(&mut self, container: ContainerId, context: ContainerLaunchContext) {
        let Some(slot) = self.slots.get_mut(&container) else { return };
        let mut words = context.command.iter().skip_while(|word| *word != "--executor-id");
        slot.terms.executor = words.nth(1).and_then(|number| number.parse().ok());
        slot.naming().into_iter().for_each(|report| self.manager.send(report));
        let (slot, cluster) = (&self.slots[&container], self.cluster());
        let spawn = self.launcher.clone().yarn(slot.terms.clone(), context, cluster);
        self.await_spawn(container, spawn);
    }

    pub(super) fn cluster(&self) -> ClusterId {
        ClusterId(self.record.cluster_timestamp.unwrap_or_default())
    }

    fn await_spawn(
        &mut self,
        container: ContainerId,
        spawn: impl Future<Output = Result<Spawn, Failure>> + Send + 'static,
    ) {
        let Some(slot) = self.slots.get_mut(&container) else { return };
        let task =
            self.tasks.spawn(async move { Done::Prepared(container, spawn.await.map(Box::new)) });
        slot.phase = Phase::Preparing(task);
    }

    pub(super) fn on_prepared(&mut self, container: ContainerId, spawn: Result<Spawn, Failure>) {
        // It may have been stopped meanwhile.
        let Some(slot) = self.slots.get_mut(&container) else { return };
        match spawn {
            Ok(spawn) => {
                let spawn = Box::new(Spawn { limit: slot.limit(), ..spawn });
                slot.spare_order =
                    self.supervisor.is_outdated().then(|| (spawn.clone(), TRIES_FOR_A_CGROUP));
                (slot.terms.heap, slot.terms.heap_cut) = (spawn.terms.heap, spawn.terms.heap_cut);
                slot.phase = Phase::Spawning;
                self.supervisor.send(Order::Spawn(spawn));
            }
            Err(failure) => self.fail(container, failure),
        }
    }

    pub(super) fn stop(&mut self, container: ContainerId, grace: Span) {
        match self.slots.get(&container).map(|slot| &slot.phase) {
            Some(Phase::Spawning | Phase::Running(_)) => {
                // It must not be started again behind the stop's back.
                if let Some((_, tries)) =
                    self.slots.get_mut(&container).and_then(|it| it.spare_order.as_mut())
                {
                    *tries = 0;
                }
                return self.supervisor.send(Order::Stop { container, grace, verdict: None });
            }
            Some(Phase::Ending) => return,
            None if self.unacknowledged.contains_key(&container) => return,
            Some(Phase::Preparing(task)) => task.abort(),
            Some(Phase::Reserved) | None => {}
        }
        self.finish(
            ExitReport::new(container, machine::now(), Exit::NeverStarted),
            Course::default(),
        );
    }

    pub(super) fn on_supervisor(&mut self, event: Event) {
        match event {
            Event::Hello(hello) => self.adopt(hello),
            Event::Started { container, at, tree } => {
                if let Some(slot) = self.slots.get_mut(&container) {
                    let left = slot.course().left.filter(|_| !self.supervisor.is_outdated());
                    slot.run(
                        at,
                        tree,
                        self.folder.logs(container),
                        Course { ran: Some(Span::ZERO), left, ..Course::default() },
                    );
                    self.manager.send(FromAgent::Started { container, at });
                }
            }
            Event::Output(container) => {
                if let Some(slot) = self.slots.get(&container) {
                    slot.has_output.send_replace(true);
                    self.manager.send(FromAgent::Output(container));
                }
            }
            Event::Ended(ended) if self.spawn_again(&ended) => {}
            Event::Ended(ended) => self.examine(*ended),
            Event::Pong => {}
        }
    }

    /// Whether the start failed on a cgroup that is gone, and is being tried with the next.
    fn spawn_again(&mut self, ended: &Ended) -> bool {
        let ExitReport { container, exit, ref error, .. } = ended.report;
        let lacked_cgroup =
            exit == Exit::NodeFault && error.as_ref().is_some_and(|it| it.contains("cgroup"));
        let spare = self.slots.get_mut(&container).and_then(|slot| slot.spare_order.as_mut());
        let Some((spawn, tries @ 1..)) = spare.filter(|_| lacked_cgroup) else { return false };
        *tries -= 1;
        self.supervisor.send(Order::Forget(vec![container]));
        self.supervisor.send(Order::Spawn(spawn.clone()));
        true
    }

    /// Takes a supervisor's word for what runs and what has ended.
    pub(super) fn adopt(&mut self, hello: Hello) {
        if hello.lends {
            self.supervisor.send(Order::Capacity(self.info.capacity.memory));
            self.info.capabilities.insert(capability::RIGHT_SIZE.into());
        } else {
            self.info.capabilities.remove(capability::RIGHT_SIZE);
        }
        let mut offer = |capability: &str, is_able: bool| match is_able {
            true => self.info.capabilities.insert(capability.into()),
            false => self.info.capabilities.remove(capability),
        };
        offer(capability::RETIME, hello.retimes);
        offer(capability::IMAGES, self.launcher.images.is_some() && hello.revision >= 1);
        hello.ended.into_iter().for_each(|ended| self.examine(ended));
        let with_supervisor =
            |slot: &&Slot| matches!(slot.phase, Phase::Spawning | Phase::Running(_));
        let mut lost: Vec<_> =
            self.slots.values().filter(with_supervisor).map(|slot| slot.terms.id()).collect();
        for running in hello.running {
            let container = running.terms.id();
            lost.retain(|&other| other != container);
            let mut slot = Slot::new(running.terms, Phase::Spawning, None);
            let course = hello.courses.get(&container).copied().unwrap_or_default();
            slot.run(running.at, running.tree, self.folder.logs(container), course);
            slot.has_output.send_replace(running.has_output);
            self.slots.insert(container, slot);
        }
        for container in lost {
            // Only an outdated supervisor may have run what its journal lacks.
            let slot = &self.slots[&container];
            let may_have_run = slot.course().may_have_run || slot.spare_order.is_some();
            let report = Failure::of_node("the node's supervisor was killed").report(container);
            self.examine(Ended::unwitnessed(slot.terms.clone(), report, may_have_run));
        }
    }

    fn examine(&mut self, ended: Ended) {
        let container = ended.terms.id();
        if self.unacknowledged.contains_key(&container) {
            return;
        }
        let slot = self
            .slots
            .entry(container)
            .or_insert_with(|| Slot::new(ended.terms.clone(), Phase::Spawning, None));
        let course = ended.course.unwrap_or_else(|| Course {
            may_have_run: slot.course().may_have_run || ended.report.has_output,
            stop: (ended.stopped && ended.verdict.is_none()).then_some(Stop::Asked),
            ..slot.course()
        });
        let watch = match std::mem::replace(&mut slot.phase, Phase::Ending) {
            Phase::Ending => return,
            Phase::Running(watch) => Some(watch),
            _ => None,
        };
        if watch.is_none() && course.may_have_run {
            // A manager that takes no courses would otherwise run it again for free.
            self.manager.send(FromAgent::Started { container, at: ended.report.at });
        }
        let of_disk = disk::finding(&ended, &self.info.name, self.folder.root());
        let (needs_logs, logs) = (postmortem::needs_logs(&ended), self.folder.logs(container));
        let report = move || {
            let watched = watch.map(Watch::close).unwrap_or_default();
            let is_executor = needs_logs && ended.terms.role == Role::Worker;
            let spills = || if is_executor { postmortem::spills(&logs) } else { 0 };
            let heap = watched.heap.map(|heap| HeapUse { spills: spills(), ..heap });
            let course = Course { loan: ended.terms.loan, heap, ..course };
            let mut report = postmortem::report(ended, watched, &logs);
            if let Some(finding) = of_disk {
                report.findings.retain(|known| known.code != finding.code);
                report.findings.insert(0, finding);
            }
            (report, course)
        };
        if needs_logs {
            self.tasks.spawn_blocking(move || Done::Examined(report().into()));
        } else {
            let (report, course) = report();
            self.finish(report, course);
        }
    }

    fn fail(&mut self, container: ContainerId, failure: Failure) {
        self.finish(failure.report(container), Course::default());
    }

    pub(super) fn finish(&mut self, report: ExitReport, course: Course) {
        let container = report.container;
        self.slots.remove(&container);
        if is_server(container) {
            self.shuffle_server_ended(report);
        } else {
            self.unacknowledged.insert(container, (report.clone(), course));
            self.manager.send(Report::Exited(report, course));
        }
        self.sweep_container(container);
    }
}
