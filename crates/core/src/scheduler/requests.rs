//! Turns demands and requests into asks with interned shapes, and keeps them up to date.

use creel_types::{Resources, Time};

use super::Scheduler;
use super::timers::Timer;
use crate::config::Settings;
use crate::state::jobs::{Ask, Locality, LostHold};
use crate::state::nodes::Nodes;
use crate::state::packing::Party;
use crate::state::room::{Dimensions, Room};
use crate::state::shapes::{Shape, ShapeKey, Size, SizeKey};
use crate::state::table::{AskId, Id, JobSlot, ShapeId, SizeId, grown};
use crate::{Demand, Placeholders, QueueConfig, Rejected, Request, RequestId, Role};

/// A request or a demand in one form, before it is accepted.
pub(super) struct Want {
    pub request: RequestId,
    pub size: SizeKey,
    pub master: Option<SizeKey>,
    /// How many containers start at once, and how many times over.
    pub together: u32,
    pub times: u32,
    pub locality: Option<Box<Locality>>,
}

impl Want {
    pub fn first(demand: &Demand, is_gang: bool, settings: &Settings) -> Option<Want> {
        let size = |resources: &Resources, label: &Option<String>, role| SizeKey {
            resources: resources.clone(),
            label: label_or_default(label, settings),
            is_native: false,
            role,
        };
        let once = |request, size, master, together| Want {
            request,
            size,
            master,
            together,
            times: 1,
            locality: None,
        };
        let (master, workers) = match demand {
            Demand::Native(request) => {
                return Want::of(RequestId::FIRST, request.clone(), true, is_gang, settings);
            }
            Demand::Managed { master, label, workers } => {
                (Some(size(master, label, Role::Master)), workers)
            }
            Demand::Unmanaged { workers } => (None, workers),
            Demand::Started { .. } => return None,
        };
        match workers {
            Some(Placeholders { count: count @ 1.., resources, label }) => Some(once(
                RequestId::PLACEHOLDERS,
                size(resources, label, Role::Worker),
                master,
                *count,
            )),
            _ => Some(once(RequestId::FIRST, master?, None, 1)),
        }
    }

    pub fn sizes(&self) -> impl Iterator<Item = &SizeKey> {
        [&self.size].into_iter().chain(&self.master)
    }

    fn of(
        id: RequestId,
        request: Request,
        is_native: bool,
        is_gang: bool,
        settings: &Settings,
    ) -> Option<Want> {
        let Request { count, resources, role, label, hosts, racks, relax_locality } = request;
        let size =
            SizeKey { resources, label: label_or_default(&label, settings), is_native, role };
        let (together, times) =
            if is_gang && role == Role::Worker { (count, 1) } else { (1, count) };
        let locality = (!hosts.is_empty() || !racks.is_empty()).then(|| {
            Box::new(Locality { hosts, racks, is_strict: !relax_locality, since: Time(0) })
        });
        (count > 0).then_some(Want { request: id, size, master: None, together, times, locality })
    }
}

fn label_or_default(label: &Option<String>, settings: &Settings) -> Option<String> {
    [label, &settings.default_label].into_iter().flatten().find(|it| !it.is_empty()).cloned()
}

impl Scheduler {
    pub(super) fn request(
        &mut self,
        slot: JobSlot,
        id: RequestId,
        request: Request,
    ) -> Result<(), Rejected> {
        self.refresh_limits();
        let (job, old) = (&self.jobs[slot], self.ask_for(slot, id));
        let settings = &self.queues[job.queue].settings;
        let Some(want) = Want::of(id, request, job.is_native, job.is_gang, settings) else {
            old.into_iter().for_each(|ask| self.remove_ask(ask));
            return Ok(());
        };
        let is_same = |ask: &AskId| {
            let key = self.shape_of(*ask).key;
            (key.count, key.master) == (want.together, None)
                && *self.sizes.key(key.size) == want.size
        };
        if let Some(ask) = old.filter(is_same) {
            self.update_ask(ask, want);
        } else {
            // A restored job's nodes may not all be back yet.
            if !job.is_restored {
                self.check_feasible(job.queue, &want)?;
            }
            let since = old.map_or(self.now, |ask| self.asks[ask].since);
            old.into_iter().for_each(|ask| self.remove_ask(ask));
            self.add_ask(slot, want, since);
        }
        if !self.jobs[slot].placeholders.is_empty() {
            self.agenda.to_convert.push(slot);
        }
        Ok(())
    }

    pub(super) fn add_ask(&mut self, slot: JobSlot, want: Want, since: Time) {
        let size = self.acquire_size(want.size);
        let master = want.master.map(|master| self.acquire_size(master));
        let job = &self.jobs[slot];
        let is_special =
            want.locality.is_some() || !job.blacklist.is_empty() || job.is_broken_gang();
        let owner = is_special.then_some((slot, want.request));
        let (count, is_spread) = (want.together, job.is_spread);
        let shape = self.acquire_shape(ShapeKey { size, count, master, is_spread, owner });
        self.release_sizes(size, master);
        let id = self.asks.insert(Ask {
            job: slot,
            request: want.request,
            shape,
            wanted: want.times,
            covered: 0,
            since,
            patience: self.patience(slot),
            in_lane: None,
            locality: None,
            holding: None,
        });
        self.jobs[slot].asks.push(id);
        self.set_locality(id, want.locality);
        self.line_up(id);
        self.note_starvation(slot);
        self.offer_masters_node(slot);
    }

