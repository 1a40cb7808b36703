//! Every wait has a stated reason and a remedy.

use creel_core::*;
use creel_types::{JobId, Mebibytes, Resources, Time};

use crate::cluster::*;
use crate::jobs::*;

#[test]
fn with_no_nodes_why_says_just_that() {
    let mut cluster = TestCluster::with_nodes(0, 0);
    let job = cluster.submit(task(gib(1)));
    assert_eq!(
        cluster.why(job).message,
        "It needs 1 container of 1 GB, 1 core, but the cluster has no nodes."
    );
    cluster.add_node(node_spec(0, 4));
    assert_eq!(cluster.core.explain(cluster.now, job), None);
}

#[test]
fn with_only_unhealthy_drained_or_wrongly_labelled_nodes_why_says_just_that() {
    let mut cluster = TestCluster::with_nodes(3, 4);
    cluster.set_state(NodeId(0), NodeState::Unhealthy("disk full".into()));
    cluster.set_state(NodeId(1), NodeState::Draining);
    let job =
        cluster.submit(native(Request { label: Some("ssd".into()), ..Request::new(1, gib(1)) }));
    let why = cluster.why(job);
    assert_eq!(why.reason, Reason::NoUsableNodes);
    assert!(why.message.contains("1 draining, 1 unhealthy, 1 wrongly labelled"), "{}", why.message);
    assert!(why.message.contains("n0 is unhealthy: disk full"));
}

#[test]
fn what_can_never_run_is_judged_against_lost_nodes_too() {
    let mut cluster = TestCluster::with_nodes(1, 4);
    let large = cluster.add_node(node_spec(1, 64));
    cluster.set_state(large, NodeState::Lost);
    let job = cluster.submit(task(gib(64)));
    assert_eq!(cluster.why(job).refusals, [(Refusal::Lost, 1), (Refusal::TooSmall, 1)]);
    let refusal = cluster.try_submit(task(gib(96))).unwrap_err().to_string();
    assert!(refusal.contains("asks for 96 GB") && refusal.contains("has 64 GB"), "{refusal}");
}

#[test]
fn two_spark_jobs_stuck_on_part_of_their_executors_name_each_other() {
    let mut cluster = TestCluster::with_nodes(2, 9);
    let jobs = [(); 2].map(|()| cluster.submit(spark(1, gib(4)).asks(2, gib(4))));
    jobs.iter().for_each(|&job| cluster.request(job, 1, gib(4)));
    for (job, other) in [(jobs[0], jobs[1]), (jobs[1], jobs[0])] {
        let why = cluster.why(job);
        assert_eq!((why.reason, why.blocked_by), (Reason::PartlyStarted, vec![other]));
    }
}

#[test]
fn the_remedy_names_a_size_that_does_start_today() {
    let policy = Policy { blocked: Blocked::Skip, ..Policy::default() };
    let mut cluster = TestCluster::new(2, 8, QueueConfig::default(), policy);
    let sized = |memory| Resources { memory: Mebibytes(memory), ..gib(0) };
    cluster.submit(tasks(2, sized(2560)).with(|spec| spec.spread = true));
    let job = cluster.submit(task(gib(6)));
    let why = cluster.why(job);
    assert_eq!((why.reason, why.refusals), (Reason::Fragmented, vec![(Refusal::ShortOfMemory, 2)]));
    assert!(why.remedy.starts_with("At 5.5 GB per container it fits today."), "{}", why.remedy);
    let smaller = cluster.submit(task(sized(5632)));
    assert_eq!(cluster.running(smaller), 1);
}

#[test]
fn an_estimate_says_what_it_rests_on() {
    let estimate = |blocker: TestJob, recalled: Option<u64>| {
        let mut cluster = TestCluster::with_nodes(1, 4);
        for run_time in recalled.map(seconds).into_iter() {
            cluster.apply(Event::RunRecalled { user: "ann".into(), name: "job".into(), run_time });
        }
        cluster.submit(blocker);
        cluster.pass(30);
        let job = cluster.submit(task(gib(4)));
        assert_eq!(cluster.why(job).blocked_by, [JobId(1)]);
        cluster.why(job).expected_start.map(|Estimate { at: Time(at), basis }| (at / 1000, basis))
    };
    assert_eq!(estimate(task(gib(1)).limit(500), None), Some((500, Basis::Promise)));
    assert_eq!(estimate(task(gib(1)).limit(500), Some(100)), Some((500, Basis::TimeLimits)));
    assert_eq!(estimate(task(gib(1)), Some(100)), Some((100, Basis::History)));
    assert_eq!(estimate(task(gib(1)), None), Some((60, Basis::Age)));
}

#[test]
fn absurd_amounts_are_refused_or_wait_but_never_panic() {
    let huge = Resources { memory: Mebibytes(u64::MAX), ..gib(0) };
    for nodes in [0, 1] {
        let mut cluster = TestCluster::with_nodes(nodes, 4);
        for job in [task(huge.clone()), gang(u32::MAX, huge.clone()), gang(u32::MAX, gib(1))] {
            match cluster.try_submit(job.limit(u64::MAX)) {
                Ok(job) => assert_eq!(cluster.why(job).reason, Reason::NoNodes),
                Err(refusal) => assert_eq!(nodes, 1, "{refusal}"),
            }
        }
        cluster.add_node(node_spec(1, 4));
        assert_eq!(cluster.queue("root").containers, 0);
    }
}
