//! The books: nodes, queues, jobs, requests, containers and holds. The ledger decides nothing.
//!
//! Anyone may read its [`Books`], and nobody outside this folder can write in them. Each kind of
//! entry is a function in one of the modules of [`entries`], which keeps every sum right and
//! records a [`Change`] for those who follow the books.

mod accounts;
mod allocations;
mod amounts;
mod books;
mod change;
mod created;
mod dimensions;
pub mod entries;
mod groups;
mod history;
mod holds;
mod jobs;
mod locality;
mod nodes;
mod queues;
mod requests;
mod shapes;

use std::collections::VecDeque;
use std::ops::Deref;

use creel_types::Time;

pub use self::accounts::*;
pub use self::allocations::*;
pub use self::amounts::*;
pub use self::books::*;
pub use self::change::*;
pub use self::created::*;
pub use self::dimensions::*;
pub use self::groups::*;
pub use self::history::*;
pub use self::holds::*;
pub use self::jobs::*;
pub use self::locality::*;
pub use self::nodes::*;
pub use self::queues::*;
pub use self::requests::*;
pub use self::shapes::*;
use crate::NodeId;
use crate::collections::JobSlot;

#[derive(Clone, Default)]
pub struct Ledger {
    books: Books,
    changes: VecDeque<Change>,
    /// The cluster or the queue tree has changed since the queues' limits were worked out.
    has_stale_limits: bool,
    /// Counts up to give generations to grants and to break ties between holders.
    serial: u64,
}

impl Ledger {
    pub fn advance(&mut self, now: Time) {
        self.books.now = self.books.now.max(now);
    }

    /// The oldest that has yet to be read.
    pub fn next_change(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    pub fn job_notes(&mut self, job: JobSlot) -> &mut JobNotes {
        &mut self.books.jobs[job].notes
    }

    pub fn hold_notes(&mut self, node: NodeId) -> Option<&mut HoldNotes> {
        self.books.nodes[node].hold.as_mut().map(|hold| &mut hold.notes)
    }

    fn record(&mut self, change: Change) {
        self.changes.push_back(change);
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

impl Deref for Ledger {
    type Target = Books;
    fn deref(&self) -> &Books {
        &self.books
    }
}
