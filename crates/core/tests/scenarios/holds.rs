//! A large job holds room on specific nodes, and never drains the cluster.

use creel_core::config::{Fitting, Quota, Ratio};
use creel_core::*;
use creel_types::{Mebibytes, Millicores, Resources, Time};

use crate::cluster::*;
use crate::jobs::*;

/// Two 4 GiB nodes with 3 GiB in use on each: until second 100 on node 0, and 50 on node 1.
fn busy_pair(queues: QueueConfig) -> TestCluster {
    let mut cluster = TestCluster::with_queues(2, 4, queues);
    cluster.submit(task(gib(3)).runs(100).limit(100));
    cluster.submit(task(gib(3)).runs(50).limit(50));
    cluster
}

fn half_of_the_cluster() -> QueueConfig {
    one_queue(|queue| queue.maximum = Quota::percent(50))
}

#[test]
fn a_large_job_holds_one_node_and_the_rest_keep_working() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster.submit(task(gib(4)));
    let small = cluster.submit(tasks(2, gib(1)));
    assert_eq!(cluster.held_nodes(large), [1]);
    assert_eq!(cluster.nodes_of(small), [0]);
    cluster.pass(50);
    assert_eq!(cluster.started(large), Some(50));
}

#[test]
fn a_job_holds_at_most_one_node_for_each_waiting_task() {
    let policy = Policy { hold_share: Ratio::ONE, ..Policy::default() };
    let mut cluster = TestCluster::new(5, 4, QueueConfig::default(), policy);
    cluster.submit(tasks(5, gib(3)));
    let large = cluster.submit(tasks(2, gib(4)));
    assert_eq!(cluster.held_nodes(large).len(), 2);
}

#[test]
fn holds_are_capped_as_a_share_of_the_cluster() {
    let policy = Policy { hold_share: Ratio::percent(20), ..Policy::default() };
    let mut cluster = TestCluster::new(10, 4, QueueConfig::default(), policy);
    cluster.submit(tasks(10, gib(3)));
    let large = cluster.submit(tasks(10, gib(4)));
    assert_eq!(cluster.held_nodes(large).len(), 2);
}

#[test]
fn a_hold_goes_where_the_input_is() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster
        .submit(native(Request { hosts: vec![("h0".into(), 1)], ..Request::new(1, gib(4)) }));
    assert_eq!(cluster.held_nodes(large), [0]);
}

#[test]
fn a_hold_goes_where_room_comes_soonest_and_promises_that_time() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster.submit(task(gib(4)));
    let why = cluster.why(large);
    assert_eq!(why.reason, Reason::Holding);
    assert_eq!(why.expected_start, Some(Estimate { at: Time(50_000), basis: Basis::Promise }));
    assert_eq!(why.blocked_by, [creel_types::JobId(2)]);
}

#[test]
fn a_hold_lives_in_the_scheduler_so_the_job_starts_wherever_room_frees_first() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster.submit(task(gib(4)));
    assert_eq!((cluster.running(large), cluster.core.node(NodeId(1)).unwrap().containers), (0, 1));
    cluster.kill(creel_types::JobId(1));
    assert_eq!(cluster.nodes_of(large), [0]);
    assert!(cluster.held_nodes(large).is_empty());
}

#[test]
fn a_hold_is_charged_at_once_and_stays_within_its_queues_quota() {
    let policy = Policy { hold_share: Ratio::ONE, ..Policy::default() };
    let mut config = half_of_the_cluster();
    config.root.children.push(config::Queue::new("other"));
    let mut cluster = TestCluster::new(4, 4, config, policy);
    cluster.submit(tasks(4, gib(3)).queue("other"));
    let large = cluster.submit(tasks(4, gib(4)));
    assert_eq!(cluster.status(large).held.memory, Mebibytes::gib(8));
    assert_eq!(cluster.queue("default").held.memory, Mebibytes::gib(8));
    let small = cluster.submit(task(gib(1)));
    assert_eq!(cluster.why(small).reason, Reason::QueueMaximum);
}

