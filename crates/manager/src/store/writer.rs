//! The thread that commits batches in groups, and then does what waited for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use creel_control::Write;

use super::{Change, Store, records};

const CHECK_LEAD_EVERY: Duration = Duration::from_millis(250);

pub type Deferred = Box<dyn FnOnce() + Send>;
type Read = Box<dyn FnOnce(&mut dyn Store) + Send>;

enum Order {
    Commit { changes: Vec<Change>, writes: Vec<Write>, then: Vec<Deferred>, is_awaited: bool },
    Read(Read),
    Finish,
}

/// After a failed commit, all that waits is dropped undone.
#[derive(Clone)]
pub struct Writer {
    orders: mpsc::Sender<Order>,
    unfinished: Arc<AtomicUsize>,
}

impl Writer {
    /// The function serves until [`finish`](Self::finish), or until the store fails.
    pub fn new() -> (Self, impl FnOnce(&mut dyn Store) -> Result<()> + Send) {
        let (orders, inbox) = mpsc::channel();
        let unfinished = Arc::<AtomicUsize>::default();
        (Self { orders, unfinished: unfinished.clone() }, move |store: &mut dyn Store| {
            serve(store, &inbox, &unfinished)
        })
    }

    /// Runs `then` once these and all earlier writes are durable, which may be at once.
    pub fn commit(&self, changes: Vec<Change>, writes: Vec<Write>, then: Vec<Deferred>) {
        if changes.is_empty() && writes.is_empty() && self.unfinished.load(Ordering::Acquire) == 0 {
            then.into_iter().for_each(|deferred| deferred());
        } else {
            self.unfinished.fetch_add(1, Ordering::AcqRel);
            self.orders.send(Order::Commit { changes, writes, then, is_awaited: true }).ok();
        }
    }

    /// Like [`commit`](Self::commit), for writes that a later `then` need not wait for.
    pub fn commit_aside(&self, writes: Vec<Write>, then: Vec<Deferred>) {
        let changes = Vec::new();
        self.orders.send(Order::Commit { changes, writes, then, is_awaited: false }).ok();
    }

    /// Ends the thread once all that came before is done.
    pub fn finish(&self) {
        self.orders.send(Order::Finish).ok();
    }

    pub fn read(&self, read: impl FnOnce(&mut dyn Store) + Send + 'static) {
        self.orders.send(Order::Read(Box::new(read))).ok();
    }
}

fn serve(store: &mut dyn Store, inbox: &Receiver<Order>, unfinished: &AtomicUsize) -> Result<()> {
    let mut finished = false;
    while !finished {
        store.check_lead()?;
        let first = match inbox.recv_timeout(CHECK_LEAD_EVERY) {
            Ok(order) => order,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => Order::Finish,
        };
        let (mut group, mut waiting, mut reads, mut batches) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for order in [first].into_iter().chain(inbox.try_iter()).collect::<Vec<_>>() {
            match order {
                Order::Commit { changes, writes, then, is_awaited } => {
                    group.extend(changes);
                    writes.into_iter().for_each(|write| records::encode(write, &mut group));
                    waiting.extend(then);
                    batches += usize::from(is_awaited);
                }
                Order::Read(read) => reads.push(read),
                Order::Finish => finished = true,
            }
        }
        if !group.is_empty() {
            store.commit(&group)?;
        }
        waiting.into_iter().for_each(|deferred| deferred());
        unfinished.fetch_sub(batches, Ordering::AcqRel);
        reads.into_iter().for_each(|read| read(store));
    }
    Ok(())
}
