//! Making, changing and removing holds.

use creel_types::Time;

use super::charges::{charge_held, charge_masters, touch};
use crate::NodeId;
use crate::collections::{PoolId, RequestSlot};
use crate::ledger::{Amounts, Change, Hold, Holding, Ledger, Seat};

/// Makes or changes the request's hold on the seat's node or, with an empty seat, removes it.
pub fn set_seat(ledger: &mut Ledger, id: RequestSlot, seat: Seat) {
    let (node, old) = (seat.node, ledger.seat_on(seat.node));
    let (job, shape) = (ledger.requests[id].job, ledger.shape_of(id));
    let (group, is_single) = (shape.group, shape.key.is_single());
    let masters = shape.masters_in(seat) - shape.masters_in(old);
    if ledger.nodes[node].hold.is_none() {
        open_hold(ledger, id, node);
    }
    if let Some(hold) = &mut ledger.books.nodes[node].hold {
        (hold.seat, hold.need) = (seat, group.need(&seat));
    }
    charge_held(ledger, job, group.need(&seat) - group.need(&old), Amounts::ZERO);
    charge_masters(ledger, job, masters);
    touch(ledger, node);
    if seat == Seat::empty(node) {
        close_hold(ledger, id, node);
    }
    let request = &mut ledger.books.requests[id];
    request.covered = match is_single {
        true => request.covered + seat.members - old.members,
        false => request.holding.is_some().into(),
    };
    ledger.record(Change::Request(id));
}

/// For a request that is about to take its first hold.
pub fn begin_holding(ledger: &mut Ledger, id: RequestSlot, senior_from: Time) {
    let (seniority, since, nodes) = ((senior_from, ledger.next_serial()), ledger.now, Vec::new());
    let holding = Holding { nodes, seniority, since, stays_until: since, is_awaiting_quota: false };
    ledger.books.requests[id].holding = Some(holding.into());
    list_holder(ledger, id, true);
}

fn open_hold(ledger: &mut Ledger, id: RequestSlot, node: NodeId) {
    let books = &mut ledger.books;
    let (request, since) = (&mut books.requests[id], books.now);
    request.holding.as_mut().expect("holding begins before the first hold").nodes.push(node);
    let job = &books.jobs[request.job];
    books.nodes.put_hold(Hold::new(id, request.job, node, since));
    books.queues[job.queue].holds.insert((job.priority, node));
    ledger.record(Change::Holds);
}

fn close_hold(ledger: &mut Ledger, id: RequestSlot, node: NodeId) {
    if ledger.requests[id].held_nodes() == [node] {
        list_holder(ledger, id, false);
        set_awaiting_quota(ledger, id, false);
        ledger.books.requests[id].holding = None;
    }
    let books = &mut ledger.books;
    let request = &mut books.requests[id];
    request.holding.iter_mut().for_each(|it| it.nodes.retain(|&other| other != node));
    let job = &books.jobs[request.job];
    books.queues[job.queue].holds.remove(&(job.priority, node));
    books.nodes.remove_hold(node);
    ledger.record(Change::Holds);
}

/// Two equal holds in one queue, of one priority and with no victims, change hands.
pub fn exchange_holds(ledger: &mut Ledger, one: NodeId, other: NodeId) {
    let holders = [one, other].map(|node| ledger.nodes[node].holder());
    for (node, away, holder) in [(one, other, holders[1]), (other, one, holders[0])] {
        let books = &mut ledger.books;
        let (Some(hold), Some(id)) = (&mut books.nodes[node].hold, holder) else { continue };
        let request = &mut books.requests[id];
        let held = request.holding.iter_mut().flat_map(|holding| &mut holding.nodes);
        held.filter(|it| **it == away).for_each(|it| *it = node);
        let (before, idle) = (hold.job, std::mem::take(&mut hold.idle));
        (hold.request, hold.job) = (id, request.job);
        charge_held(ledger, before, Amounts::ZERO, -idle);
        touch(ledger, node);
    }
}

pub(super) fn list_holder(ledger: &mut Ledger, id: RequestSlot, is_listed: bool) {
    let request = &ledger.books.requests[id];
    let (Some(holding), shape) = (&request.holding, request.shape) else { return };
    let holders = &mut ledger.books.shapes[shape].holders;
    match is_listed {
        true => holders.insert((holding.seniority, id)),
        false => holders.remove(&(holding.seniority, id)),
    };
    ledger.record(Change::Holders(shape));
}

pub fn set_awaiting_quota(ledger: &mut Ledger, id: RequestSlot, is_awaiting: bool) {
    let books = &mut ledger.books;
    let Some(holding) = &mut books.requests[id].holding else { return };
    holding.is_awaiting_quota = is_awaiting;
    match is_awaiting {
        true => books.awaiting_quota.insert((holding.seniority, id)),
        false => books.awaiting_quota.remove(&(holding.seniority, id)),
    };
}

pub fn stay_until(ledger: &mut Ledger, id: RequestSlot, until: Time) {
    ledger.books.requests[id].holding.iter_mut().for_each(|it| it.stays_until = until);
}

/// Makes the request the one gang that may gather in these pools, and in no others.
pub fn set_gang_turn(ledger: &mut Ledger, id: RequestSlot, pools: &[PoolId]) {
    for pool in ledger.nodes.pools.ids() {
        let gang = &mut ledger.books.nodes.pools[pool].gang;
        if pools.contains(&pool) != (*gang == Some(id)) {
            *gang = pools.contains(&pool).then_some(id);
            ledger.record(Change::Holds);
        }
    }
}
