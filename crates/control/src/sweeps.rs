//! A native job's copies as a sweep: which it may ask for, and how far it has got.

use std::collections::BTreeSet;

use creel_types::{Indices, JobState, Progress};

use crate::*;

/// Keeps a job's record well below what a store takes.
const MOST_RANGES: usize = 20_000;

impl Submission {
    /// The indices of its copies, in rising order.
    pub fn indices(&self) -> Box<dyn Iterator<Item = u32> + '_> {
        match (&self.flow.part, &self.work) {
            (Some(part), _) => Box::new(part.indices.iter()),
            (None, &Work::Native { copies, .. }) => Box::new(0..copies),
            (None, Work::Yarn { .. }) => Box::new(std::iter::empty()),
        }
    }

    /// The size of the whole sweep, of which it may run a part.
    pub fn sweep_size(&self) -> u32 {
        let own = self.work.members().map_or(0, |(count, _)| count);
        self.flow.part.as_ref().map_or(own, |part| part.of)
    }

    /// Has it run only these of `of` copies.
    pub fn keep_only(&mut self, indices: Indices, of: u32) {
        if let Work::Native { copies, .. } = &mut self.work {
            *copies = indices.len().try_into().unwrap_or(u32::MAX);
        }
        self.flow.part = Some(Part { indices, of });
    }

    pub(crate) fn check_sweep(&self) -> Result<(), Refused> {
        let Flow { max_running, part, .. } = &self.flow;
        let problem = match part {
            _ if *max_running == Some(0) => "--max-running 0 lets nothing run; raise it".into(),
            _ if self.gang && (max_running.is_some() || part.is_some()) => {
                "a gang runs all its copies at once; leave out --gang, or --max-running and --indices"
                    .into()
            }
            Some(Part { indices, .. }) if indices.ranges() > MOST_RANGES => {
                format!("indices come in at most {MOST_RANGES} ranges; split them over several jobs")
            }
            Some(Part { indices, of }) if indices.highest() >= Some(*of) => format!(
                "{of} copies have the indices 0 to {}; raise --count, or leave it out",
                of.saturating_sub(1)
            ),
            _ => return Ok(()),
        };
        Err(Refused::new("bad-job", problem))
    }
}

impl JobRecord {
    /// Of its containers, the copies that failed with no retry left.
    pub fn failed_copies<'a>(&self, all: impl Iterator<Item = &'a Container>) -> Indices {
        self.last_runs(all).filter(|&(_, cause)| cause.fails_a_copy()).map(|(it, _)| it).collect()
    }

    /// Those that failed, were stopped, or never ran.
    pub fn unfinished_copies<'a>(&self, all: impl Iterator<Item = &'a Container>) -> Indices {
        let done = self.last_runs(all).filter(|(_, cause)| cause.is_success());
        let done = BTreeSet::from_iter(done.map(|(index, _)| index));
        self.submission.indices().filter(|index| !done.contains(index)).collect()
    }

    fn last_runs<'a>(
        &self,
        all: impl Iterator<Item = &'a Container>,
    ) -> impl Iterator<Item = (u32, Cause)> {
        all.filter(|it| it.id.attempt == self.attempt).filter_map(|it| {
            let (Role::Copy(index), end) = (it.role, it.end.as_deref()?) else { return None };
            (!end.rerun).then_some((index, end.cause))
        })
    }
}

impl Job {
    /// `None` for a YARN job, and for one that failed before copies were counted.
    pub fn copy_progress(&self) -> Option<Progress> {
        let Work::Native { copies, .. } = self.record.submission.work else { return None };
        let Tally { succeeded, failed } = match self.record.standing.tally {
            Some(tally) => tally,
            None if !self.is_settled() => self.copies.tally,
            None if self.record.state() != JobState::Succeeded => return None,
            None => Tally { succeeded: copies, failed: 0 },
        };
        let running = self.live_containers.min(copies - succeeded - failed);
        let rest = copies - succeeded - failed - running;
        let (waiting, cancelled) =
            if self.record.outcome.is_none() { (rest, 0) } else { (0, rest) };
        Some(Progress { succeeded, failed, running, waiting, cancelled })
    }

    /// As it settles. A success needs none.
    pub(crate) fn final_tally(&self) -> Option<Tally> {
        let record = &self.record;
        (record.submission.work.is_native() && record.state() != JobState::Succeeded).then(|| {
            let done = record.last_runs(self.containers()).filter(|(_, it)| it.is_success());
            let failed = record.failed_copies(self.containers()).len();
            Tally { succeeded: done.count() as u32, failed: failed as u32 }
        })
    }

    /// A sentence for a live job of several copies.
    pub(crate) fn sweep_note(&self) -> Option<String> {
        let Submission { work, flow, gang, .. } = &self.record.submission;
        let copies = work.members()?.0;
        let is_sweep = copies > 1 && !gang && self.record.started.is_some();
        let Progress { succeeded, failed, running, waiting, .. } =
            self.copy_progress().filter(|_| is_sweep && self.record.outcome.is_none())?;
        let cap = flow.max_running.map(|most| format!(", at most {most} at a time"));
        Some(format!(
            "Of {copies} copies{}: {succeeded} done, {failed} failed, {running} running, {waiting} waiting.",
            cap.unwrap_or_default()
        ))
    }
}
