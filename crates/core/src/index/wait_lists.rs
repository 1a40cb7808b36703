//! Keeps requests in their users' lists, and those lists' heads in their queues' lines, so that
//! the next in line is at hand.

use std::mem::{replace, take};

use creel_types::{Span, Time};
use rustc_hash::FxHashMap;

use super::by_borrow_time::{BorrowTime, ByBorrowTime};
use super::by_location::ByLocation;
use super::queue_wait_list::QueueWaitList;
use super::ranks::{Rank, Ranks};
use super::shapes_by_need::ShapesByNeed;
use crate::NodeId;
use crate::collections::*;
use crate::ledger::Books;

/// What a request is put in line with.
#[derive(Clone, Copy)]
pub struct Listing {
    pub rank: Rank,
    /// `None` while it may not borrow held room.
    pub borrow_time: Option<BorrowTime>,
    pub since: Time,
    pub patience: Span,
}

/// The head of one line.
#[derive(Clone, Copy)]
pub struct Turn {
    pub leaf: QueueId,
    pub shape: ShapeId,
    pub head: Rank,
}

/// What sets a user's lists apart. A request that prefers places has a list to itself.
type ListKey = (ShapeId, Option<BorrowTime>, Option<RequestSlot>);

/// Requests that any limit treats alike.
#[derive(Clone)]
struct UserWaitList {
    account: AccountId,
    leaf: QueueId,
    key: ListKey,
    requests: Ranks,
    is_over_share: bool,
    /// Behind a limit or waiting for a place, and so out of its queue's line.
    is_parked: bool,
    /// Its entry in that line.
    listed: Option<Rank>,
}

#[derive(Clone, Default)]
struct AccountLists {
    all: FxHashMap<ListKey, ListId>,
    behind_user_limit: Vec<ListId>,
}

/// What choosing among sibling queues reads.
#[derive(Clone, Default)]
pub struct Demand {
    /// Shapes in line here or below.
    pub wanted: Bits<ShapeId>,
    /// Shapes that its maximum has refused since it last released anything.
    pub refused: Bits<ShapeId>,
}

#[derive(Clone, Default)]
struct QueueLists {
    lines: QueueWaitList,
    /// By shape: how many leaves here or below want it.
    wanted_by: Vec<u32>,
    behind_master_limit: Vec<ListId>,
}

#[derive(Clone, Default)]
pub struct WaitLists {
    lists: Table<ListId, UserWaitList>,
    by_request: Vec<Option<(ListId, Listing)>>,
    by_account: Vec<AccountLists>,
    by_queue: Vec<QueueLists>,
    demands: Vec<Demand>,
    pub by_borrow_time: ByBorrowTime,
    awaiting_places: ByLocation,
    /// The heads of lists that have just come into line, or risen in priority.
    newcomers: Vec<(ShapeId, RequestSlot)>,
}

impl WaitLists {
    pub fn of_leaf(&self, leaf: QueueId) -> &QueueWaitList {
        &self.by_queue[leaf.index()].lines
    }

    pub fn demand(&self, queue: QueueId) -> &Demand {
        &self.demands[queue.index()]
    }

    fn entry(&self, id: RequestSlot) -> Option<(ListId, Listing)> {
        *self.by_request.get(id.index())?
    }

    pub fn rank_of(&self, id: RequestSlot) -> Option<Rank> {
        self.entry(id).map(|(_, listing)| listing.rank)
    }

    pub fn may_borrow(&self, id: RequestSlot) -> bool {
        self.entry(id).is_some_and(|(_, listing)| listing.borrow_time.is_some())
    }

    pub fn is_parked(&self, id: RequestSlot) -> bool {
        self.entry(id).is_some_and(|(list, _)| self.lists[list].is_parked)
    }

    pub fn next_newcomer(&mut self) -> Option<(ShapeId, RequestSlot)> {
        self.newcomers.pop()
    }

