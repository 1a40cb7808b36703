//! The live queue tree: each queue's limits, books and waiting lines, and its users' accounts.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::select_unpredictable;
use std::iter::successors;
use std::ops::{Index, IndexMut};

use creel_types::{Resources, Span};
use rustc_hash::FxHashMap;

use super::bits::Bits;
use super::jobs::{BacklogEntry, Held, Rank};
use super::lines::Lines;
use super::ranks::Ranks;
use super::room::{Dimensions, Room, Scale};
use super::table::{AccountId, CACHE_LINE, Id, LaneId, QueueId, ShapeId, grown, prefetch_bytes};
use crate::NodeId;
use crate::config::{Order, QueueConfig, Ratio, ResolvedQueue, Settings};

pub const ROOT: QueueId = QueueId(0);

/// What each container's start and end touch comes first, here and in `Limits` and `Account`.
#[derive(Clone, Default)]
#[repr(C, align(64))]
pub struct Queue {
    pub parent: Option<QueueId>,
    pub containers: u32,
    pub is_leaf: bool,
    /// These two repeat its settings.
    pub order: Order,
    pub has_user_share: bool,
    /// Running and held.
    pub charged: Room,
    pub limits: Limits,
    pub lines: Lines,
    pub children: Vec<QueueId>,
    pub path: String,
    pub is_stopped: bool,
    /// On demand, for a job that named it or was mapped to it.
    pub is_created: bool,
    pub max_running_jobs: Option<u32>,
    pub max_jobs: Option<u32>,
    pub settings: Settings,
    pub held: Held,
    /// Masters that run or have holds. Kept for leaves.
    pub masters: Room,
    pub jobs: u32,
    pub admitted_jobs: u32,
    pub started_jobs: u32,
    /// No job here has a lower priority.
    pub priority_floor: i32,
    /// Its maximum fell, or it adopted more than its maximum.
    pub may_be_overfull: bool,
    pub accounts: BTreeMap<String, AccountId>,
    pub behind_master_limit: Vec<LaneId>,
    /// Its jobs' holds, lowest priority first.
    pub holds: BTreeSet<(i32, NodeId)>,
    /// By shape: how many leaves here or below want it.
    wanted_by: Vec<u32>,
}

/// A limit that is the whole cluster is unlimited here: the nodes enforce that one, and a hold
/// would otherwise count against it twice.
#[derive(Clone, Default)]
#[repr(C)]
pub struct Limits {
    /// It has a maximum.
    pub is_capped: bool,
    pub scale: Scale,
    pub per_user: Option<Room>,
    pub guarantee: Room,
    pub maximum: Room,
    /// The maximum if every lost node came back.
    pub ceiling: Room,
    pub masters: Option<Room>,
    pub stated_guarantee: Resources,
    pub stated_maximum: Resources,
}

impl Queue {
    pub fn running(&self) -> Room {
        self.charged - self.held.all
    }

    pub fn headroom(&self) -> Room {
        (self.limits.maximum - self.charged).clipped()
    }
}

/// What choosing among siblings reads, kept apart so that it is dense in memory.
#[derive(Clone, Default)]
pub struct Standing {
    /// The bits of its dominant share of its guarantee, which order as the share does.
    pub share: u64,
    /// Shapes in line here or below.
    pub wanted: Bits<ShapeId>,
    /// Shapes that its maximum has refused since it last released anything.
    pub refused: Bits<ShapeId>,
}

/// Requests that any limit treats alike: same queue, user, shape and time limit.
#[derive(Clone)]
pub struct Lane {
    pub account: AccountId,
    pub leaf: QueueId,
    pub shape: ShapeId,
    pub stay: Span,
    pub asks: Ranks,
    /// Its entry in the line, unless it is parked behind a limit.
    pub listed: Option<Rank>,
    /// Its position in its shape's `by_stay`, while it is listed.
    pub in_stays: u32,
    pub is_parked: bool,
}

/// One user in one leaf.
#[derive(Clone, Default)]
#[repr(C, align(64))]
pub struct Account {
    pub behind_user_limit: Vec<LaneId>,
    pub queue: QueueId,
    pub is_over_share: bool,
    pub charged: Room,
    pub masters: Room,
    pub user: String,
    /// Ended ones too, while they have containers.
    pub jobs: u32,
    pub admitted_jobs: u32,
    pub backlog: BTreeSet<BacklogEntry>,
    pub lanes: FxHashMap<(ShapeId, Span), LaneId>,
}

/// A path keeps its id, and so its books, through every reload.
#[derive(Clone, Default)]
pub struct Queues {
    all: Vec<Queue>,
    by_path: BTreeMap<String, QueueId>,
    pub standings: Vec<Standing>,
    /// The queues that the configuration has now; a parent comes before its children.
    pub current: Vec<QueueId>,
    /// Current queues by full path, by path below `root`, and (leaves only) by their own name.
    pub by_name: FxHashMap<String, Vec<QueueId>>,
}

