//! Among long jobs with no time limits, nodes fall empty for large ones.

use creel_core::*;

use crate::cluster::*;
use crate::jobs::*;

/// 4 GiB nodes, each full of jobs that usually take ten minutes, with more of those waiting.
fn busy(nodes: u32) -> TestCluster {
    let mut cluster = TestCluster::with_nodes(nodes, 4);
    cluster.recall("small", 600);
    cluster.submit(tasks(8 * nodes, gib(1)).named("small").runs(600));
    cluster.pass(60);
    cluster
}

#[test]
fn a_whole_node_job_holds_at_once_in_a_cluster_of_any_size() {
    for nodes in [2, 20, 200] {
        let mut cluster = busy(nodes);
        let large = cluster.submit(task(gib(4)));
        assert_eq!(cluster.held_nodes(large).len(), 1);
        cluster.pass(540);
        assert_eq!(cluster.started(large), Some(600));
    }
}

#[test]
fn holds_take_at_most_a_fifth_of_the_nodes() {
    let mut cluster = busy(20);
    let large = cluster.submit(tasks(10, gib(4)));
    assert_eq!(cluster.held_nodes(large).len(), 4);
    assert!(cluster.why(large).message.contains("It has holds for 4 of the 10"));
}

#[test]
fn a_hold_goes_where_history_says_that_room_comes_soonest_and_moves_when_that_proves_wrong() {
    let mut cluster = TestCluster::with_nodes(2, 4);
    cluster.recall("slow", 1000);
    cluster.recall("quick", 200);
    cluster.submit(task(gib(3)).named("slow"));
    cluster.submit(task(gib(3)).named("quick"));
    let large = cluster.submit(task(gib(4)));
    assert_eq!(cluster.held_nodes(large), [1]);
    cluster.pass(800);
    cluster.submit(task(gib(2)));
    assert_eq!(cluster.held_nodes(large), [0]);
}

#[test]
fn work_joins_the_node_that_ends_when_it_does_and_an_empty_node_is_opened_last() {
    for nodes in [3, 300] {
        let mut cluster = TestCluster::with_nodes(nodes, 8);
        cluster.recall("long", 3000);
        cluster.recall("short", 300);
        let first = ["long", "short"].map(|name| cluster.submit(task(gib(5)).named(name)));
        let second = ["short", "long"].map(|name| cluster.submit(task(gib(1)).named(name)));
        assert_eq!(cluster.nodes_of(second[0]), cluster.nodes_of(first[1]));
        assert_eq!(cluster.nodes_of(second[1]), cluster.nodes_of(first[0]));
    }
}

#[test]
fn equal_jobs_start_in_order_whichever_held_node_is_ready_first() {
    let policy = Policy::with_hold_share(config::Ratio::ONE);
    let mut cluster = TestCluster::new(2, 4, QueueConfig::default(), policy);
    cluster.recall("quick", 100);
    cluster.recall("slow", 200);
    cluster.submit(task(gib(3)).named("quick").runs(150));
    cluster.submit(task(gib(3)).named("slow").runs(50));
    let [first, second] = [(); 2].map(|()| cluster.submit(task(gib(4))));
    assert_eq!([first, second].map(|job| cluster.held_nodes(job)), [[0], [1]]);
    cluster.pass(150);
    assert_eq!([first, second].map(|job| cluster.started(job)), [Some(50), Some(150)]);
}

#[test]
fn a_short_holder_passes_a_long_one_only_if_it_came_soon_after() {
    for (later, starts) in [(10, [600, 500]), (400, [500, 600])] {
        let policy = Policy::with_hold_share(config::Ratio::ONE);
        let mut cluster = TestCluster::new(4, 4, QueueConfig::default(), policy);
        cluster.recall("long", 1000);
        cluster.recall("short", 200);
        for (name, time) in [("a", 500), ("b", 600), ("c", 900), ("d", 900)] {
            cluster.recall(name, time);
            cluster.submit(task(gib(3)).named(name).runs(time));
        }
        let long = cluster.submit(task(gib(4)).named("long"));
        cluster.pass(later);
        let short = cluster.submit(task(gib(4)).named("short"));
        assert_eq!([long, short].map(|job| cluster.held_nodes(job)), [[0], [1]]);
        cluster.pass(600);
        assert_eq!([long, short].map(|job| cluster.started(job)), starts.map(Some));
    }
}

#[test]
fn equal_jobs_start_in_order_although_less_is_expected_of_the_later() {
    let mut cluster = TestCluster::with_nodes(1, 4);
    cluster.recall("job", 5000);
    cluster.submit(task(gib(4)).named("other").runs(100));
    let first = cluster.submit(task(gib(4)).runs(10));
    (0..8).for_each(|_| cluster.recall("job", 10));
    let second = cluster.submit(task(gib(4)).runs(10));
    cluster.pass(110);
    assert_eq!([first, second].map(|job| cluster.started(job)), [Some(100), Some(110)]);
}

#[test]
fn holds_can_be_switched_off_and_on() {
    let mut cluster = busy(5);
    cluster.core.set_policy(Policy::with_hold_share(config::Ratio(0)));
    let large = cluster.submit(task(gib(4)));
    assert!(
        cluster.why(large).message.contains("It has no hold, because this cluster takes none.")
    );
    cluster.core.set_policy(Policy::default());
    cluster.pass(1);
    assert_eq!(cluster.held_nodes(large).len(), 1);
}
