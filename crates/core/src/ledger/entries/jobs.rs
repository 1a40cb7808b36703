//! A job's life in the books, and its membership of its queue.

use std::collections::BTreeSet;

use creel_types::{JobId, Span, Time};

use super::charges::{charge, charge_held, charge_masters, weigh_user};
use crate::collections::{AccountId, JobSlot, QueueId};
use crate::ledger::*;
use crate::{JobSpec, NodeId};

/// The job is in the backlog until it is admitted.
pub fn add_job(
    ledger: &mut Ledger,
    id: JobId,
    spec: JobSpec,
    queue: QueueId,
    needs_images: bool,
) -> JobSlot {
    let account = join_account(ledger, queue, &spec.user);
    let books = &mut ledger.books;
    let job = Job::new(id, spec, (queue, &books.queues[queue].settings), account, needs_images);
    let slot = books.jobs.insert(job);
    books.slots.insert(id, slot);
    count_job(ledger, slot, 1);
    slot
}

/// The run time that the job's place in line goes by. It must not be in line yet.
pub fn predict(ledger: &mut Ledger, slot: JobSlot, predicted: Span) {
    ledger.books.jobs[slot].predicted = predicted;
}

/// For the containers that the job has yet to start.
pub fn expect(ledger: &mut Ledger, slot: JobSlot, expected: Expectation) {
    ledger.books.jobs[slot].expected = expected;
}

pub fn set_stage(ledger: &mut Ledger, slot: JobSlot, stage: Stage) {
    amend(ledger, slot, |job| job.stage = stage);
}

pub fn mark_started(ledger: &mut Ledger, slot: JobSlot, at: Time) {
    let job = &mut ledger.books.jobs[slot];
    if job.started.is_none() {
        ledger.books.queues.for_lineage(job.queue, |queue| queue.started_jobs += 1);
    }
    job.started = Some(job.started.map_or(at, |started| started.min(at)));
}

pub fn mark_unstarted(ledger: &mut Ledger, slot: JobSlot) {
    amend(ledger, slot, |job| (job.started, job.blacklist) = (None, BTreeSet::new()));
}

/// The job must have no requests and no placeholders.
pub fn end_job(ledger: &mut Ledger, slot: JobSlot, succeeded: bool) {
    count_job(ledger, slot, -1);
    let books = &mut ledger.books;
    let job = &mut books.jobs[slot];
    books.slots.remove(&job.id);
    (job.stage, job.notes.awaits_admit) = (Stage::Ended, false);
    if let (true, Some(started)) = (succeeded, job.started) {
        let life = job.last_life.filter(|_| job.is_array()).unwrap_or(books.now - started);
        let run = Run { time: life, limit: job.time_limit.unwrap_or_default() };
        books.history.record_job(job.history, run);
    }
    forget_if_done(ledger, slot);
}

/// Drops an ended job's record once its last container is gone.
pub(super) fn forget_if_done(ledger: &mut Ledger, slot: JobSlot) {
    let job = &ledger.jobs[slot];
    if job.stage == Stage::Ended && job.containers() == 0 {
        let account = ledger.books.jobs.remove(slot).account;
        leave_account(ledger, account);
    }
}

pub fn recall_run(ledger: &mut Ledger, user: &str, name: &str, run_time: Span) {
    let run = Run { time: run_time, limit: Span::ZERO };
    ledger.books.history.record_job(HistoryKey::new(user, name), run);
    ledger.books.history.record_container(run_time);
}

pub fn set_blacklist(ledger: &mut Ledger, slot: JobSlot, nodes: BTreeSet<NodeId>) {
    ledger.books.jobs[slot].blacklist = nodes;
}

pub fn set_time_limit(ledger: &mut Ledger, slot: JobSlot, limit: Span) {
    amend(ledger, slot, |job| job.time_limit = Some(limit));
}

pub fn set_priority(ledger: &mut Ledger, slot: JobSlot, priority: i32) {
    let books = &mut ledger.books;
    let job = &books.jobs[slot];
    let holds = &mut books.queues[job.queue].holds;
    for &node in job.requests.iter().flat_map(|&it| books.requests[it].held_nodes()) {
        holds.remove(&(job.priority, node));
        holds.insert((priority, node));
    }
    amend(ledger, slot, |job| job.priority = priority);
}