#[test]
fn held_idle_room_is_metered_apart_as_the_hold_grows() {
    let mut cluster = TestCluster::with_nodes(1, 4);
    cluster.submit(task(gib(1)).runs(10));
    cluster.submit(task(gib(2)).runs(30));
    let large = cluster.submit(task(gib(4)));
    cluster.pass(20);
    let (job, queue) = (cluster.status(large), cluster.queue("default"));
    assert_eq!((job.running.memory, job.held_idle.memory), (Mebibytes(0), Mebibytes::gib(2)));
    assert_eq!(
        (queue.running.memory, queue.held_idle.memory),
        (Mebibytes::gib(2), Mebibytes::gib(2))
    );
    assert_eq!([job.held_idle_mb_s, queue.held_idle_mb_s], [10 * 1024 + 10 * 2048; 2]);
}

#[test]
fn a_user_over_their_limit_uses_spare_room_but_gets_no_hold() {
    let queues = one_queue(|queue| queue.settings.user_share = Some(Ratio::percent(25)));
    let mut cluster = TestCluster::with_queues(2, 4, queues);
    cluster.submit(task(gib(1)).by("bob"));
    let greedy = cluster.submit(tasks(3, gib(2)));
    let large = cluster.submit(task(gib(4)));
    assert_eq!(cluster.running(greedy), 3);
    assert!(cluster.held_nodes(large).is_empty());
    let within_limit = cluster.submit(task(gib(4)).by("bob"));
    assert_eq!(cluster.held_nodes(within_limit).len(), 1);
}

#[test]
fn a_hold_once_granted_is_honoured_without_checking_the_limit_again() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster.submit(task(gib(4)));
    let strict = one_queue(|queue| queue.settings.user_limit_factor = Some(Ratio::percent(10)));
    cluster.apply(Event::QueuesReloaded(strict.into()));
    cluster.pass(50);
    assert_eq!(cluster.started(large), Some(50));
}

#[test]
fn killing_the_job_clears_its_hold_and_clearing_twice_is_harmless() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster.submit(task(gib(4)));
    let small = cluster.submit(tasks(2, gib(1)));
    cluster.kill(large);
    cluster.kill(large);
    assert_eq!(cluster.queue("default").held, Resources::default());
    assert_eq!(cluster.running(small), 2);
}

#[test]
fn losing_the_node_clears_its_hold_and_why_says_so() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster.submit(task(gib(4)));
    cluster.set_state(NodeId(1), NodeState::Lost);
    cluster.set_state(NodeId(1), NodeState::Lost);
    assert_eq!(cluster.held_nodes(large), [0]);
    assert!(cluster.why(large).message.contains("its node went out of use"));
}

#[test]
fn a_hold_on_a_node_that_the_job_then_blacklists_moves() {
    let mut cluster = busy_pair(QueueConfig::default());
    let large = cluster.submit(task(gib(4)));
    cluster.apply(Event::Blacklisted { job: large, nodes: [NodeId(1)].into() });
    assert_eq!(cluster.held_nodes(large), [0]);
    cluster.pass(100);
    assert_eq!((cluster.started(large), cluster.nodes_of(large)), (Some(100), vec![0]));
}

#[test]
fn with_memory_scheduling_off_a_task_is_one_slot_whatever_it_asks_for() {
    let queues = QueueConfig { fitting: Fitting::Slots, ..QueueConfig::default() };
    let mut cluster = TestCluster::with_queues(1, 4, queues);
    let huge = cluster.submit(tasks(32, Resources::new(Mebibytes::gib(99), Millicores::cores(99))));
    let nothing = cluster.submit(tasks(99, Resources::default()));
    assert_eq!((cluster.running(huge), cluster.running(nothing)), (32, 32));
}

#[test]
fn a_task_that_is_still_committing_keeps_its_memory() {
    let mut cluster = TestCluster::with_nodes(1, 4);
    let committing = cluster.submit(task(gib(4)));
    let next = cluster.submit(task(gib(4)));
    cluster.apply(Event::JobEnded { job: committing, succeeded: true });
    assert_eq!(cluster.running(next), 0);
    let grant = cluster.workers(committing)[0].id;
    cluster.end(grant, false);
    cluster.end(grant, false);
    assert_eq!(cluster.running(next), 1);
}

