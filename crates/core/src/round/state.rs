//! All that the scheduler keeps, and how the ledger's changes reach the rest of it.

use std::collections::BTreeSet;

use creel_types::Time;

use super::timers::Timers;
use crate::collections::{JobSlot, RequestSlot, ShapeId};
use crate::config::Order;
use crate::index::{Index, Rank};
use crate::ledger::{Change, Ledger};
use crate::policy::{Tuning, View, hold, order};
use crate::{Decision, NodeId, Policy};

#[derive(Clone)]
pub struct State {
    pub ledger: Ledger,
    pub index: Index,
    pub policy: Policy,
    pub tuning: Tuning,
    pub agenda: Agenda,
    pub timers: Timers,
    pub decisions: Vec<Decision>,
    /// Grants left in this round.
    pub budget: usize,
}

/// What is left to do, so that a round need not search for work.
#[derive(Clone, Default)]
pub struct Agenda {
    pub is_due: bool,
    pub quota_released: bool,
    /// A hold was taken or released, which changes who may take one.
    pub holds_changed: bool,
    /// Held nodes that have changed, and those to try filling.
    pub to_check: Vec<NodeId>,
    pub to_backfill: BTreeSet<NodeId>,
    /// Requests that have come into line, and have yet to be offered held room.
    pub to_offer: Vec<RequestSlot>,
    /// Requests that lost a hold, or that have a gang's turn and wait for others' holds to end.
    pub to_hold: BTreeSet<RequestSlot>,
    /// New requests of a higher priority than some hold in their queue.
    pub outranking: Vec<RequestSlot>,
    /// Jobs with placeholders to turn into grants, or an unmanaged master to admit.
    pub to_convert: Vec<JobSlot>,
}

impl State {
    pub fn new(policy: Policy) -> Self {
        let (ledger, index, agenda, decisions) = Default::default();
        let tuning = Tuning::of(&policy);
        let timers = Timers::new(tuning.review_interval);
        Self { ledger, index, tuning, policy, agenda, timers, decisions, budget: 0 }
    }

    pub fn set_policy(&mut self, policy: Policy) {
        (self.tuning, self.policy) = (Tuning::of(&policy), policy);
        (self.agenda.is_due, self.agenda.holds_changed) = (true, true);
    }

    pub fn note_event(&mut self, now: Time) {
        self.ledger.advance(now);
        self.agenda.is_due = true;
        self.timers.plan_review();
    }

    pub fn next_deadline(&self) -> Option<Time> {
        if self.agenda.is_due { Some(self.ledger.now) } else { self.timers.next() }
    }

    /// What the policy reads, brought up to date.
    pub fn view(&mut self) -> View<'_> {
        self.sync();
        self.peek()
    }

    /// Its index is as of the last `sync`.
    pub fn peek(&self) -> View<'_> {
        View { books: &self.ledger, index: &self.index, policy: &self.policy, tuning: &self.tuning }
    }

    /// Has the index and the agenda follow the ledger's changes.
    pub fn sync(&mut self) {
        while let Some(change) = self.ledger.next_change() {
            self.follow(change);
        }
        while let Some((shape, id)) = self.index.lines.next_newcomer() {
            self.welcome(shape, id);
        }
    }

    fn follow(&mut self, change: Change) {
        let (books, index, agenda) = (&*self.ledger, &mut self.index, &mut self.agenda);
        match change {
            Change::Node { node, grew, shrank } => {
                index.grid.note(node);
                index.shapes.note(node, grew, shrank);
                if grew {
                    index.lines.release_node(books, node, &index.shapes.by_need);
                }
            }
            Change::Outlook(node) if agenda.to_check.last() == Some(&node) => {}
            Change::Outlook(node) => agenda.to_check.push(node),
            Change::Holds => agenda.holds_changed = true,
            Change::Request(id) if books.is_in_line(id) => self.line_up(id),
            Change::Request(id) => index.lines.leave(books, id),
            Change::RequestLeft(id) => {
                index.lines.leave(books, id);
                index.equals.leave(id);
            }
            Change::Charge(slot) => {
                let leaf = books.jobs.get(slot).map(|job| job.queue);
                if leaf.is_some_and(|leaf| order::of_leaf(&self.peek(), leaf) == Order::Fair) {
                    self.rerank(slot);
                }
            }
            Change::Released(account, leaf) => {
                agenda.quota_released |= index.lines.release(books, account, leaf)
            }
            Change::MastersReleased(leaf) => index.lines.release_masters(books, leaf),
            Change::UserShare(account) => index.lines.reweigh(books, account),
            Change::Limits => {
                index.lines.release_all(books);
                (agenda.quota_released, agenda.holds_changed) = (true, true);
            }
            Change::ShapeAdded(shape) => index.shapes.add(books, shape),
            Change::ShapeRemoved(shape) => index.shapes.remove(shape),
            Change::Holders(shape) => {
                let has_holders = books.shapes.get(shape).is_some_and(|it| !it.holders.is_empty());
                index.shapes.held.set(shape, has_holders);
            }
            Change::AllShapes => index.shapes.remeasure(books),
        }
    }

    fn line_up(&mut self, id: RequestSlot) {
        if self.index.lines.rank_of(id).is_some() {
            return;
        }
        let mut listing = order::listing(&self.peek(), id);
        listing.rank = self.behind_equals(listing.rank);
        self.index.lines.enter(&self.ledger, listing);
        let job = self.ledger.job_of(id);
        if self.ledger.queues[job.queue].holds.first().is_some_and(|hold| hold.0 < job.priority) {
            self.agenda.outranking.push(id);
        }
    }

    /// Gives the request another try, since it may be done waiting for its preferred places.
    pub fn review_places(&mut self, id: RequestSlot) {
        self.sync();
        self.index.shapes.wake(self.ledger.requests[id].shape);
        if self.ledger.is_in_line(id) {
            self.index.lines.leave(&self.ledger, id);
            self.line_up(id);
        }
    }

    /// What is expected of a job changes with every run that ends, and that must not reorder equal
    /// requests. The fair order goes by what each has, and so is meant to.
    fn behind_equals(&mut self, rank: Rank) -> Rank {
        let order = order::of_leaf(&self.peek(), self.ledger.job_of(rank.request).queue);
        match self.tuning.is_baseline || order == Order::Fair {
            true => rank,
            false => self.index.equals.enter(&self.ledger, rank),
        }
    }

    /// Follows a change to what the queue's order goes by.
    pub fn rerank(&mut self, job: JobSlot) {
        for id in self.ledger.jobs[job].requests.clone() {
            self.index.equals.leave(id);
            let rank = self.behind_equals(order::rank(&self.peek(), id));
            self.index.lines.rerank(&self.ledger, rank);
        }
    }

    /// A request that has come to the head of a new list may hold, or fill what a few holds leave.
    fn welcome(&mut self, shape: ShapeId, id: RequestSlot) {
        if self.ledger.shapes.get(shape).is_none() {
            return;
        }
        if !self.index.shapes.may_hold.contains(shape) && hold::is_open_to(&self.peek(), shape) {
            self.index.shapes.may_hold.insert(shape);
        }
        self.agenda.to_offer.push(id);
    }
}