/// Moves the job's charges with it. It must have no holds.
pub fn move_job(ledger: &mut Ledger, slot: JobSlot, to: QueueId) {
    let job = &ledger.jobs[slot];
    let (user, old_account) = (ledger.accounts[job.account].user.clone(), job.account);
    let (running, containers) = (job.running(), job.containers() as i32);
    let held = job.charged - running;
    let masters: Amounts = job.masters.iter().map(|&master| ledger.cost_of(master)).sum();
    charge(ledger, slot, -running, -containers);
    charge_held(ledger, slot, -held, -held);
    charge_masters(ledger, slot, -masters);
    let account = join_account(ledger, to, &user);
    amend(ledger, slot, |job| (job.queue, job.account) = (to, account));
    charge(ledger, slot, running, containers);
    charge_held(ledger, slot, held, held);
    charge_masters(ledger, slot, masters);
    leave_account(ledger, old_account);
}

/// Changes something that the job is counted or ranked by.
fn amend(ledger: &mut Ledger, slot: JobSlot, change: impl FnOnce(&mut Job)) {
    count_job(ledger, slot, -1);
    change(&mut ledger.books.jobs[slot]);
    count_job(ledger, slot, 1);
    let requests = ledger.books.jobs[slot].requests.iter().copied();
    ledger.changes.extend(requests.clone().map(Change::RequestLeft));
    ledger.changes.extend(requests.map(Change::Request));
}

/// Enters the job in its queue's counts and backlog or, with a `sign` of -1, takes it out.
fn count_job(ledger: &mut Ledger, slot: JobSlot, sign: i32) {
    let books = &mut ledger.books;
    let job = &books.jobs[slot];
    let add =
        |count: &mut u32, is_so: bool| *count = count.wrapping_add_signed(sign * i32::from(is_so));
    let is_admitted = job.stage == Stage::Admitted;
    let leaf = &mut books.queues[job.queue];
    leaf.priority_floor =
        if leaf.jobs == 0 { job.priority } else { leaf.priority_floor.min(job.priority) };
    books.queues.for_lineage(job.queue, |queue| {
        add(&mut queue.jobs, true);
        add(&mut queue.admitted_jobs, is_admitted);
        add(&mut queue.started_jobs, job.started.is_some());
    });
    let account = &mut books.accounts[job.account];
    add(&mut account.admitted_jobs, is_admitted);
    if is_admitted {
        return;
    }
    if sign > 0 {
        account.backlog.insert(job.backlog_entry(slot));
        books.backlogged.insert(job.account);
    } else if account.backlog.remove(&job.backlog_entry(slot)) && account.backlog.is_empty() {
        books.backlogged.remove(&job.account);
    }
}

fn join_account(ledger: &mut Ledger, queue: QueueId, user: &str) -> AccountId {
    let books = &mut ledger.books;
    if let Some(&id) = books.queues[queue].accounts.get(user) {
        books.accounts[id].jobs += 1;
        return id;
    }
    let account = Account { user: user.into(), queue, jobs: 1, ..Account::default() };
    let id = books.accounts.insert(account);
    books.queues[queue].accounts.insert(user.into(), id);
    ledger.has_stale_limits |=
        books.queues[queue].is_created && books.queues[queue].accounts.len() == 1;
    weigh_users(ledger, queue);
    id
}

fn leave_account(ledger: &mut Ledger, id: AccountId) {
    let books = &mut ledger.books;
    books.accounts[id].jobs -= 1;
    if books.accounts[id].jobs == 0 {
        let Account { user, queue, .. } = books.accounts.remove(id);
        books.queues[queue].accounts.remove(&user);
        ledger.has_stale_limits |=
            books.queues[queue].is_created && books.queues[queue].accounts.is_empty();
        weigh_users(ledger, queue);
    }
}

/// A user's share depends on how many users there are.
fn weigh_users(ledger: &mut Ledger, queue: QueueId) {
    if ledger.queues[queue].settings.user_share.is_some() {
        let accounts: Vec<_> = ledger.queues[queue].accounts.values().copied().collect();
        accounts.into_iter().for_each(|account| weigh_user(ledger, account));
    }
}
