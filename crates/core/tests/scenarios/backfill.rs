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
fn work_that_waits_for_its_hosts_is_in_no_borrowers_way_and_borrows_afterwards() {
    let (mut cluster, _) = held_node(8);
    let choosy = Request { hosts: vec![("h0".into(), 1)], ..Request::new(1, gib(1)) };
    let choosy = [(); 30].map(|()| cluster.submit(native(choosy.clone()).limit(10)));
    let plain = cluster.submit(task(gib(1)).limit(20));
    assert_eq!((cluster.running(choosy[0]), cluster.running(plain)), (0, 1));
    cluster.pass(1);
    assert_eq!(cluster.running(choosy[0]), 1);
}

#[test]
fn a_gang_of_one_takes_no_loan_in_place_of_an_equal_task() {
    let (mut cluster, holder) = held_node(8);
    let team = cluster.submit(gang(1, gib(1)).preemptible());
    let alone = cluster.submit(task(gib(1)).preemptible());
    assert_eq!((cluster.running(team), cluster.running(alone)), (0, 1));
    cluster.pass(100);
    assert_eq!(cluster.stops(), [(alone, StopCause::LoanRevoked { holder })]);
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

/// Two 8 GiB nodes. One is full for good. The other has 4 GiB in use by a job with no time limit
/// that usually takes 100 s, and is held whole.
fn held_on_a_guess() -> (TestCluster, JobId) {
    let mut cluster = TestCluster::with_nodes(2, 8);
    [("endless", 9000), ("usual", 100), ("short", 76), ("long", 78)]
        .into_iter()
        .for_each(|(name, time)| cluster.recall(name, time));
    cluster.submit(task(gib(8)).named("endless"));
    cluster.submit(task(gib(4)).runs(100).named("usual"));
    let holder = cluster.submit(task(gib(8)));
    assert_eq!(cluster.held_nodes(holder), [1]);
    (cluster, holder)
}

#[test]
fn work_with_no_limit_runs_inside_a_hold_if_it_usually_ends_well_before() {
    let (mut cluster, holder) = held_on_a_guess();
    let jobs =
        ["long", "unknown", "short"].map(|name| cluster.submit(task(gib(1)).named(name).runs(76)));
    assert_eq!(jobs.map(|job| cluster.running(job)), [0, 0, 1]);
    cluster.pass(100);
    assert_eq!(cluster.started(holder), Some(100));
}

#[test]
fn a_gang_and_a_starting_spark_job_borrow_held_room_too() {
    for job in [gang(2, gib(2)), spark(1, gib(2)).asks(1, gib(2))] {
        let (mut cluster, holder) = held_on_a_guess();
        let long = cluster.submit(job.clone().named("long"));
        let short = cluster.submit(job.named("short").runs(76));
        assert_eq!((cluster.running(long), cluster.running(short)), (0, 2));
        cluster.pass(100);
        assert_eq!(cluster.started(holder), Some(100));
    }
}

#[test]
fn a_promised_start_lends_nothing_on_a_guess() {
    let (mut cluster, _) = held_node(8);
    cluster.recall("short", 10);
    let short = cluster.submit(task(gib(1)).named("short"));
    assert_eq!(cluster.running(short), 0);
}

#[test]
fn a_promise_outlasts_a_guess_that_other_work_will_make_room_sooner() {
    let mut cluster = TestCluster::with_nodes(1, 8);
    cluster.submit(task(gib(4)).runs(100).limit(100));
    let holder = cluster.submit(task(gib(5)));
    let beside = cluster.submit(master(gib(3)));
    cluster.submit(task(gib(1)).runs(5).limit(5));
    cluster.pass(10);
    cluster.request(beside, 1, gib(1));
    assert_eq!(cluster.core.promised_start(holder), Some(creel_types::Time(100_000)));
    cluster.pass(90);
    assert_eq!(cluster.started(holder), Some(100));
}
