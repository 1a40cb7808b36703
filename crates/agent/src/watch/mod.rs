//! The watchdog: samples each container, and tells busy, idle, stalled and thrashing apart.
//!
//! Sampling reads a few small files and is done for all containers in one [`survey`]. Asking a
//! JVM a question can take seconds, so that is done on a thread of its own.

pub mod advice;
mod counters;
mod history;
mod jvm;
mod stall;
mod thrash;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use creel_spark::user_frame;
use creel_types::node::{Activity, JvmUsage, Usage};
use creel_types::sizing::HeapUse;
use creel_types::{ContainerId, Finding, Span};

use self::history::{History, Sample, Thrash};
use self::jvm::Jvm;
use self::stall::{Look, Waiter};
use self::thrash::Evidence;
use crate::supervisor::protocol::{Terms, Verdict};
use crate::tree::{Census, Tree, processes};

pub const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// Where the kernel keeps the limit, a container past its first seconds is sampled less often.
const RELAXED_INTERVAL: Span = Span(2500);
const YOUTH: Span = Span::seconds(5);
/// A JVM may appear with no new process, through `exec`.
const SEARCH_INTERVAL: Span = Span::seconds(5);
/// Work is stalled if two looks this far apart find it in the same place.
const LOOK_INTERVAL: Span = Span::seconds(18);
const IDLE_LOOK_INTERVAL: Span = Span::minutes(2);
const FIRST_HEIGHT: f64 = 0.3;
const HEIGHT_STEP: f64 = 0.15;
/// Full collections that a thrashing JVM gets before it is given up, however long each takes.
const LAST_CHANCES: u64 = 3;

pub struct Observation {
    pub container: ContainerId,
    pub usage: Usage,
    /// Those that are new or changed.
    pub findings: Vec<Finding>,
    /// Why the container should now be ended.
    pub verdict: Option<Verdict>,
}

/// What was seen of a container over its life.
#[derive(Default)]
pub struct Summary {
    pub usage: Usage,
    pub findings: Vec<Finding>,
    /// What its JVM was running when its heap last reached a new height.
    pub filling: Vec<String>,
    pub heap: Option<HeapUse>,
}

#[derive(Clone)]
pub struct Watch(Arc<Mutex<State>>);

struct State {
    terms: Terms,
    tree: Tree,
    /// Commands of `creel exec`, which only a control group would count by itself.
    guests: Vec<Tree>,
    log_folder: PathBuf,
    began: Instant,
    next_sample: Span,
    pids: Vec<i32>,
    jvm: Option<Arc<Jvm>>,
    next_search: Span,
    history: History,
    usage: Usage,
    heap: Option<HeapUse>,
    condition: Condition,
    filling: Vec<String>,
    /// How full the old generation must be for `filling` to be taken anew.
    next_height: f64,
    findings: BTreeMap<String, Finding>,
    unreported: BTreeSet<String>,
    /// Threads that are taking a look or evidence.
    examinations: u32,
}

enum Condition {
    Busy,
    Quiet { since: Span, last_look: Option<(Span, Look)>, stuck: Vec<Waiter> },
    Thrashing { first: Thrash, evidence: Evidence },
}

pub fn survey(watches: &[Watch]) -> Vec<Observation> {
    let census = Census::default();
    watches.iter().filter_map(|watch| watch.observe(&census)).collect()
}

impl Watch {
    pub fn new(terms: Terms, tree: Tree, log_folder: PathBuf) -> Self {
        Self(Arc::new(Mutex::new(State {
            terms,
            tree,
            guests: Vec::new(),
            log_folder,
            began: Instant::now(),
            next_sample: Span::ZERO,
            pids: Vec::new(),
            jvm: None,
            next_search: Span::ZERO,
            history: History::default(),
            usage: Usage::default(),
            heap: None,
            condition: Condition::Busy,
            filling: Vec::new(),
            next_height: FIRST_HEIGHT,
            findings: BTreeMap::new(),
            unreported: BTreeSet::new(),
            examinations: 0,
        })))
    }

    pub fn tree(&self) -> Tree {
        self.state().tree.clone()
    }

    pub fn add_guest(&self, guest: Tree) {
        let mut state = self.state();
        if matches!(state.tree, Tree::Descendants { .. }) {
            state.guests.push(guest);
        }
    }

    pub fn repeat_findings(&self) {
        let mut state = self.state();
        state.unreported = state.findings.keys().cloned().collect();
    }

