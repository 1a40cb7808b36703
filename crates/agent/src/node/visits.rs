//! What people do to a container while it runs: change its time limit, or run a command in it.

use std::time::Duration;

use creel_types::ContainerId;
use creel_types::node::{TimeLimit, capability};
use tokio::time::sleep;

use super::slot::Phase;
use super::{Done, Node};
use crate::exec::{self, Host};
use crate::supervisor::protocol::Order;

/// A job counts as running a moment before it has a process.
const LOOKS_FOR_A_PROCESS: u32 = 100;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pub(super) struct Visit {
    pub session: u64,
    pub container: ContainerId,
    pub looks: u32,
}

impl Node {
    pub(super) fn retime(&mut self, container: ContainerId, limit: TimeLimit) {
        if let Some(slot) = self.slots.get_mut(&container)
            && self.info.capabilities.contains(capability::RETIME)
        {
            slot.retime(limit);
            self.supervisor.send(Order::Retime(container, limit));
        }
    }

    pub(super) fn visit(&mut self, visit: Visit) {
        let slot = self.slots.get(&visit.container);
        let is_early =
            slot.is_some_and(|it| matches!(it.phase, Phase::Preparing(_) | Phase::Spawning));
        if is_early && visit.looks < LOOKS_FOR_A_PROCESS {
            self.tasks.spawn(async move {
                sleep(BETWEEN_LOOKS).await;
                Done::Waited(Visit { looks: visit.looks + 1, ..visit })
            });
            return;
        }
        let host = slot.and_then(|slot| {
            let sandbox = self.folder.bundle(visit.container).exists().then(|| {
                let images = self.launcher.images.as_ref();
                images.map(|it| it.sandbox(visit.container)).ok_or("the node no longer runs images")
            });
            Some(Host {
                terms: slot.terms.clone(),
                watch: slot.watch()?,
                sandbox,
                life: slot.life(),
            })
        });
        let session = exec::serve(self.manager.client(), visit.session, host);
        self.tasks.spawn(async move {
            session.await.inspect_err(|error| tracing::debug!("a session broke: {error:#}")).ok();
            Done::Nothing
        });
    }
}
