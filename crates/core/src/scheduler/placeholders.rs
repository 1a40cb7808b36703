//! Placeholders: room kept for a job's workers until it asks for them.

use std::mem::take;

use creel_types::{Span, Time};

use super::Scheduler;
use super::timers::Timer;
use crate::state::jobs::Stage;
use crate::state::table::{AskId, JobSlot, SizeId};
use crate::state::tenants::{Tenancy, TenantId};
use crate::{Decision, NodeId, RequestId, Role};

/// How long a gang keeps the placeholders that its first request left over, in case the rest of
/// the request is on its way.
const LEFTOVER_GRACE: Span = Span::seconds(10);

impl Scheduler {
    pub(super) fn add_placeholder(&mut self, slot: JobSlot, size: SizeId, node: NodeId) {
        self.add_tenant(slot, size, node, Tenancy::Placeholder, self.now);
        self.expire_placeholders_at(slot, self.now + self.policy.placeholder_timeout);
    }

    fn expire_placeholders_at(&mut self, slot: JobSlot, at: Time) {
        if std::mem::replace(&mut self.jobs[slot].placeholders_expire, at) != at {
            self.set_timer(at, Timer::Placeholders(slot));
        }
    }

    /// Keeps a gang member's room for its replacement, unless the room was asked of it.
    pub(super) fn keep_room_of(&mut self, id: TenantId) {
        let tenant = &self.tenants[id];
        let (slot, job) = (tenant.job, &self.jobs[tenant.job]);
        if job.is_gang
            && job.stage == Stage::Admitted
            && job.started.is_some()
            && tenant.state == Tenancy::Running
            && !self.is_master(id)
            && self.nodes[id.node].is_ready()
            && !job.blacklist.contains(&id.node)
        {
            self.add_placeholder(slot, tenant.size, id.node);
            self.agenda.to_convert.push(slot);
        }
    }

    pub(super) fn release_placeholders(&mut self, slot: JobSlot) {
        while let Some(&placeholder) = self.jobs[slot].placeholders.last() {
            self.remove_tenant(placeholder);
        }
    }

    pub(super) fn convert_placeholders(&mut self) {
        for slot in take(&mut self.agenda.to_convert) {
            let Some(job) = self.jobs.get(slot).filter(|job| job.stage == Stage::Admitted) else {
                continue;
            };
            if job.awaits_admit {
                self.decisions.push(Decision::Admit { job: job.id });
                self.jobs[slot].awaits_admit = false;
                self.mark_started(slot, self.now);
            } else if !job.placeholders.is_empty() {
                self.convert(slot);
            }
        }
    }

    fn convert(&mut self, slot: JobSlot) {
        let mut asks = self.jobs[slot].asks.clone();
        asks.retain(|&mut ask| {
            self.asks[ask].request != RequestId::PLACEHOLDERS
                && self.sizes[self.shape_of(ask).key.size].role == Role::Worker
        });
        if asks.is_empty() {
            return;
        }
        asks.retain(|&mut ask| !self.fill_placeholders(ask));
        let job = &self.jobs[slot];
        if asks.is_empty() && job.is_gang {
            return self.expire_placeholders_at(
                slot,
                job.placeholders_expire.min(self.now + LEFTOVER_GRACE),
            );
        }
        // The job guessed wrong. It gives the room back, but has first pick of it.
        if !job.placeholders.is_empty() {
            self.release_placeholders(slot);
            for ask in asks {
                if self.asks[ask].in_lane.is_some() {
                    self.start_or_hold(ask);
                }
            }
        }
    }

    /// Returns whether the ask got all that it wanted. A gang takes all or none.
    fn fill_placeholders(&mut self, id: AskId) -> bool {
        let (ask, key) = (&self.asks[id], self.shape_of(id).key);
        let (slot, request, wanted) = (ask.job, ask.request, ask.wanted as usize);
        let (each, count) = (self.sizes[key.size].cost, key.count as usize);
        let placeholders = self.jobs[slot].placeholders.iter().rev().copied().filter(|&it| {
            each.fits_in(&self.cost_of(it)) && self.offer(id, it.node, each).for_members
        });
        let placeholders: Vec<_> = placeholders.take(wanted * count).collect();
        for party in placeholders.chunks_exact(count) {
            for &placeholder in party {
                let node = placeholder.node;
                self.grant(slot, request, key.size, node);
                self.remove_tenant(placeholder);
                self.count_locality(id, node);
            }
            self.count_down(id);
        }
        placeholders.len() == wanted * count
    }
}
