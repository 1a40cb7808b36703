//! What a job keeps of its nodes' findings, and what its containers' ends add to them.

use creel_types::node::Exit;
use creel_types::{ContainerId, Finding, JobId, JobState, Severity, Span, Time};

use crate::*;

/// How many containers' stalls, and how many containers' thrash, a job keeps.
const MOST_WATCHED: usize = 4;
/// An executor that fails this soon never got as far as a task.
const LAUNCH: Span = Span::seconds(3);
const COPY_FAILED: &str = "copy-failed";
const COPY_RERUN: &str = "copy-rerun";

impl Cluster {
    /// The watchdog's word on a running container.
    pub fn container_finding(&mut self, id: ContainerId, finding: Finding) {
        if self.container(id).is_none() {
            return;
        }
        let finding = match finding.code.as_str() {
            Finding::TASKS_FINISHED => {
                return self.job_mut(id.job).waits.note_finished_tasks(finding.evidence);
            }
            Finding::STALL => self.judge_stall(id, finding),
            Finding::GC_THRASH if self.restore_heaps(id).is_some() => return,
            _ => finding,
        };
        let record = &mut self.job_to_save(id.job).record;
        record.note_watchdog(id, finding);
        record.agree_on_memory_fix();
    }

    /// The manager's own word on a job that has not ended. It replaces one of the same code.
    pub fn job_finding(&mut self, id: JobId, finding: Finding) {
        if self.job(id).is_some_and(|job| !job.record.state().has_ended()) {
            self.job_to_save(id).record.replace_finding(finding);
        }
    }

    /// Takes the findings that came with an exit. Of a container that was stopped, only what it
    /// saw of tasks counts: the rest may be the doing of the stop.
    pub(crate) fn note_exit_findings(&mut self, id: ContainerId, cause: Cause, all: Vec<Finding>) {
        let own_doing = matches!(cause, Cause::Exited(_) | Cause::OutOfMemory { .. });
        for mut finding in all {
            match finding.code.as_str() {
                Finding::TASK_FAILED => self.job_to_save(id.job).record.note_failed_task(finding),
                _ if !own_doing => {}
                Finding::STALL | Finding::GC_THRASH => {
                    if cause.is_success() {
                        finding.mark_passed();
                    }
                    self.container_finding(id, finding);
                }
                // The first death may have left no stack, and a later one the allocating frame.
                Finding::OUT_OF_MEMORY if finding.evidence.len() > 1 => {
                    self.job_to_save(id.job).record.replace_finding(finding)
                }
                Finding::KILLED_FOR_MEMORY => {
                    self.job_to_save(id.job).record.replace_finding(finding)
                }
                _ => self.job_to_save(id.job).record.add_finding(finding),
            }
        }
        if matches!(cause, Cause::OutOfMemory { .. }) {
            self.job_to_save(id.job).record.agree_on_memory_fix();
        }
    }

    /// Says at once what a failure means for a job that goes on, which would otherwise look well.
    pub(crate) fn note_failure(&mut self, now: Time, id: ContainerId) {
        let job = self.job_mut(id.job);
        job.waits.end(now, id);
        let container = &job.containers[id];
        let finding = match container.role {
            Role::Worker => job.record.death_at_launch(container),
            Role::Copy(_) => job.record.lost_copy(container),
            Role::Master => None,
        };
        if let Some(finding) = finding.filter(|finding| !job.record.has_finding(&finding.code)) {
            self.job_to_save(id.job).record.add_finding(finding);
        }
    }
}

impl JobRecord {
    pub(crate) fn has_finding(&self, code: &str) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }

    pub(crate) fn watchdog_finding(&self, id: ContainerId, code: &str) -> Option<&Finding> {
        self.findings.iter().find(|known| known.code == code && is_about(known, id))
    }

    /// Each container has its own entry, so that one's recovery does not hide another's trouble.
    fn note_watchdog(&mut self, id: ContainerId, finding: Finding) {
        let alike = self.findings.iter_mut().filter(|known| known.code == finding.code);
        let alike: Vec<_> = alike.collect();
        let is_full = alike.len() >= MOST_WATCHED;
        match alike.into_iter().max_by_key(|known| (is_about(known, id), known.severity)) {
            Some(known) if is_about(known, id) => *known = finding,
            Some(least) if is_full && least.severity > finding.severity => *least = finding,
            _ if is_full => {}
            _ => self.findings.push(finding),
        }
    }

    /// A task's attempts may be spread over executors, and only the last one's is for good.
    fn note_failed_task(&mut self, finding: Finding) {
        let known = self.findings.iter().find(|known| known.code == finding.code);
        if known.is_none_or(|known| finding.severity < known.severity) {
            self.replace_finding(finding);
        }
    }

    /// Puts the findings in the light of how the job ended.
    pub(crate) fn close_findings(&mut self) {
        // The outcome tells of that copy now.
        self.findings.retain(|finding| finding.code != COPY_FAILED);
        let is_unsure = self.has_unreported_end();
        if self.state() != JobState::Succeeded {
            return;
        }
        for finding in self.findings.iter_mut().filter(|finding| !finding.has_passed()) {
            finding.severity = match (finding.code.as_str(), finding.severity) {
                (Finding::TASK_FAILED, _) if is_unsure => continue,
                (Finding::STALL | Finding::TASK_FAILED, Severity::Warning | Severity::Info) => {
                    Severity::Info
                }
                (_, Severity::Critical) => Severity::Warning,
                _ => continue,
            };
            if !is_unsure {
                finding.mark_passed();
            }
        }
    }

    fn death_at_launch(&self, worker: &Container) -> Option<Finding> {
        let end = worker.end.as_deref()?;
        let ran = end.at - worker.started.unwrap_or(end.at);
        let has_failed =
            matches!(end.cause, Cause::Exited(Exit::Code(1..128) | Exit::BadLaunch(_)));
        if self.submission.work.kind() != Work::SPARK || !has_failed || ran > LAUNCH {
            return None;
        }
        let story = worker.story()?;
        let explains =
            |it: &&Finding| it.evidence.first().is_some_and(|error| story.contains(error));
        let fix = match self.findings.iter().find(explains) {
            Some(known) => known.fix.clone(),
            None => format!(
                "Check spark.executor.extraJavaOptions and the nodes' Java; `creel logs {}` has its output.",
                self.id
            ),
        };
        let message = format!("An executor died at launch. {story}");
        Some(Finding::new(Finding::LAUNCH_FAILED, Severity::Critical, message, fix))
    }

    fn lost_copy(&self, copy: &Container) -> Option<Finding> {
        let End { cause, rerun, .. } = *copy.end.as_deref()?;
        if cause.is_success() || cause.is_eviction() {
            return None;
        }
        let story = copy.story()?;
        match cause {
            // Growth has its own finding.
            Cause::OutOfMemory { .. } if rerun => None,
            _ if rerun => Some(Finding::new(
                COPY_RERUN,
                Severity::Info,
                format!("{story}\nIt is run again."),
                "",
            )),
            _ => {
                let message = format!(
                    "{story}\nIt is not run again, so the job will fail once the others end."
                );
                Some(Finding::new(COPY_FAILED, Severity::Warning, message, self.remedy_for(copy)))
            }
        }
    }
}

fn is_about(finding: &Finding, container: ContainerId) -> bool {
    let name = container.to_string();
    finding.message.split(' ').any(|word| word == name)
}