#[test]
fn a_speculative_copy_of_a_large_task_holds_and_lets_go_like_any_other() {
    let mut cluster = TestCluster::with_nodes(3, 4);
    let job = cluster.submit(master(gib(1)).asks(1, gib(4)));
    cluster.submit(tasks(2, gib(3)));
    cluster.request(job, 1, gib(4));
    assert_eq!(cluster.held_nodes(job), [2]);
    cluster.request(job, 0, gib(4));
    assert!(cluster.held_nodes(job).is_empty());
}

#[test]
fn meters_carry_on_after_a_restart() {
    let mut cluster = busy_pair(QueueConfig::default());
    cluster.apply(Event::QueueMeterRecalled { queue: "root.default".into(), held_idle_mb_s: 900 });
    let large =
        cluster.submit(task(gib(4)).with(|it| (it.restored, it.held_idle_mb_s) = (true, 500)));
    cluster.pass(1);
    assert_eq!(cluster.status(large).held_idle_mb_s, 500 + 1024);
    assert_eq!(cluster.queue("root").held_idle_mb_s, 900 + 1024);
}

#[test]
fn a_whole_node_job_behind_a_backlog_starts_within_three_small_run_times() {
    let mut cluster = TestCluster::with_nodes(3, 4);
    let small = tasks(2, gib(1)).runs(10);
    cluster.stream(small.clone(), 60);
    let large = cluster.submit(task(gib(4)).limit(3600).with(|spec| spec.name = "large".into()));
    for _ in 0..30 {
        cluster.stream(small.clone(), 1);
        assert!(cluster.queue("root").running.memory >= Mebibytes::gib(8));
    }
    assert_eq!(cluster.running(large), 1);
    assert!(cluster.status(large).held_idle_mb_s > 0);
}

#[test]
fn a_larger_request_behind_an_endless_stream_in_a_queue_at_its_maximum_starts() {
    let mut cluster = TestCluster::with_queues(2, 4, half_of_the_cluster());
    cluster.stream(task(gib(1)).runs(7), 20);
    let large = cluster.submit(task(gib(2)).limit(3600));
    cluster.stream(task(gib(1)).runs(7), 21);
    assert_eq!(cluster.running(large), 1);
}

#[test]
fn a_job_that_doubles_and_withdraws_its_request_leaves_no_holds() {
    let policy = Policy { hold_share: Ratio::ONE, ..Policy::default() };
    let mut cluster = TestCluster::new(6, 4, QueueConfig::default(), policy);
    let job = cluster.submit(spark(1, gib(3)).asks(1, gib(3)));
    cluster.submit(tasks(5, gib(3)));
    for (wanted, holds) in [(1, 1), (2, 2), (4, 4), (8, 5), (1, 1), (0, 0)] {
        cluster.request(job, wanted, gib(3));
        assert_eq!(cluster.held_nodes(job).len(), holds);
    }
    assert_eq!(cluster.queue("root").held, Resources::default());
}

#[test]
fn a_hold_is_kept_from_a_later_arrival_but_not_from_a_higher_priority() {
    let mut cluster = busy_pair(QueueConfig::default());
    let first = cluster.submit(task(gib(4)).limit(9000));
    cluster.submit(task(gib(4)).limit(1));
    assert_eq!(cluster.held_nodes(first), [1]);
    let urgent = cluster.submit(task(gib(4)).priority(5));
    assert_eq!(cluster.held_nodes(urgent), [1]);
    assert!(cluster.why(first).message.contains(&format!("job {urgent} has a higher claim")));
}

#[test]
fn a_hold_moves_when_another_node_will_be_ready_sooner() {
    let mut cluster = TestCluster::with_nodes(2, 4);
    cluster.submit(task(gib(4)).limit(100));
    let slow = cluster.submit(task(gib(3)).limit(500));
    cluster.submit(task(gib(1)).limit(20));
    let large = cluster.submit(task(gib(4)));
    assert_eq!(cluster.held_nodes(large), [0]);
    cluster.kill(slow);
    cluster.pass(2);
    assert_eq!(cluster.held_nodes(large), [1]);
}

#[test]
fn a_hold_does_not_keep_out_the_workers_of_the_master_it_waits_for() {
    let mut cluster = TestCluster::with_nodes(1, 4);
    let job = cluster.submit(master(gib(1)).runs(10));
    let large = cluster.submit(task(gib(4)));
    cluster.request(job, 6, gib(1));
    cluster.pass(20);
    assert_eq!(cluster.started(large), Some(20));
}
