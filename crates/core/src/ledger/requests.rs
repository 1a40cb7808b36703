//! What jobs still ask for.

use creel_types::{Resources, Span, Time};

use super::holds::Holding;
use super::locality::{Locality, Location, Preferences};
use super::shapes::SizeKey;
use crate::collections::{JobSlot, ShapeId};
use crate::config::Settings;
use crate::{Demand, NodeId, Placeholders, Request, RequestId, Role};

/// Its counts are of its shape, so a gang counts once.
#[derive(Clone)]
pub struct PendingRequest {
    pub job: JobSlot,
    pub id: RequestId,
    pub shape: ShapeId,
    pub wanted: u32,
    /// How many of `wanted` have holds.
    pub covered: u32,
    pub since: Time,
    /// How long it goes without a hold.
    pub patience: Span,
    pub locality: Option<Box<Locality>>,
    pub holding: Option<Box<Holding>>,
}

impl PendingRequest {
    pub fn held_nodes(&self) -> &[NodeId] {
        self.holding.as_ref().map_or(&[], |holding| &holding.nodes)
    }

    pub fn is_awaiting_quota(&self) -> bool {
        self.holding.as_ref().is_some_and(|holding| holding.is_awaiting_quota)
    }
}

/// A request or a demand in one form, before it is accepted.
pub struct NewRequest {
    pub id: RequestId,
    pub size: SizeKey,
    pub master: Option<SizeKey>,
    /// How many containers start at once, and how many times over.
    pub together: u32,
    pub times: u32,
    pub locality: Option<Box<Locality>>,
}

impl NewRequest {
    pub fn needing_images(mut self, needs_images: bool) -> Self {
        self.size.needs_images = needs_images;
        self.master.iter_mut().for_each(|master| master.needs_images = needs_images);
        self
    }

    /// What a job needs in order to start, if it needs anything.
    pub fn first(demand: &Demand, is_gang: bool, settings: &Settings) -> Option<Self> {
        let size = |resources: &Resources, label: &Option<String>, role| SizeKey {
            resources: resources.clone(),
            label: label_or_default(label, settings),
            is_native: false,
            needs_images: false,
            role,
        };
        let once = |id, size, master, together| Self {
            id,
            size,
            master,
            together,
            times: 1,
            locality: None,
        };
        let (master, workers) = match demand {
            Demand::Native(request) => {
                return Self::of(RequestId::FIRST, request.clone(), true, is_gang, settings);
            }
            Demand::Managed { master, label, workers } => {
                (Some(size(master, label, Role::Master)), workers)
            }
            Demand::Unmanaged { workers } => (None, workers),
            Demand::Started { .. } => return None,
        };
        match workers {
            Some(Placeholders { count: count @ 1.., resources, label }) => {
                let workers = size(resources, label, Role::Worker);
                Some(once(RequestId::PLACEHOLDERS, workers, master, *count))
            }
            _ => Some(once(RequestId::FIRST, master?, None, 1)),
        }
    }

    /// `None` for a request that is being withdrawn.
    pub fn of(
        id: RequestId,
        request: Request,
        is_native: bool,
        is_gang: bool,
        settings: &Settings,
    ) -> Option<Self> {
        let Request { count, resources, role, label, hosts, racks, relax_locality } = request;
        let size = SizeKey {
            resources,
            label: label_or_default(&label, settings),
            is_native,
            needs_images: false,
            role,
        };
        let (together, times) =
            if is_gang && role == Role::Worker { (count, 1) } else { (1, count) };
        let locality = (!hosts.is_empty() || !racks.is_empty()).then(|| {
            let hosts = Preferences::new(&hosts, Location::host);
            let racks = Preferences::new(&racks, Location::rack);
            Box::new(Locality { hosts, racks, is_strict: !relax_locality, since: Time(0) })
        });
        (count > 0).then_some(Self { id, size, master: None, together, times, locality })
    }

    pub fn sizes(&self) -> impl Iterator<Item = &SizeKey> {
        [&self.size].into_iter().chain(&self.master)
    }
}

fn label_or_default(label: &Option<String>, settings: &Settings) -> Option<String> {
    [label, &settings.default_label].into_iter().flatten().find(|it| !it.is_empty()).cloned()
}
