//! A recount of our books against themselves and against the scheduler's.

use creel_types::{Mebibytes, Resources, Time};

use crate::{Cluster, Container};

impl Cluster {
    /// Empty when all is well. It visits every container, so it is for tests and operators.
    pub fn audit(&self, now: Time) -> Vec<String> {
        let mut faults: Vec<String> =
            self.scheduler.audit().into_iter().map(|violation| violation.0).collect();
        let mut check =
            |holds: bool, fault: &dyn Fn() -> String| faults.extend((!holds).then(fault));
        let mut all_live = 0;
        for job in self.jobs() {
            let (id, live) = (job.record.id, job.live().count());
            all_live += live;
            check(live == job.live_containers as usize, &|| {
                format!("job {id} miscounts its {live} live containers")
            });
            check(
                job.live().all(|it| {
                    it.live
                        .as_ref()
                        .is_some_and(|live| self.container_of(live.grant) == Some(it.id))
                }),
                &|| format!("job {id} has a live container without a grant"),
            );
            check(
                job.live().map(Container::reserved).sum::<Mebibytes>() == job.reading().granted,
                &|| format!("job {id} is metered for other memory than it has"),
            );
            check(job.live().map(Container::lent).sum::<Mebibytes>() == job.lent(), &|| {
                format!("job {id} miscounts what it has lent")
            });
            if job.record.is_out_of_line() {
                check(self.scheduler.job(now, id).is_none(), &|| {
                    format!("job {id} is in line, though it is paused or waits for others")
                });
                let steps = job.record.submission.flow.steps().filter_map(|step| self.job(step));
                let open = steps.filter(|step| !step.is_settled()).count();
                check(open == job.steps_left as usize || !self.settled_steps.is_empty(), &|| {
                    format!("job {id} miscounts the {open} jobs that it waits for")
                });
            } else if job.record.outcome.is_none() {
                let status = self.scheduler.job(now, id);
                check(
                    status.as_ref().is_some_and(|status| status.containers as usize == live),
                    &|| format!("job {id} has {live} containers, but the scheduler has {status:?}"),
                );
            }
        }
        let on_nodes: usize = self.nodes().map(|(_, node)| node.containers.len()).sum();
        check(all_live == on_nodes, &|| {
            format!("the nodes list {on_nodes} of {all_live} live containers")
        });
        for (id, node) in self.nodes() {
            let mut running = Resources::default();
            let containers: Vec<_> =
                node.containers().filter_map(|container| self.container(container)).collect();
            containers.iter().for_each(|container| running += &container.resources);
            let status = self.scheduler.node(id);
            check(
                status
                    .as_ref()
                    .is_some_and(|status| status.containers as usize == containers.len()),
                &|| {
                    format!(
                        "{} runs {running} in {} containers, but the scheduler has {status:?}",
                        node.name,
                        containers.len()
                    )
                },
            );
        }
        faults
    }
}
