//! Masters never lock their own workers out.

use creel_core::config::{Quota, Ratio};
use creel_core::*;

use crate::cluster::*;
use crate::jobs::*;

#[test]
fn a_master_larger_than_the_share_for_masters_runs_on_an_empty_cluster() {
    let queues = one_queue(|queue| queue.settings.master_share = Some(Ratio::percent(10)));
    let mut cluster = TestCluster::with_queues(1, 8, queues);
    let [first, second] = [(); 2].map(|()| cluster.submit(master(gib(2))));
    assert_eq!((cluster.running(first), cluster.why(second).reason), (1, Reason::MasterLimit));
    cluster.kill(first);
    assert_eq!(cluster.running(second), 1);
}

fn masters_fill(mut cluster: TestCluster) {
    let jobs = [(); 4].map(|()| cluster.submit(master(gib(2)).runs(10)));
    let late = cluster.submit(master(gib(2)).asks(1, gib(2)).runs(10));
    jobs.iter().for_each(|&job| cluster.request(job, 1, gib(2)));
    cluster.pass(6);
    assert!(cluster.log.contains(&Decision::Requeue { job: jobs[3], beneficiary: jobs[0] }));
    assert_eq!(cluster.workers(jobs[0]).len(), 1);
    cluster.pass(100);
    cluster.request(jobs[3], 1, gib(2));
    cluster.pass(100);
    assert!(jobs.iter().chain([&late]).all(|&job| cluster.has_finished(job)));
}

#[test]
fn when_masters_alone_fill_the_cluster_the_youngest_is_requeued_and_all_finish() {
    masters_fill(TestCluster::with_nodes(2, 4));
}

#[test]
fn when_masters_alone_fill_their_queue_the_youngest_is_requeued_and_all_finish() {
    masters_fill(TestCluster::with_queues(4, 4, one_queue(|it| it.maximum = Quota::percent(50))));
}

#[test]
fn a_requeued_master_says_that_it_makes_way_until_the_other_holds_the_room() {
    let mut cluster = TestCluster::with_nodes(1, 8);
    cluster.submit(task(gib(2)).runs(60));
    let [older, younger] = [(); 2].map(|()| cluster.submit(master(gib(2)).runs(10)));
    [older, younger].iter().for_each(|&job| cluster.request(job, 1, gib(5)));
    let younger_is = |it: &TestCluster| (it.running(younger), it.why(younger).reason);
    cluster.pass(6);
    assert_eq!(younger_is(&cluster), (0, Reason::MakingWay));
    cluster.pass(30);
    assert_eq!(younger_is(&cluster), (0, Reason::HeldForOthers));
    cluster.pass(60);
    assert_eq!((cluster.has_finished(older), cluster.running(younger)), (true, 1));
}

#[test]
fn a_master_that_fills_its_users_limit_still_gets_a_worker() {
    let queues = one_queue(|queue| queue.settings.user_limit_factor = Some(Ratio::percent(10)));
    let mut cluster = TestCluster::with_queues(1, 8, queues);
    let job = cluster.submit(master(gib(2)).asks(3, gib(1)));
    assert_eq!((cluster.workers(job).len(), cluster.why(job).reason), (1, Reason::UserLimit));
}

#[test]
fn a_job_never_holds_room_that_only_its_own_containers_could_free() {
    let mut cluster = TestCluster::with_nodes(1, 8);
    let job = cluster.submit(spark(1, gib(3)).asks(100, gib(3)));
    let small = cluster.submit(task(gib(1)));
    assert_eq!((cluster.workers(job).len(), cluster.running(small)), (2, 1));
}

#[test]
fn grants_that_are_never_launched_come_back() {
    let mut cluster = TestCluster::with_nodes(1, 5);
    let forgetful = cluster.submit(master(gib(1)).asks(1, gib(4)));
    let next = cluster.submit(task(gib(4)));
    let expired = cluster.workers(forgetful)[0].id;
    cluster.end(expired, false);
    assert_eq!(cluster.running(next), 1);
}

#[test]
fn adopted_containers_count_even_beyond_their_node() {
    let mut cluster = TestCluster::with_nodes(1, 4);
    let job =
        cluster.submit(task(gib(1)).with(|spec| spec.demand = Demand::Started { native: true }));
    let found = Adoption {
        job,
        node: NodeId(0),
        resources: gib(6),
        role: Role::Worker,
        started: cluster.now,
    };
    let grant = cluster.core.adopt(cluster.now, found).unwrap();
    let next = cluster.submit(task(gib(1)));
    assert_eq!(cluster.running(next), 0);
    cluster.end(grant, false);
    assert_eq!(cluster.running(next), 1);
}
