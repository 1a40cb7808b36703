//! Ended workers as they are stored. Most differ from the one before only in place and time.

use std::sync::Arc;

use creel_types::{ContainerId, Span, Time};
use serde::{Deserialize, Serialize};

use crate::{Container, End};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub first: Container,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<Difference>,
}

/// Its number, its node, its grant, and how long after that it started and ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Difference(u32, Arc<str>, Time, Option<Span>, Span);

impl Run {
    /// Adds the worker to the last of `runs`, or else begins another.
    pub(crate) fn extend(runs: &mut Vec<Self>, worker: Container) {
        match runs.last_mut().and_then(|run| Some((run.difference(&worker)?, run))) {
            Some((difference, run)) => run.others.push(difference),
            None => runs.push(Self { first: worker, others: Vec::new() }),
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = Container> {
        let first = &self.first;
        let other = |&Difference(number, ref node, granted, started, ended)| Container {
            id: ContainerId { number, ..first.id },
            node: node.clone(),
            granted,
            started: started.map(|after| granted + after),
            end: first.end.clone().map(|end| Box::new(End { at: granted + ended, ..*end })),
            ..first.clone()
        };
        [first.clone()].into_iter().chain(self.others.iter().map(other))
    }

    fn difference(&self, worker: &Container) -> Option<Difference> {
        let (granted, ended) = (worker.granted, worker.end.as_ref()?.at);
        let in_order = granted <= ended && worker.started.is_none_or(|started| granted <= started);
        (in_order && shared_part(worker) == shared_part(&self.first)).then(|| {
            let started = worker.started.map(|started| started - granted);
            Difference(worker.id.number, worker.node.clone(), granted, started, ended - granted)
        })
    }
}

/// Every field is named, so that a new one cannot be lost unnoticed.
fn shared_part(worker: &Container) -> impl PartialEq {
    let Container {
        id,
        role,
        resources,
        asked_memory,
        extra_heap,
        has_output,
        usage,
        end,
        reservation,
        executor,
        timeline,
        node: _,
        granted: _,
        started: _,
        stopping: _,
        live: _,
    } = worker;
    let end = end
        .as_deref()
        .map(|End { cause, exit_code, error, rerun, at: _ }| (cause, exit_code, error, rerun));
    (
        ContainerId { number: 0, ..*id },
        role,
        resources,
        asked_memory,
        extra_heap,
        has_output,
        usage,
        end,
        reservation,
        executor,
        timeline,
    )
}

#[cfg(test)]
mod tests {
    use creel_types::JobId;
    use creel_types::node::Exit;

    use super::*;
    use crate::{Cause, Role};

    #[test]
    fn workers_come_back_whole_even_if_the_clock_stepped_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let worker = |number| {
            let code = i32::from(rng.u8(..20) == 0);
            let (at, cause) = (Time(rng.u64(90..300)), Cause::Exited(Exit::Code(code)));
            Container {
                id: ContainerId { job: JobId(1), attempt: 1 + number / 200, epoch: 1, number },
                role: Role::Worker,
                node: format!("n{}", rng.u8(..)).into(),
                resources: Default::default(),
                asked_memory: Default::default(),
                extra_heap: Default::default(),
                granted: Time(rng.u64(..100)),
                started: rng.bool().then(|| Time(rng.u64(90..200))),
                has_output: rng.u8(..20) > 0,
                usage: None,
                end: Some(
                    End { at, cause, exit_code: Some(code), error: None, rerun: false }.into(),
                ),
                stopping: None,
                executor: None,
                timeline: None,
                reservation: None,
                live: None,
            }
        };
        let (workers, mut runs) = (Vec::from_iter((0..500).map(worker)), Vec::new());
        workers.iter().for_each(|worker| Run::extend(&mut runs, worker.clone()));
        assert!(runs.len() < workers.len() / 3);
        assert_eq!(Vec::from_iter(runs.iter().flat_map(Run::workers)), workers);
    }
}
