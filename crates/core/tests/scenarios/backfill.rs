//! Held room is used meanwhile, but only by work that cannot delay the holder.

use creel_core::*;
use creel_types::JobId;

use crate::cluster::*;
use crate::jobs::*;

/// An 8 GiB node with 4 GiB in use until second 100, and a hold for `held` GiB.
fn held_node(held: u64) -> (TestCluster, JobId) {
    let mut cluster = TestCluster::with_nodes(1, 8);
    cluster.submit(task(gib(4)).runs(100).limit(100));
    let holder = cluster.submit(task(gib(held)));
    (cluster, holder)
}

#[test]
fn work_of_any_length_runs_beside_a_hold() {
    let (mut cluster, holder) = held_node(6);
    let endless = cluster.submit(tasks(4, gib(1)));
    assert_eq!(cluster.running(endless), 2);
    cluster.pass(100);
    assert_eq!(cluster.started(holder), Some(100));
}

#[test]
fn work_runs_inside_a_hold_only_if_its_limit_ends_first() {
    let (mut cluster, holder) = held_node(8);
    let long = cluster.submit(task(gib(1)).limit(101));
    let short = cluster.submit(task(gib(1)).limit(100));
    assert_eq!((cluster.running(long), cluster.running(short)), (0, 1));
    assert!(cluster.why(long).remedy.contains("a time limit under 1m 40s"));
    cluster.pass(100);
    assert_eq!(cluster.stops(), [(short, StopCause::TimeLimit)]);
    assert_eq!(cluster.started(holder), Some(100));
}

#[test]
fn preemptible_work_borrows_held_room_and_gives_it_back() {
    let (mut cluster, holder) = held_node(7);
    let borrower = cluster.submit(tasks(4, gib(1)).preemptible());
    assert_eq!(cluster.running(borrower), 4);
    assert_eq!(cluster.status(holder).held_idle.memory.0, 0);
    cluster.pass(100);
    assert_eq!(cluster.stops(), [(borrower, StopCause::LoanRevoked { holder }); 3]);
    assert_eq!((cluster.started(holder), cluster.running(borrower)), (Some(100), 1));
}

#[test]
fn a_loan_is_forgiven_when_the_holder_goes_away() {
    let (mut cluster, holder) = held_node(8);
    let borrower = cluster.submit(tasks(4, gib(1)).preemptible());
    cluster.kill(holder);
    cluster.submit(task(gib(8)));
    cluster.pass(200);
    assert_eq!((cluster.running(borrower), cluster.stops()), (4, vec![]));
}

#[test]
fn a_gangs_gathered_room_is_lent_until_its_last_node_is_ready() {
    let mut cluster = TestCluster::with_nodes(2, 4);
    cluster.submit(task(gib(4)).runs(100).limit(100));
    let team = cluster.submit(gang(2, gib(4)));
    let short = cluster.submit(task(gib(4)).runs(90).limit(90));
    assert_eq!(cluster.running(short), 1);
    cluster.pass(100);
    assert_eq!(cluster.started(team), Some(100));
}
