//! Creel's ids to and from YARN's, as messages and as text.

use creel_types::{ContainerId, JobId};

use crate::messages as wire;

const EPOCH_SHIFT: u32 = 40;

/// The timestamp that names a cluster in every YARN id. Reading an id from another cluster, or
/// one out of range, gives `None`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClusterId(pub u64);

impl ClusterId {
    pub fn application(self, job: JobId) -> wire::ApplicationId {
        wire::ApplicationId { id: Some(job.0 as i32), cluster_timestamp: Some(self.0 as i64) }
    }

    pub fn attempt(self, job: JobId, attempt: u32) -> wire::ApplicationAttemptId {
        wire::ApplicationAttemptId {
            application: Some(self.application(job)),
            attempt: Some(attempt as i32),
        }
    }

    pub fn container(self, id: ContainerId) -> wire::ContainerId {
        let number = i64::from(id.epoch) << EPOCH_SHIFT | i64::from(id.number);
        wire::ContainerId { attempt: Some(self.attempt(id.job, id.attempt)), id: Some(number) }
    }

    pub fn read_application(self, id: &wire::ApplicationId) -> Option<JobId> {
        let job = JobId(id.id?.try_into().ok()?);
        (id.cluster_timestamp? == self.0 as i64).then_some(job)
    }

    pub fn read_attempt(self, id: &wire::ApplicationAttemptId) -> Option<(JobId, u32)> {
        Some((self.read_application(id.application.as_ref()?)?, id.attempt?.try_into().ok()?))
    }

    pub fn read_container(self, id: &wire::ContainerId) -> Option<ContainerId> {
        let (job, attempt) = self.read_attempt(id.attempt.as_ref()?)?;
        let epoch = (id.id? >> EPOCH_SHIFT).try_into().ok()?;
        let number = (id.id? & ((1 << EPOCH_SHIFT) - 1)).try_into().ok()?;
        Some(ContainerId { job, attempt, epoch, number })
    }

    pub fn application_name(self, job: JobId) -> String {
        format!("application_{}_{:04}", self.0, job.0)
    }

    pub fn container_name(self, id: ContainerId) -> String {
        let epoch = if id.epoch > 0 { format!("e{:02}_", id.epoch) } else { String::new() };
        format!("container_{epoch}{}_{:04}_{:02}_{:06}", self.0, id.job.0, id.attempt, id.number)
    }

    pub fn parse_application(self, name: &str) -> Option<JobId> {
        name.strip_prefix(&format!("application_{}_", self.0))?.parse().ok().map(JobId)
    }

    pub fn parse_container(self, name: &str) -> Option<ContainerId> {
        let parts: Vec<&str> = name.strip_prefix("container_")?.split('_').collect();
        let (epoch, cluster, job, attempt, number) = match parts[..] {
            [epoch, cluster, job, attempt, number] => {
                (epoch.strip_prefix('e')?, cluster, job, attempt, number)
            }
            [cluster, job, attempt, number] => ("0", cluster, job, attempt, number),
            _ => return None,
        };
        let id = format!("{job}.{attempt}.{epoch}.{number}").parse().ok()?;
        (cluster.parse() == Ok(self.0)).then_some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_survive_the_wire_and_belong_to_one_cluster() {
        let (ours, other) = (ClusterId(1700), ClusterId(1701));
        let id = ContainerId { job: JobId(7), attempt: 1, epoch: 3, number: 42 };
        assert_eq!(ours.container_name(id), "container_e03_1700_0007_01_000042");
        assert_eq!(ours.parse_container(&ours.container_name(id)), Some(id));
        assert_eq!(ours.read_container(&ours.container(id)), Some(id));
        assert_eq!(ours.parse_application("application_1700_0007"), Some(JobId(7)));
        assert_eq!(other.read_container(&ours.container(id)), None);
        assert_eq!(other.parse_container(&ours.container_name(id)), None);
    }
}