    pub fn close(self) -> Summary {
        let mut state = self.state();
        // Its control group may already be another container's.
        state.next_sample = Span(u64::MAX);
        state.findings.remove(Finding::TASKS_FINISHED);
        Summary {
            usage: state.usage.clone(),
            filling: std::mem::take(&mut state.filling),
            heap: state.heap,
            findings: state.findings.values().cloned().collect(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.0)
    }

    fn observe(&self, census: &Census) -> Option<Observation> {
        let state = &mut *self.state();
        let now = Span::from(state.began.elapsed());
        if now < state.next_sample {
            return None;
        }
        // Only one that has outlived a sample, so that short-lived launchers are left in peace.
        if let Some(jvm) =
            state.jvm.clone().filter(|jvm| jvm.awaits_waking() && state.examinations == 0)
        {
            self.examine(state, move |_| jvm.wake());
        }
        state.sample(now, census)?;
        let verdict = state.over_limit().or_else(|| self.judge(state, now));
        self.follow_filling(state);
        let unreported = std::mem::take(&mut state.unreported);
        let findings =
            unreported.iter().filter_map(|code| state.findings.get(code).cloned()).collect();
        Some(Observation {
            container: state.terms.id(),
            usage: state.usage.clone(),
            findings,
            verdict,
        })
    }

    /// A Spark executor kills itself at a full heap, often before it has logged where it was. So a
    /// stack is taken as the heap fills, at most five times in a JVM's life.
    fn follow_filling(&self, state: &mut State) {
        let height = state.history.old_fullness();
        if let Some(jvm) =
            state.jvm.clone().filter(|_| height >= state.next_height && state.examinations == 0)
        {
            state.next_height = height + HEIGHT_STEP;
            state.next_sample = Span::ZERO;
            self.examine(state, move |watch| {
                let frames = thrash::busiest_stack(&jvm);
                if user_frame(&frames).is_some() {
                    watch.state().filling = frames;
                }
            });
        }
    }

    fn judge(&self, state: &mut State, now: Span) -> Option<Verdict> {
        if let Some(thrash) = state.history.thrash() {
            return self.judge_thrash(state, thrash);
        }
        if let Some(cpu_share) = state.history.quiet() {
            return self.judge_quiet(state, now, cpu_share);
        }
        state.change_to(Condition::Busy, Activity::Busy);
        None
    }

    fn judge_thrash(&self, state: &mut State, thrash: Thrash) -> Option<Verdict> {
        let Condition::Thrashing { first, evidence } = &state.condition else {
            let evidence = Evidence::default();
            let finding = thrash::finding(&state.terms, &thrash, &evidence);
            state.change_to(Condition::Thrashing { first: thrash, evidence }, Activity::Thrashing);
            state.note(finding);
            let jvm = state.jvm.clone()?;
            self.examine(state, move |watch| watch.take_evidence(&jvm));
            return None;
        };
        let had_its_chances =
            thrash.latest.full_collections >= first.latest.full_collections + LAST_CHANCES;
        let hopeless = state
            .history
            .hopeless_thrash()
            .filter(|_| state.terms.grant.end_thrash && had_its_chances)?;
        let mut finding = thrash::finding(&state.terms, &hopeless, evidence);
        finding.message += " It was ended early.";
        Some(Verdict::Thrashing(Box::new(finding)))
    }

    /// The stack is noted first, since the JVM may not live to give a histogram.
    fn take_evidence(&self, jvm: &Jvm) {
        let frames = thrash::busiest_stack(jvm);
        self.state().amend_thrash(|evidence| evidence.frames = frames);
        if let Some(histogram) = jvm.class_histogram() {
            self.state().amend_thrash(|evidence| evidence.add_classes(&histogram));
        }
    }

    fn judge_quiet(&self, state: &mut State, now: Span, cpu_share: f64) -> Option<Verdict> {
        let Condition::Quiet { last_look, stuck, .. } = &state.condition else {
            let quiet = Condition::Quiet { since: now, last_look: None, stuck: Vec::new() };
            state.change_to(quiet, Activity::Busy);
            return self.judge_quiet(state, now, cpu_share);
        };
        if !stuck.is_empty() && state.terms.grant.end_stalls {
            let mut finding = state.findings.get(Finding::STALL)?.clone();
            finding.message += " It was ended, as the job asked.";
            return Some(Verdict::Stalled(Box::new(finding)));
        }
        let is_due = last_look.as_ref().is_none_or(|(at, look)| {
            let is_dull = state.jvm.is_some() && look.waiters.is_empty() && !look.takes_tasks;
            now >= *at + if is_dull { IDLE_LOOK_INTERVAL } else { LOOK_INTERVAL }
        });
        if is_due && state.examinations == 0 {
            let (jvm, pids, terms) = (state.jvm.clone(), state.pids.clone(), state.terms.clone());
            let log_folder = state.log_folder.clone();
            self.examine(state, move |watch| {
                let look = Look::take(jvm.as_deref(), &pids, terms.role);
                let finished = look.takes_tasks.then(|| stall::finished_tasks(&terms, &log_folder));
                let state = &mut *watch.state();
                state.learn(look, now, cpu_share);
                finished.flatten().into_iter().for_each(|finding| state.note(finding));
            });
        }
        None
    }

    fn examine(&self, state: &mut State, work: impl FnOnce(&Watch) + Send + 'static) {
        let watch = self.clone();
        let examination = move || {
            work(&watch);
            watch.state().examinations -= 1;
        };
        state.examinations += u32::from(std::thread::Builder::new().spawn(examination).is_ok());
    }
}

impl State {
    /// `None` if the container's processes are gone.
    fn sample(&mut self, now: Span, census: &Census) -> Option<()> {
        let pids = Some(self.tree.pids(census)).filter(|pids| !pids.is_empty())?;
        self.jvm.take_if(|jvm| !pids.contains(&jvm.pid));
        let is_settled = self.jvm.as_ref().is_some_and(|jvm| jvm.has_counters());
        if pids != self.pids || (!is_settled && (now < YOUTH || now >= self.next_search)) {
            self.next_search = now + SEARCH_INTERVAL;
            let identity = |jvm: &Jvm| (jvm.pid, jvm.has_counters());
            let known = self.jvm.as_deref().map(identity);
            if let Some(found) = Jvm::among(&pids).filter(|found| Some(identity(found)) != known) {
                self.jvm = Some(Arc::new(found));
            }
        }

        let usage = &mut self.usage;
        self.guests.retain(|guest| !guest.pids(census).is_empty());
        let guests = self.guests.iter().flat_map(|guest| guest.pids(census));
        let with_guests = Vec::from_iter(pids.iter().copied().chain(guests));
        usage.memory = self.tree.memory(&with_guests, self.terms.grant.resources.memory);
        usage.peak_memory = usage.peak_memory.max(usage.memory);
        usage.cpu_time = usage.cpu_time.max(self.tree.cpu_time(&pids));
        let jvm = self.jvm.as_ref().and_then(|jvm| jvm.read());
        if let Some(jvm) = jvm {
            let peak_heap =
                usage.jvm.as_ref().map_or(jvm.heap, |before| before.peak_heap.max(jvm.heap));
            usage.jvm = Some(JvmUsage {
                heap: jvm.heap,
                peak_heap,
                max_heap: jvm.max_heap,
                gc_time: jvm.gc_time,
            });
            self.heap = self.terms.heap.map(|given| {
                let asked = given + self.terms.heap_cut;
                jvm.added_to(
                    HeapUse { asked, given, ..self.heap.unwrap_or_default() },
                    usage.memory,
                )
            });
        }
        let io_bytes = processes(&pids)
            .filter_map(|process| process.io().ok())
            .map(|io| io.rchar + io.wchar)
            .sum();
        self.history.push(Sample { at: now, cpu_time: usage.cpu_time, io_bytes, jvm });
        self.pids = pids;
        if matches!(self.tree, Tree::Cgroup { .. }) && now >= YOUTH {
            self.next_sample = now + RELAXED_INTERVAL;
        }
        Some(())
    }