    pub fn enter(&mut self, books: &Books, listing: Listing) {
        let id = listing.rank.request;
        let (job, shape) = (books.job_of(id), books.requests[id].shape);
        let lists = &mut grown(&mut self.by_account, job.account.index()).all;
        let key = (shape, listing.borrow_time, books.requests[id].locality.is_some().then_some(id));
        let list = *lists.entry(key).or_insert_with(|| {
            self.lists.insert(UserWaitList {
                account: job.account,
                leaf: job.queue,
                key,
                requests: Ranks::default(),
                is_over_share: books.accounts[job.account].is_over_share,
                is_parked: false,
                listed: None,
            })
        });
        self.lists[list].requests.insert(listing.rank);
        *grown(&mut self.by_request, id.index()) = Some((list, listing));
        self.relist(books, list);
    }

    pub fn leave(&mut self, books: &Books, id: RequestSlot) {
        let Some((list, listing)) = self.entry(id) else { return };
        self.by_request[id.index()] = None;
        self.lists[list].requests.remove(&listing.rank);
        self.relist(books, list);
        if self.lists[list].requests.first().is_none() {
            self.awaiting_places.remove(list);
            let UserWaitList { account, key, .. } = self.lists.remove(list);
            self.by_account[account.index()].all.remove(&key);
        }
    }

    pub fn rerank(&mut self, books: &Books, rank: Rank) {
        let Some(Some((list, listing))) = self.by_request.get_mut(rank.request.index()) else {
            return;
        };
        let (list, old) = (*list, replace(&mut listing.rank, rank));
        self.lists[list].requests.remove(&old);
        self.lists[list].requests.insert(rank);
        self.relist(books, list);
    }

    /// Follows a user going over their share, or back under it.
    pub fn reweigh(&mut self, books: &Books, id: AccountId) {
        let Some(account) = books.accounts.get(id) else { return };
        let mut lists =
            Vec::from_iter(grown(&mut self.by_account, id.index()).all.values().copied());
        lists.sort_unstable();
        for list in lists {
            self.lists[list].is_over_share = account.is_over_share;
            self.relist(books, list);
        }
    }

    /// Brings the list's entry in its queue's line up to date.
    fn relist(&mut self, books: &Books, id: ListId) {
        let list = &mut self.lists[id];
        let head = list.requests.first().filter(|_| !list.is_parked);
        let new = head.map(|head| Rank { is_over_share: list.is_over_share, ..head });
        let old = replace(&mut list.listed, new);
        if old == new {
            return;
        }
        let UserWaitList { leaf, key: (shape, borrow_time, _), .. } = *list;
        let lines = &mut self.by_queue[leaf.index()].lines;
        if let Some([before, after]) = lines.replace(shape, old, new) {
            if let Some((_, head)) = after.and_then(|head| self.by_request[head.request.index()]) {
                lines.set_head(shape, books.now, head.since, head.patience);
            }
            if before.is_some() != after.is_some() {
                self.set_wanted(books, leaf, shape, after.is_some());
            }
        }
        if let Some(borrow_time) = borrow_time {
            let borrower = |head: Rank| (borrow_time, head, leaf);
            self.by_borrow_time.replace(shape, old.map(borrower), new.map(borrower));
        }
        let newcomer = new.filter(|new| old.is_none_or(|old| new.priority < old.priority));
        self.newcomers.extend(newcomer.map(|head| (shape, head.request)));
    }

    /// Tells the ancestors that a leaf has started or stopped wanting a shape.
    fn set_wanted(&mut self, books: &Books, leaf: QueueId, shape: ShapeId, is_wanted: bool) {
        for queue in books.queues.lineage(leaf).map(Id::index) {
            let leaves = grown(&mut self.by_queue[queue].wanted_by, shape.index());
            *leaves = if is_wanted { *leaves + 1 } else { *leaves - 1 };
            self.demands[queue].wanted.set(shape, *leaves > 0);
            self.demands[queue].refused.remove(shape);
        }
    }

    /// Restarts the clock by which the request's line counts as passed over.
    pub fn mark_served(&mut self, books: &Books, id: RequestSlot) {
        let (leaf, request) = (books.job_of(id).queue, &books.requests[id]);
        self.by_queue[leaf.index()].lines.set_served(request.shape, books.now, request.patience);
    }

