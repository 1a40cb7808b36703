//! Whether a YARN job whose master failed gets another attempt, and how soon that or a copy does.

use creel_types::node::Exit;
use creel_types::{Span, Time};

use crate::{Cause, Job, Role, Submission, Work};

const FIRST_PAUSE: Span = Span::seconds(1);
const LONGEST_PAUSE: Span = Span::minutes(1);

/// Whose doing the end of a master was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blame {
    /// Its room was wanted. That never counts against it.
    Scheduler,
    /// It was killed from outside, or failed by its node: another try may well do better.
    Surroundings,
    Itself,
}

impl Blame {
    pub fn of(cause: Cause) -> Self {
        match cause {
            Cause::Preempted { .. } | Cause::LoanRevoked { .. } | Cause::NodeDrained => {
                Self::Scheduler
            }
            Cause::Exited(
                Exit::Signal(_) | Exit::Code(137 | 143) | Exit::NodeFault | Exit::NeverStarted,
            )
            | Cause::OutOfMemory { replaced_by: Some(_), .. }
            | Cause::NodeLost => Self::Surroundings,
            _ => Self::Itself,
        }
    }
}

fn pause_after(failures: u32) -> Span {
    Span(FIRST_PAUSE.0 << failures.saturating_sub(1).min(u16::BITS)).min(LONGEST_PAUSE)
}

/// Waiting cures neither a lack of memory nor a bad node.
pub(crate) fn pause_for_copy(cause: Cause, failures: u32) -> Span {
    match cause {
        Cause::Exited(Exit::Code(_) | Exit::Signal(_) | Exit::Stalled) => pause_after(failures),
        _ => Span::ZERO,
    }
}

impl Submission {
    /// The pause before the next attempt, if there is to be one. `usual` is the number of attempts
    /// for a job that names none.
    pub(crate) fn retry_after(&self, failures: u32, blame: Blame, usual: u32) -> Option<Span> {
        let Work::Yarn { max_attempts, .. } = self.work else { return None };
        // A driver that failed by itself might repeat its side effects, so its user has to ask.
        let has_asked = max_attempts.is_some() || self.attempt_window().is_some();
        if failures >= max_attempts.unwrap_or(usual) || (blame == Blame::Itself && !has_asked) {
            return None;
        }
        let is_hopeful = blame != Blame::Itself && failures < usual;
        Some(if is_hopeful { Span::ZERO } else { pause_after(failures) })
    }
}

impl Job {
    /// Failures before the current attempt that still count. Their masters say when they were.
    pub(crate) fn earlier_failures(&self, now: Time) -> u32 {
        let record = &self.record;
        let Some(window) = record.submission.attempt_window() else {
            return record.failed_attempts;
        };
        let masters = self
            .containers()
            .filter(|it| it.role == Role::Master && it.id.attempt < record.attempt);
        let recent = masters
            .filter_map(|master| master.end.as_deref())
            .filter(|end| now - end.at < window && Blame::of(end.cause) != Blame::Scheduler);
        record.failed_attempts.min(recent.count() as u32)
    }
}