    /// Where there are control groups, the kernel and the supervisor see to this.
    fn over_limit(&self) -> Option<Verdict> {
        let is_over = self.usage.memory > self.terms.grant.resources.memory;
        (is_over && matches!(self.tree, Tree::Descendants { .. }))
            .then_some(Verdict::OverLimit(Some(self.usage.memory)))
    }

    fn learn(&mut self, look: Look, at: Span, cpu_share: f64) {
        let Condition::Quiet { since, last_look, stuck } = &mut self.condition else { return };
        *stuck = last_look
            .as_ref()
            .map(|(then, earlier)| look.stuck_since(earlier, at.saturating_sub(*then)))
            .unwrap_or_default();
        let heap = self
            .usage
            .jvm
            .as_ref()
            .map(|jvm| format!(", and {} of its {} heap: not GC", jvm.heap, jvm.max_heap));
        let vitals = format!(
            "it uses {:.1}% of a core, next to no I/O{}",
            cpu_share * 100.0,
            heap.unwrap_or_default()
        );
        let finding = stall::finding(&self.terms, stuck, at.saturating_sub(*since), vitals);
        let activity = match &finding {
            Some(_) => Activity::Stalled,
            None if look.is_working || !look.waiters.is_empty() => Activity::Busy,
            None => Activity::Idle,
        };
        if finding.is_none() {
            *since = at;
        }
        *last_look = Some((at, look));
        self.set_activity(activity);
        finding.into_iter().for_each(|finding| self.note(finding));
    }

    fn amend_thrash(&mut self, amend: impl FnOnce(&mut Evidence)) {
        if let Condition::Thrashing { first, evidence } = &mut self.condition {
            amend(evidence);
            let finding = thrash::finding(&self.terms, first, evidence);
            self.note(finding);
        }
    }

    fn change_to(&mut self, condition: Condition, activity: Activity) {
        self.condition = condition;
        self.set_activity(activity);
    }

    /// Trouble that has passed stays on record, as a lesser finding.
    fn set_activity(&mut self, activity: Activity) {
        let passed = match std::mem::replace(&mut self.usage.activity, activity) {
            before if before == activity => return,
            Activity::Stalled => Finding::STALL,
            Activity::Thrashing => Finding::GC_THRASH,
            Activity::Busy | Activity::Idle => return,
        };
        if let Some(mut finding) = self.findings.remove(passed) {
            finding.mark_passed();
            self.note(finding);
        }
    }

    fn note(&mut self, finding: Finding) {
        if self.findings.get(&finding.code) != Some(&finding) {
            self.unreported.insert(finding.code.clone());
        }
        self.findings.insert(finding.code.clone(), finding);
    }
}
