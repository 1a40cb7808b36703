//! Preemption takes the least it can, warns first, and never takes what cannot be used.

use creel_core::config::{Preemption, Queue};
use creel_core::*;

use crate::cluster::*;
use crate::jobs::*;

/// Queues `a` and `b`, each guaranteed half. Victims are warned after 5 s and stopped 15 s later.
fn halves(nodes: u32, memory_gib: u64) -> TestCluster {
    let queues = QueueConfig::with_queues(vec![Queue::new("a"), Queue::new("b")]);
    TestCluster::with_queues(
        nodes,
        memory_gib,
        QueueConfig { preemption: Some(Preemption::default()), ..queues },
    )
}

#[test]
fn a_guarantee_is_restored_after_a_warning_and_no_further() {
    let mut cluster = halves(2, 4);
    let borrower = cluster.submit(tasks(8, gib(1)).queue("a"));
    let owner = cluster.submit(tasks(8, gib(1)).queue("b"));
    cluster.pass(19);
    let warnings = cluster.log.iter().filter(|it| matches!(it, Decision::Warn { .. })).count();
    assert_eq!((warnings, cluster.stops().len()), (4, 0));
    assert_eq!(cluster.why(owner).reason, Reason::Preempting);
    cluster.pass(1);
    assert_eq!((cluster.running(borrower), cluster.running(owner)), (4, 4));
}

#[test]
fn a_preempted_job_is_not_readmitted_into_the_room_just_freed() {
    let mut cluster = halves(1, 8);
    let borrower = cluster.submit(tasks(8, gib(1)).queue("a").limit(900).preemptible());
    let owner = cluster.submit(task(gib(4)).queue("b"));
    cluster.pass(600);
    assert_eq!(cluster.stops(), [(borrower, StopCause::Preempted { beneficiary: owner }); 4]);
    assert_eq!(cluster.started(owner), Some(20));
}

#[test]
fn victims_that_prove_unneeded_are_spared() {
    let mut cluster = halves(1, 8);
    let large = cluster.submit(task(gib(7)).queue("a"));
    cluster.pass(1);
    cluster.submit(task(gib(1)).queue("a"));
    let owner = cluster.submit(task(gib(4)).queue("b"));
    cluster.pass(60);
    assert_eq!(cluster.stops(), [(large, StopCause::Preempted { beneficiary: owner })]);
}

#[test]
fn masters_and_gangs_are_taken_last() {
    let mut cluster = halves(1, 8);
    let old = cluster.submit(task(gib(2)).queue("a"));
    cluster.pass(100);
    cluster.submit(gang(2, gib(2)).queue("a"));
    cluster.submit(master(gib(2)).queue("a"));
    let owner = cluster.submit(task(gib(2)).queue("b"));
    cluster.pass(60);
    assert_eq!(cluster.stops(), [(old, StopCause::Preempted { beneficiary: owner })]);
}

#[test]
fn nothing_is_taken_that_the_beneficiary_cannot_use() {
    let mut cluster = halves(2, 4);
    cluster.submit(tasks(2, gib(1)).queue("a").priority(9).with(|spec| spec.spread = true));
    cluster.submit(tasks(6, gib(1)).queue("a"));
    cluster.submit(task(gib(4)).queue("a").priority(5));
    cluster.pass(600);
    assert_eq!(cluster.stops(), []);
}

#[test]
fn a_warning_is_lifted_when_room_turns_up() {
    let mut cluster = halves(1, 4);
    let borrower = cluster.submit(tasks(4, gib(1)).queue("a"));
    cluster.submit(task(gib(1)).queue("b"));
    cluster.pass(10);
    cluster.add_node(node_spec(1, 4));
    cluster.pass(60);
    assert!(
        cluster
            .log
            .iter()
            .any(|it| matches!(it, Decision::Reprieve { job, .. } if *job == borrower))
    );
    assert_eq!(cluster.stops(), []);
}

#[test]
fn a_higher_priority_preempts_for_quota_in_a_queue_at_its_maximum() {
    let queues = one_queue(|queue| queue.maximum = config::Quota::percent(50));
    let queues = QueueConfig { preemption: Some(Preemption::default()), ..queues };
    let mut cluster = TestCluster::with_queues(2, 4, queues);
    let low = cluster.submit(tasks(4, gib(1)));
    let high = cluster.submit(task(gib(2)).priority(1));
    cluster.pass(60);
    assert_eq!((cluster.running(low), cluster.started(high)), (2, Some(20)));
}

#[test]
fn a_whole_gang_is_preempted_for_at_once() {
    let mut cluster = halves(4, 4);
    cluster.submit(tasks(16, gib(1)).queue("a"));
    let team = cluster.submit(gang(4, gib(2)).queue("b"));
    cluster.pass(60);
    assert_eq!((cluster.started(team), cluster.stops().len()), (Some(20), 8));
}
