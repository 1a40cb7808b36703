//! Refuses what could never run, judged against every known node, lost and drained ones too.

use creel_types::{Resources, Span};

use super::Scheduler;
use super::requests::Want;
use crate::Rejected;
use crate::state::packing::{Offer, Party};
use crate::state::room::{CPU, MEMORY, Room};
use crate::state::shapes::SizeKey;
use crate::state::table::{PoolId, QueueId};

impl Scheduler {
    pub(super) fn check_feasible(&self, queue: QueueId, want: &Want) -> Result<(), Rejected> {
        want.sizes().try_for_each(|size| self.check_allowed(queue, size))?;
        let total = self.check_nodes(want)?.total();
        let mut lineage = self.queues.lineage(queue).map(|id| &self.queues[id]);
        match lineage.find(|queue| !total.fits_in(&queue.limits.ceiling)) {
            Some(queue) => Err(Rejected::LargerThanQueue {
                queue: queue.path.clone(),
                asked: self.units.resources(&total).into(),
                limit: self.units.resources(&queue.limits.ceiling.least(&self.known)).into(),
            }),
            None => Ok(()),
        }
    }

    /// With no node of the right kind known, the job may wait for one.
    pub(super) fn check_nodes(&self, want: &Want) -> Result<Party, Rejected> {
        want.sizes().try_for_each(|size| self.check_size(size))?;
        let cost = |size: &SizeKey| self.units.cost(&size.resources);
        let party = Party {
            each: cost(&want.size),
            count: want.together,
            master: want.master.as_ref().map(cost),
        };
        if party.count > 1 || party.master.is_some() {
            self.check_party(&party, want)?;
        }
        Ok(party)
    }

    fn check_allowed(&self, id: QueueId, size: &SizeKey) -> Result<(), Rejected> {
        let (queue, asked) = (&self.queues[id], &size.resources);
        if let (Some(label), Some(allowed)) = (&size.label, &queue.settings.labels)
            && !allowed.contains(label)
            && !allowed.contains("*")
        {
            return Err(Rejected::LabelDenied { queue: queue.path.clone(), label: label.clone() });
        }
        if let Some(limit) = &queue.settings.max_container
            && capped(asked.clone(), limit) != *asked
        {
            let (asked, limit) = (asked.clone().into(), capped(asked.clone(), limit).into());
            return Err(Rejected::LargerThanQueue { queue: queue.path.clone(), asked, limit });
        }
        Ok(())
    }

    fn check_size(&self, size: &SizeKey) -> Result<(), Rejected> {
        let (asked, cost) = (&size.resources, self.units.cost(&size.resources));
        let pools = self.nodes.pools.iter().filter(|(id, _)| self.pool_takes(*id, size));
        let mut models = pools.flat_map(|(_, pool)| pool.models.keys()).peekable();
        if models.peek().is_none() || models.any(|capacity| cost.fits_in(capacity)) {
            return Ok(());
        }
        let nodes = self.nodes.iter().filter(|(_, node)| self.pool_takes(node.pool, size));
        let closest = nodes.max_by_key(|(_, node)| {
            let met = cost.0.iter().zip(node.capacity.0).filter(|(cost, has)| *cost <= has).count();
            (met, node.capacity.0[MEMORY], node.capacity.0[CPU])
        });
        let closest = closest.map(|(_, node)| node.spec.capacity.clone()).unwrap_or_default();
        Err(Rejected::LargerThanAnyNode { asked: asked.clone().into(), closest: closest.into() })
    }

    fn check_party(&self, party: &Party, want: &Want) -> Result<(), Rejected> {
        let mut offers = Vec::new();
        for (id, pool) in self.nodes.pools.iter() {
            let for_members = self.pool_takes(id, &want.size);
            let for_master = want.master.as_ref().is_none_or(|master| self.pool_takes(id, master));
            let offer = |room: Room| Offer { room, for_members, for_master };
            offers.extend(pool.models.iter().map(|(&room, &nodes)| (offer(room), nodes)));
        }
        let has_nodes = offers.iter().any(|(offer, _)| offer.for_members)
            && offers.iter().any(|(offer, _)| offer.for_master);
        let room_for = party.room_for(&offers);
        if !has_nodes || room_for >= party.count.into() {
            return Ok(());
        }
        Err(Rejected::GangTooLarge {
            count: party.count,
            each: want.size.resources.clone().into(),
            master: want.master.as_ref().map(|master| master.resources.clone().into()),
            room_for,
        })
    }

    fn pool_takes(&self, pool: PoolId, size: &SizeKey) -> bool {
        self.nodes.pools[pool].kind.takes(size, &self.config.exclusive_labels)
    }

    pub(super) fn check_time_limit(
        &self,
        id: QueueId,
        asked: Option<Span>,
    ) -> Result<(), Rejected> {
        match (asked, self.queues[id].settings.max_time_limit) {
            (Some(asked), Some(limit)) if asked > limit => Err(Rejected::TimeLimitTooLong {
                queue: self.queues[id].path.clone(),
                asked,
                limit,
            }),
            _ => Ok(()),
        }
    }
}

/// Cut down to a limit in which zero means none.
pub(super) fn capped(mut size: Resources, limit: &Resources) -> Resources {
    let cap = |amount: &mut u64, limit: u64| {
        if limit > 0 {
            *amount = limit.min(*amount);
        }
    };
    cap(&mut size.memory.0, limit.memory.0);
    cap(&mut size.cpu.0, limit.cpu.0);
    size.extras.iter_mut().for_each(|(name, count)| cap(count, limit.extra(name)));
    size
}
