//! Which node a container goes to.

use creel_core::config::Fitting;
use creel_core::*;
use creel_types::{Mebibytes, Millicores, Resources};

use crate::cluster::*;
use crate::jobs::*;

fn sized(memory_gib: u64, cores: u64) -> Resources {
    Resources::new(Mebibytes::gib(memory_gib), Millicores::cores(cores))
}

fn on(host: &str, rack: &str, relax_locality: bool) -> TestJob {
    let (hosts, racks) = (vec![(host.into(), 1)], vec![(rack.into(), 1)]);
    native(Request { hosts, racks, relax_locality, ..Request::new(1, gib(4)) })
}

#[test]
fn the_fullest_node_that_fits_is_chosen_in_a_cluster_of_any_size() {
    for nodes in [3, 300] {
        let mut cluster = TestCluster::with_nodes(nodes, 8);
        let first = cluster.submit(task(gib(5)));
        let second = cluster.submit(task(gib(3)));
        assert_eq!(cluster.nodes_of(first), cluster.nodes_of(second));
    }
}

#[test]
fn cores_are_not_stranded_without_memory() {
    let mut cluster = TestCluster::with_nodes(2, 64);
    cluster.submit(task(sized(48, 20)));
    cluster.submit(task(sized(20, 48)));
    let hungry = cluster.submit(task(sized(16, 1)));
    assert_eq!(cluster.nodes_of(hungry), [1]);
}

#[test]
fn an_executor_is_replaced_whole_or_not_at_all() {
    let mut cluster = TestCluster::with_nodes(2, 13);
    let executor = sized(6, 3);
    let jobs =
        [(); 2].map(|()| cluster.submit(spark(1, executor.clone()).asks(2, executor.clone())));
    for _ in 0..5 {
        let dead = cluster.workers(jobs[0])[0].id;
        cluster.end(dead, false);
        cluster.request(jobs[0], 1, executor.clone());
    }
    assert_eq!(jobs.map(|job| cluster.status(job).running), [sized(13, 7), sized(13, 7)]);
}

#[test]
fn a_job_that_asks_for_five_gpus_never_gets_four() {
    let mut cluster = TestCluster::with_nodes(1, 8);
    let gpus = |count| gib(1).with_extra("gpu", count);
    assert!(matches!(cluster.try_submit(task(gpus(1))), Err(Rejected::LargerThanAnyNode { .. })));
    cluster.add_node(NodeSpec { capacity: sized(8, 8).with_extra("gpu", 8), ..node_spec(1, 8) });
    let four = cluster.submit(task(gpus(4)));
    let five = cluster.submit(task(gpus(5)));
    assert_eq!(
        cluster.why(five).refusals,
        [(Refusal::TooSmall, 1), (Refusal::ShortOf("gpu".into()), 1)]
    );
    cluster.kill(four);
    assert_eq!(*cluster.workers(five)[0].resources, gpus(5));
}

#[test]
fn locality_gives_way_to_the_rack_and_then_to_any_node() {
    let mut cluster = TestCluster::with_nodes(4, 4);
    let jobs = [(); 3].map(|()| cluster.submit(on("h3", "r1", true)));
    assert_eq!(cluster.why(jobs[1]).reason, Reason::Locality);
    cluster.pass(5);
    assert_eq!(jobs.map(|job| cluster.nodes_of(job)), [[3], [2], [0]]);
    assert_eq!(jobs.map(|job| cluster.started(job)), [Some(0), Some(1), Some(2)]);
}

#[test]
fn strict_locality_never_gives_way_and_unknown_hosts_are_not_waited_for() {
    let mut cluster = TestCluster::with_nodes(4, 4);
    let strict = [(); 2].map(|()| cluster.submit(on("h3", "none", false)));
    let lost = cluster.submit(on("elsewhere", "none", true));
    assert_eq!(cluster.running(lost), 1);
    cluster.pass(60);
    assert_eq!(strict.map(|job| cluster.running(job)), [1, 0]);
}

#[test]
fn an_exclusive_label_keeps_other_work_off_its_nodes() {
    let queues = QueueConfig { exclusive_labels: ["ssd".into()].into(), ..QueueConfig::default() };
    let mut cluster = TestCluster::with_queues(1, 4, queues);
    cluster.add_node(NodeSpec { labels: ["ssd".into()].into(), ..node_spec(1, 4) });
    let plain = cluster.submit(tasks(2, gib(4)));
    let labelled =
        cluster.submit(native(Request { label: Some("ssd".into()), ..Request::new(1, gib(1)) }));
    assert_eq!((cluster.nodes_of(plain), cluster.nodes_of(labelled)), (vec![0], vec![1]));
}

#[test]
fn a_job_that_asks_to_be_spread_is() {
    for job in [tasks(3, gib(1)), gang(3, gib(1))] {
        let mut cluster = TestCluster::with_nodes(3, 8);
        let job = cluster.submit(job.with(|spec| spec.spread = true));
        let mut nodes = cluster.nodes_of(job);
        nodes.sort();
        assert_eq!(nodes, [0, 1, 2]);
    }
}

#[test]
fn cores_can_be_left_out_of_fitting_by_a_reload() {
    let mut cluster = TestCluster::with_nodes(1, 8);
    let job = cluster.submit(tasks(9, sized(1, 64)));
    assert_eq!(cluster.running(job), 1);
    let queues = QueueConfig { fitting: Fitting::IgnoreCores, ..QueueConfig::default() };
    cluster.apply(Event::QueuesReloaded(queues.into()));
    assert_eq!(cluster.status(job).running, sized(8, 8 * 64));
}

#[test]
fn a_spent_budget_leaves_the_next_round_due() {
    let mut cluster = TestCluster::with_nodes(1, 8);
    let spec = tasks(8, gib(1)).spec;
    cluster.record(Event::Submitted { job: creel_types::JobId(1), spec }).unwrap();
    let mut decisions = Vec::new();
    cluster.core.schedule(cluster.now, 3, &mut decisions);
    assert_eq!((decisions.len(), cluster.core.next_deadline()), (3, Some(cluster.now)));
}
