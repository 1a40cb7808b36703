//! Dependencies, caps on running copies and pauses: what a seed makes of them, and their checks.

use std::collections::{BTreeMap, BTreeSet};

use creel_control::{Cluster, Effect, Flow, Job, Role};
use creel_types::{ContainerId, JobId, JobState, Span, Time};
use fastrand::Rng;

use super::script::{Action, HEALED, Script, one_in, pick};
use super::{Checked, Invariant, require};

/// Draws of their own leave the rest of a seed's script as it is without them.
const FLOW_STREAM: u64 = 0xf10b_5eed_0000_0000;

/// Jobs by their numbers in the script.
#[derive(Debug, Clone, Default)]
pub struct Steps {
    pub after: Vec<usize>,
    pub after_any: Vec<usize>,
}

impl Script {
    pub fn with_flows(mut self) -> Self {
        let rng = &mut Rng::with_seed(self.seed ^ FLOW_STREAM);
        let (mut earlier, mut more) = (Vec::new(), Vec::new());
        for (at, action) in &mut self.actions {
            let Action::Submit(job, plan) = action else { continue };
            for &step in &earlier {
                match rng.u32(..2 * earlier.len() as u32 + 2) {
                    0 | 1 => plan.steps.after.push(step),
                    2 => plan.steps.after_any.push(step),
                    _ => {}
                }
            }
            if plan.submission.work.is_native() && !plan.submission.gang && one_in(rng, 2) {
                plan.submission.flow.max_running = Some(rng.u32(1..=2));
            }
            for _ in 0..pick(rng, [0, 0, 1, 2]) {
                let soon = |rng: &mut Rng| Span(pick(rng, [0, 500, 5000, 40_000]));
                let paused = *at + soon(rng);
                let resumed = paused + soon(rng);
                more.extend([
                    (paused, Action::Pause(*job, true)),
                    (resumed, Action::Pause(*job, false)),
                ]);
            }
            earlier.push(*job);
        }
        more.extend(self.is_lossy.then(|| (Time(rng.u64(..HEALED.0 / 2)), Action::RestartManager)));
        self.actions.extend(more.into_iter().filter(|(at, _)| *at < HEALED));
        self.actions.sort_by_key(|(at, _)| *at);
        self
    }
}

/// What was asked for and acknowledged, kept apart from the manager's own record of it.
#[derive(Default)]
pub struct Flows {
    asked: BTreeMap<JobId, Flow>,
    pub paused: BTreeSet<JobId>,
    granted: BTreeSet<ContainerId>,
}

impl Flows {
    pub fn submitted(&mut self, job: JobId, flow: Flow) {
        self.asked.insert(job, flow);
    }

    /// A launch is repeated for a node that comes back, so only a container's first counts.
    pub fn check_effect(&mut self, effect: &Effect) -> Checked {
        let (Effect::Launch { terms, .. } | Effect::Reserve { terms, .. }) = effect else {
            return Ok(());
        };
        let id = terms.container;
        let is_new = self.granted.insert(id);
        require(!is_new || !self.paused.contains(&id.job), Invariant::Durability, || {
            format!("{id} was granted while its job was paused")
        })
    }

    pub fn check(&self, cluster: &Cluster, now: Time) -> Checked {
        self.asked.iter().try_for_each(|(&id, flow)| {
            let problem = cluster.job(id).and_then(|job| self.problem(cluster, now, job, flow));
            require(problem.is_none(), Invariant::Durability, || {
                format!("job {id} {}", problem.unwrap_or_default())
            })
        })
    }

    fn problem(
        &self,
        cluster: &Cluster,
        now: Time,
        job: &Job,
        flow: &Flow,
    ) -> Option<&'static str> {
        let (id, record) = (job.record.id, &job.record);
        let end_of =
            |step| cluster.job(step).filter(|it| it.is_settled()).map(|it| it.record.state());
        let is_doomed =
            flow.after.iter().any(|&it| end_of(it).is_some_and(|it| it != JobState::Succeeded));
        let must_wait = is_doomed || flow.steps().any(|step| end_of(step).is_none());
        let (is_live, is_paused) = (record.outcome.is_none(), self.paused.contains(&id));
        let is_held_back = is_live && (must_wait || is_paused);
        let reason = is_held_back.then(|| cluster.why(now, id)).flatten().map(|why| why.reason);
        let copies =
            job.containers().filter(|it| it.end.is_none() && matches!(it.role, Role::Copy(_)));
        let status = cluster.scheduler().job(now, id);
        let was_called_doomed =
            record.outcome.as_ref().is_some_and(|it| it.reason == "dependency-failed");
        let problems = [
            (
                must_wait && record.started.is_some(),
                "started before the jobs that it waits for ended",
            ),
            (must_wait && status.is_some(), "is in line while it waits for other jobs"),
            (is_live && !is_held_back && status.is_none(), "has no cause to be out of line"),
            (is_paused && status.is_some_and(|it| it.wanted > 0), "asks for room while paused"),
            (is_live && is_doomed, "waits for a job that has failed"),
            (was_called_doomed && !is_doomed, "failed for a dependency that did not"),
            (
                flow.max_running.is_some_and(|most| copies.count() > most as usize),
                "runs too many copies",
            ),
            (
                reason.is_some_and(|it| it != if is_paused { "paused" } else { "dependency" }),
                "gives the wrong reason for its wait",
            ),
        ];
        problems.into_iter().find(|(is_so, _)| *is_so).map(|(_, problem)| problem)
    }
}

#[cfg(test)]
mod tests {
    use creel_control::{Settings, Submission, Work};

    use super::super::script::sized;
    use super::*;

    #[test]
    fn a_manager_that_has_forgotten_a_dependency_or_a_pause_is_caught() {
        let mut cluster =
            Cluster::new(Settings::default(), Default::default(), Default::default()).unwrap();
        let work =
            Work::Native { copies: 1, resources: sized(1, 1), retries: 0, hosts: Vec::new() };
        let [first, second] = [(); 2].map(|()| {
            let id = cluster.new_job_id();
            cluster.submit(Time(0), id, Submission::new("ann", "etl", work.clone())).unwrap();
            id
        });
        let mut flows = Flows::default();
        flows.submitted(second, Flow::default());
        assert_eq!(flows.check(&cluster, Time(0)), Ok(()));
        flows.paused.insert(second);
        assert!(flows.check(&cluster, Time(0)).unwrap_err().1.contains("while paused"));
        flows.submitted(second, Flow { after: [first].into(), ..Flow::default() });
        assert!(flows.check(&cluster, Time(0)).unwrap_err().1.contains("waits for other jobs"));
    }

    #[test]
    fn scripts_have_dependencies_caps_and_pauses() {
        let actions = (0..10).flat_map(|seed| Script::generate(seed).with_flows().actions);
        let kinds = actions.flat_map(|(_, action)| match action {
            Action::Submit(_, plan) => vec![
                (!plan.steps.after.is_empty()).then_some("after"),
                (!plan.steps.after_any.is_empty()).then_some("after-any"),
                plan.submission.flow.max_running.map(|_| "cap"),
            ],
            Action::Pause(..) => vec![Some("pause")],
            _ => Vec::new(),
        });
        assert_eq!(BTreeSet::from_iter(kinds.flatten()).len(), 4);
    }
}