    pub fn wind_clocks(&mut self, leaf: QueueId, now: Time) {
        self.by_queue[leaf.index()].lines.wind_clocks(now);
    }

    /// Rules out the shapes that the queue's maximum has no room for, until it releases some.
    pub fn refuse_what_exceeds(&mut self, books: &Books, queue: QueueId) {
        let (headroom, demand) = (books.queues[queue].headroom(), &mut self.demands[queue.index()]);
        let exceeds = |&shape: &ShapeId| !books.shapes[shape].total.fits_in(&headroom);
        demand.refused = demand.wanted.iter().filter(exceeds).collect();
    }

    /// Takes the request's list out of line until its user releases some room.
    pub fn park_behind_user_limit(&mut self, books: &Books, id: RequestSlot) {
        if let Some(list) = self.park(books, id) {
            self.by_account[self.lists[list].account.index()].behind_user_limit.push(list);
        }
    }

    /// Takes the request's list out of line until more masters may start in its queue.
    pub fn park_behind_master_limit(&mut self, books: &Books, id: RequestSlot) {
        if let Some(list) = self.park(books, id) {
            self.by_queue[self.lists[list].leaf.index()].behind_master_limit.push(list);
        }
    }

    /// Takes the request out of line until one of its places has more room, or its wait is ended.
    pub fn park_awaiting_places(&mut self, books: &Books, id: RequestSlot, takes_racks: bool) {
        let Some((list, locality)) = self.park(books, id).zip(books.requests[id].locality.as_ref())
        else {
            return;
        };
        let racks = locality.racks.named().filter(|_| takes_racks);
        let places = locality.hosts.wanted().chain(racks).collect();
        self.awaiting_places.set(list, books.requests[id].shape, places);
    }

    /// For when a place that is waited for may have gone out of use.
    pub fn release_all_places(&mut self, books: &Books) {
        self.unpark(books, self.awaiting_places.all());
    }

    /// Only those that now fit there, or every end in a rack would wake all who wait for it.
    pub fn release_node(&mut self, books: &Books, id: NodeId, by_need: &ShapesByNeed) {
        let node = &books.nodes[id];
        for place in [node.host, node.rack] {
            if self.awaiting_places.is_awaited(place) {
                let fitting = by_need.fitting(node.pool, &node.open);
                self.unpark(books, self.awaiting_places.awaiting(place, &fitting));
            }
        }
    }

    fn park(&mut self, books: &Books, id: RequestSlot) -> Option<ListId> {
        let (list, _) = self.entry(id)?;
        self.lists[list].is_parked = true;
        self.relist(books, list);
        Some(list)
    }

    /// Returns whether a queue with a maximum has released anything.
    pub fn release(&mut self, books: &Books, account: AccountId, leaf: QueueId) -> bool {
        let lists = take(&mut grown(&mut self.by_account, account.index()).behind_user_limit);
        self.unpark(books, lists);
        let capped = books.queues.lineage(leaf).filter(|&it| books.queues[it].limits.is_capped);
        capped.map(|queue| self.demands[queue.index()].refused.clear()).count() > 0
    }

    pub fn release_masters(&mut self, books: &Books, leaf: QueueId) {
        let lists = take(&mut self.by_queue[leaf.index()].behind_master_limit);
        self.unpark(books, lists);
    }

    /// Follows new limits, and perhaps new queues: whatever was ruled out gets another try.
    pub fn release_all(&mut self, books: &Books) {
        self.by_queue.resize_with(books.queues.len(), QueueLists::default);
        self.demands.resize_with(books.queues.len(), Demand::default);
        self.demands.iter_mut().for_each(|demand| demand.refused.clear());
        for (id, account) in books.accounts.iter() {
            self.release(books, id, account.queue);
            self.release_masters(books, account.queue);
        }
    }

    /// An id may have gone to another list since, which at worst is then parked again.
    fn unpark(&mut self, books: &Books, lists: impl IntoIterator<Item = ListId>) {
        for list in lists {
            if self.lists.get(list).is_some_and(|it| it.is_parked) {
                self.lists[list].is_parked = false;
                self.relist(books, list);
            }
        }
    }
}
