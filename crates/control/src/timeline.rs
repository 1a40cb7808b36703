//! Readings over time, of a job or of one of its containers, in bounded room.

use creel_types::{ContainerId, Sample, Span};
use serde::{Deserialize, Serialize};

use crate::job::Roster;
use crate::{Cause, Container};

/// A longer timeline drops every other sample, and samples half as often from then on.
const LONGEST: usize = 240;
/// How many of a job's containers have a timeline of their own at once.
const MOST_FOLLOWED: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub samples: Vec<Sample>,
    #[serde(skip)]
    halvings: u32,
}

impl Timeline {
    pub fn add(&mut self, sample: Sample) {
        let interval = Span::seconds(1 << self.halvings);
        if self.samples.last().is_some_and(|last| sample.at - last.at < interval) {
            return;
        }
        if self.samples.len() >= LONGEST {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
        self.samples.push(sample);
    }
}

/// The containers that have come nearest to their limits, which are the likeliest to matter.
#[derive(Clone, Default)]
pub(crate) struct Followed(Vec<(ContainerId, u64)>);

impl Followed {
    /// Adds the container's last reading to its own timeline, if it has earned one.
    pub fn sample(&mut self, containers: &mut Roster, id: ContainerId, job_sample: Sample) {
        let fullness = containers[id].fullness();
        let least = self.0.iter().enumerate().min_by_key(|(_, it)| it.1).map(|(at, &it)| (at, it));
        match (self.0.iter().position(|it| it.0 == id), least) {
            (Some(at), _) => self.0[at].1 = fullness,
            _ if self.0.len() < MOST_FOLLOWED => self.0.push((id, fullness)),
            (None, Some((at, (other, its_fullness)))) if its_fullness < fullness => {
                containers.get_mut(other).into_iter().for_each(|other| other.timeline = None);
                self.0[at] = (id, fullness);
            }
            _ => return,
        }
        let Some(container) = containers.get_mut(id) else { return };
        let usage = container.usage.as_deref().cloned().unwrap_or_default();
        let (granted, jvm) = (container.resources.memory, usage.jvm.unwrap_or_default());
        let sample = Sample {
            granted,
            used: usage.memory,
            heap: jvm.heap,
            gc_time: jvm.gc_time,
            ..job_sample
        };
        container.timeline.get_or_insert_default().add(sample);
    }

    /// Only one that failed, or that used more than any before it, has its timeline stored.
    pub fn see_off(&mut self, container: &mut Container, is_largest: bool) {
        self.0.retain(|it| it.0 != container.id);
        let matters = container.has_failed() || is_largest;
        container.timeline.take_if(|timeline| !matters || timeline.samples.len() < 2);
    }
}

impl Container {
    /// Its own readings, if it was followed. `granted` is its limit.
    pub fn timeline(&self) -> &[Sample] {
        self.timeline.as_ref().map_or(&[], |timeline| &timeline.samples)
    }

    /// How near it has come to its limit or its heap's, in thousandths.
    pub fn fullness(&self) -> u64 {
        let jvm = self.usage.as_ref().and_then(|usage| usage.jvm.as_ref());
        let of_heap = jvm.map_or(0, |jvm| jvm.peak_heap.0 * 1000 / jvm.max_heap.0.max(1));
        of_heap.max(self.peak_memory().0 * 1000 / self.resources.memory.0.max(1))
    }

    /// It ended badly, by its own doing or its node's.
    pub fn has_failed(&self) -> bool {
        self.end.as_ref().is_some_and(|end| match end.cause {
            Cause::Exited(_) => !end.cause.is_success(),
            cause => {
                matches!(cause, Cause::OutOfMemory { .. } | Cause::TimeLimit | Cause::NodeLost)
            }
        })
    }
}