impl Queues {
    /// Takes the tree, and the limits for a cluster of `present` room that has `known` room
    /// when none of its nodes is lost.
    pub fn configure(
        &mut self,
        config: &QueueConfig,
        units: &Dimensions,
        present: &Room,
        known: &Room,
    ) {
        let ceilings = config.resolve(&units.resources(known));
        self.current.clear();
        self.by_name.clear();
        for (resolved, full) in config.resolve(&units.resources(present)).into_iter().zip(ceilings)
        {
            let next = QueueId::at(self.all.len());
            let id = *self.by_path.entry(resolved.path.clone()).or_insert(next);
            let parent = resolved.parent.map(|position| self.current[position]);
            self.current.push(id);
            self.name(id, &resolved);
            if let Some(parent) = parent {
                self[parent].children.push(id);
            }
            let queue = grown(&mut self.all, id.index());
            let ceiling = units.limit(&full.maximum).unless_all_of(known);
            queue.limits = Limits { ceiling, ..limits(&resolved, units, present) };
            queue.may_be_overfull = !queue.charged.fits_in(&queue.limits.maximum);
            queue.children.clear();
            queue.parent = parent;
            queue.is_leaf = resolved.queue.is_leaf();
            queue.is_stopped = resolved.queue.stopped;
            queue.max_running_jobs = resolved.queue.max_running_jobs;
            queue.max_jobs = resolved.queue.max_jobs;
            queue.order = resolved.settings.order.unwrap_or_default();
            queue.has_user_share = resolved.settings.user_share.is_some();
            queue.settings = resolved.settings;
            queue.path = resolved.path;
            let standing = grown(&mut self.standings, id.index());
            standing.share = queue.limits.scale.share(&queue.charged).to_bits();
            standing.refused.clear();
        }
    }

    fn name(&mut self, id: QueueId, resolved: &ResolvedQueue) {
        let (path, queue) = (resolved.path.as_str(), resolved.queue);
        let below_root = path.strip_prefix("root.");
        for name in [Some(path), below_root].into_iter().flatten() {
            self.by_name.insert(name.into(), vec![id]);
        }
        if queue.is_leaf() && below_root != Some(&queue.name) {
            let exact = |it: &QueueId| self.all[it.index()].parent == Some(ROOT);
            let namesakes = self.by_name.entry(queue.name.clone()).or_default();
            if !namesakes.iter().any(exact) {
                namesakes.push(id);
            }
        }
    }

    pub fn prefetch(&self, id: QueueId) {
        prefetch_bytes(&self.all, id.index(), 2 * CACHE_LINE);
    }

    /// The queue and its ancestors.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        successors(Some(id), |&id| self[id].parent)
    }

    pub fn is_within(&self, id: QueueId, ancestor: QueueId) -> bool {
        self.lineage(id).any(|above| above == ancestor)
    }

    #[inline]
    pub fn for_lineage(&mut self, id: QueueId, mut change: impl FnMut(&mut Queue, &mut Standing)) {
        let mut next = Some(id);
        while let Some(id) = next {
            let queue = &mut self.all[id.index()];
            change(queue, &mut self.standings[id.index()]);
            next = queue.parent;
        }
    }

    /// The child with the least share among those that want one of `shapes` and have not refused it.
    pub fn least_served(&self, parent: QueueId, shapes: &Bits<ShapeId>) -> Option<QueueId> {
        match shapes.as_word() {
            Some(word) => self.least_of(parent, |it| {
                word & it.wanted.first_word() & !it.refused.first_word() != 0
            }),
            None => self.least_of(parent, |it| it.wanted.meets(shapes, &it.refused)),
        }
    }

    #[inline]
    fn least_of(&self, parent: QueueId, is_open: impl Fn(&Standing) -> bool) -> Option<QueueId> {
        let (mut least, mut chosen) = (u64::MAX, parent);
        for &child in &self[parent].children {
            let standing = &self.standings[child.index()];
            let share = select_unpredictable(is_open(standing), standing.share, u64::MAX);
            chosen = select_unpredictable(share < least, child, chosen);
            least = least.min(share);
        }
        (chosen != parent).then_some(chosen)
    }

    /// Tells the ancestors that a leaf has started or stopped wanting a shape.
    pub fn set_wanted(&mut self, leaf: QueueId, shape: ShapeId, is_wanted: bool) {
        self.for_lineage(leaf, |queue, standing| {
            let leaves = grown(&mut queue.wanted_by, shape.index());
            *leaves = if is_wanted { *leaves + 1 } else { *leaves - 1 };
            standing.wanted.set(shape, *leaves > 0);
            standing.refused.remove(shape);
        });
    }

    pub fn leaves(&self) -> impl Iterator<Item = QueueId> {
        self.current.iter().copied().filter(|&id| self[id].is_leaf)
    }
}

fn limits(resolved: &ResolvedQueue, units: &Dimensions, cluster: &Room) -> Limits {
    let (guarantee, maximum) = (units.limit(&resolved.guarantee), units.limit(&resolved.maximum));
    let part = |whole: Room, ratio: Ratio| whole.part(ratio).unless_all_of(cluster);
    let settings = &resolved.settings;
    Limits {
        guarantee,
        maximum: maximum.unless_all_of(cluster),
        ceiling: Room::UNLIMITED,
        per_user: settings.user_limit_factor.map(|factor| part(guarantee, factor)),
        masters: settings.master_share.map(|share| part(maximum, share)),
        is_capped: !cluster.fits_in(&maximum),
        scale: Scale::new(&guarantee, &units.fitted(*cluster)),
        stated_guarantee: resolved.guarantee.clone(),
        stated_maximum: resolved.maximum.clone(),
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;
    fn index(&self, id: QueueId) -> &Queue {
        &self.all[id.index()]
    }
}

impl IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.all[id.index()]
    }
}