    fn update_ask(&mut self, id: AskId, want: Want) {
        self.asks[id].wanted = want.times;
        self.trim_holds(id);
        if want.locality.is_some() || self.asks[id].locality.is_some() {
            self.set_locality(id, want.locality);
            self.reconsider(id);
        }
        self.line_up(id);
    }

    /// The delay runs from the first preference, so that updates cannot put it off for ever.
    fn set_locality(&mut self, id: AskId, mut locality: Option<Box<Locality>>) {
        if let Some(new) = &mut locality {
            new.since = self.asks[id].locality.as_ref().map_or(self.now, |old| old.since);
            if self.asks[id].locality.is_none() {
                for steps in [1, 2] {
                    self.set_timer(
                        self.now + self.policy.locality_delay * steps,
                        Timer::Locality(id),
                    );
                }
            }
        }
        self.asks[id].locality = locality;
    }

    /// Follows a change to where the ask may run.
    pub(super) fn reconsider(&mut self, id: AskId) {
        for node in self.asks[id].held_nodes().to_vec() {
            if self.nodes[node].holder() == Some(id) && self.objection(id, node).is_some() {
                self.void_hold(node, LostHold::Unusable);
            }
        }
        let (ask, key) = (&self.asks[id], self.shape_of(id).key);
        if key.owner.is_none() {
            let (old, owner) = (ask.shape, Some((ask.job, ask.request)));
            self.leave_line(id);
            self.list_holder(id, false);
            self.asks[id].shape = self.acquire_shape(ShapeKey { owner, ..key });
            self.release_shape(old);
            self.list_holder(id, true);
            self.line_up(id);
        }
        self.prospects.wake(self.asks[id].shape);
    }

    pub(super) fn remove_ask(&mut self, id: AskId) {
        self.asks[id].wanted = 0;
        self.release_holds(id);
        self.leave_line(id);
        let Ask { job, shape, .. } = self.asks.remove(id);
        self.release_shape(shape);
        self.jobs[job].asks.retain(|other| *other != id);
        self.note_starvation(job);
    }

    pub(super) fn want_of(&self, id: AskId) -> Want {
        let (ask, key) = (&self.asks[id], self.shape_of(id).key);
        Want {
            request: ask.request,
            size: self.sizes.key(key.size).clone(),
            master: key.master.map(|master| self.sizes.key(master).clone()),
            together: key.count,
            times: ask.wanted,
            locality: None,
        }
    }

    pub(super) fn acquire_size(&mut self, key: SizeKey) -> SizeId {
        self.sizes.acquire(key, |key| Self::size_of(key, &self.units, &self.nodes, &self.config))
    }

    pub(super) fn size_of(
        key: &SizeKey,
        units: &Dimensions,
        nodes: &Nodes,
        config: &QueueConfig,
    ) -> Size {
        let pools = nodes.pools_for(key, &config.exclusive_labels);
        Size {
            cost: units.cost(&key.resources),
            role: key.role,
            resources: key.resources.clone().into(),
            pool_set: pools.iter().copied().collect(),
            pools,
        }
    }

    /// Works out what the shape costs and where it fits, from its sizes.
    pub(super) fn measure_shape(&mut self, id: ShapeId) {
        let shape = &mut self.shapes[id];
        let (member, master) =
            (&self.sizes[shape.key.size], shape.key.master.map(|it| &self.sizes[it]));
        shape.party =
            Party { each: member.cost, count: shape.key.count, master: master.map(|it| it.cost) };
        shape.total = shape.party.total();
        let least = master.map_or(member.cost, |master| master.cost.least(&member.cost));
        let pools = master.into_iter().chain([member]).flat_map(|size| &size.pools);
        self.sieve.insert(id, &least, pools.copied());
    }

    fn acquire_shape(&mut self, key: ShapeKey) -> ShapeId {
        let shape = self.shapes.acquire(key, |&key| Shape {
            key,
            party: Party::default(),
            total: Room::ZERO,

            holders: Default::default(),
            by_stay: Default::default(),
        });
        if self.shapes.uses(shape) == 1 {
            key.master.into_iter().chain([key.size]).for_each(|size| self.sizes.retain(size));
            self.measure_shape(shape);
            self.prospects.all.insert(shape);
            *grown(&mut self.prospects.last_fitted, shape.index()) = 0;
            self.prospects.single.set(shape, key.is_single());
            self.prospects.plain.set(shape, key.is_plain());
            self.prospects.wake(shape);
        }
        shape
    }

    fn release_shape(&mut self, id: ShapeId) {
        if let Some(Shape { key, .. }) = self.shapes.release(id) {
            self.release_sizes(key.size, key.master);
            self.sieve.remove(id);
            self.prospects.all.remove(id);
            self.prospects.holdable.remove(id);
            self.prospects.patient.remove(id);
            self.prospects.plentiful.remove(id);
            self.prospects.park(id);
        }
    }

    fn release_sizes(&mut self, size: SizeId, master: Option<SizeId>) {
        master.into_iter().chain([size]).for_each(|size| _ = self.sizes.release(size));
    }
}
