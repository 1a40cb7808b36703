//! Sharing among queues and users, and the order within a queue.

use creel_core::config::*;
use creel_core::*;
use creel_types::{Mebibytes, Millicores, Resources};

use crate::cluster::*;
use crate::jobs::*;

fn weighted(name: &str, weight: u64) -> Queue {
    Queue { weight: Some(Ratio::percent(weight * 100)), ..Queue::new(name) }
}

fn parent(name: &str, children: Vec<Queue>) -> Queue {
    Queue { children, is_parent: true, ..Queue::new(name) }
}

fn ordered(order: Order) -> TestCluster {
    TestCluster::with_queues(0, 0, one_queue(|queue| queue.settings.order = Some(order)))
}

#[test]
fn guarantees_mix_amounts_percentages_and_weights() {
    let fixed = Queue { guarantee: Quota::absolute(&gib(10)), ..Queue::new("fixed") };
    let part =
        Queue { guarantee: Quota::percent(50), maximum: Quota::percent(70), ..Queue::new("part") };
    let config =
        QueueConfig::with_queues(vec![fixed, part, weighted("one", 1), weighted("three", 3)]);
    let queues = config.resolve(&gib(100));
    let figures =
        queues.iter().map(|it| (it.guarantee.memory.0 / 1024, it.maximum.memory.0 / 1024));
    assert_eq!(
        figures.collect::<Vec<_>>(),
        [(100, 100), (10, 100), (50, 70), (10, 100), (30, 100)]
    );
}

#[test]
fn a_busy_tree_is_shared_by_weight_and_idle_room_is_borrowed() {
    let team = parent("team", vec![weighted("x", 1), weighted("y", 3)]);
    let queues = QueueConfig::with_queues(vec![team, Queue::new("solo"), Queue::new("idle")]);
    let mut cluster = TestCluster::with_queues(0, 0, queues);
    let jobs = ["x", "team.y", "root.solo"].map(|it| cluster.submit(tasks(99, gib(1)).queue(it)));
    cluster.add_node(node_spec(0, 24));
    assert_eq!(jobs.map(|job| cluster.running(job)), [3, 9, 12]);
}

#[test]
fn fairness_is_by_dominant_resource() {
    let queues = QueueConfig::with_queues(vec![Queue::new("a"), Queue::new("b")]);
    let mut cluster = TestCluster::with_queues(0, 0, queues);
    let sized = |memory, cores| Resources::new(Mebibytes::gib(memory), Millicores::cores(cores));
    let a = cluster.submit(tasks(9, sized(4, 1)).queue("a"));
    let b = cluster.submit(tasks(9, sized(1, 3)).queue("b"));
    cluster.add_node(NodeSpec { capacity: sized(18, 9), ..node_spec(0, 0) });
    assert_eq!((cluster.running(a), cluster.running(b)), (3, 2));
}

#[test]
fn each_order_picks_its_own_winner() {
    for (order, expected) in
        [(Order::FirstCome, [4, 0]), (Order::Fair, [2, 2]), (Order::ShortestFirst, [0, 4])]
    {
        let mut cluster = ordered(order);
        let jobs = [600, 60].map(|limit| cluster.submit(tasks(4, gib(1)).limit(limit)));
        cluster.add_node(node_spec(0, 4));
        assert_eq!(jobs.map(|job| cluster.running(job)), expected, "{order:?}");
    }
}

#[test]
fn shortest_first_learns_from_history_and_ageing_bounds_the_wait() {
    for (head_start, first) in [(0, "quick"), (7 * 86_400, "slow")] {
        let mut cluster = ordered(Order::ShortestFirst);
        for (name, run_time) in [("slow", seconds(90_000)), ("quick", seconds(9))] {
            cluster.apply(Event::RunRecalled { user: "ann".into(), name: name.into(), run_time });
        }
        let slow = cluster.submit(task(gib(4)).with(|spec| spec.name = "slow".into()));
        cluster.pass(head_start);
        cluster.submit(task(gib(4)).with(|spec| spec.name = "quick".into()));
        cluster.add_node(node_spec(0, 4));
        assert_eq!(cluster.running(slow) == 1, first == "slow");
    }
}

#[test]
fn priority_beats_age_and_can_be_changed() {
    let mut cluster = ordered(Order::FirstCome);
    let jobs = [0, 1, 0].map(|priority| cluster.submit(task(gib(2)).priority(priority)));
    cluster.apply(Event::PriorityChanged { job: jobs[2], priority: 2 });
    cluster.add_node(node_spec(0, 4));
    assert_eq!(jobs.map(|job| cluster.running(job)), [0, 1, 1]);
}

#[test]
fn limits_on_running_jobs_hold_the_rest_back() {
    let queues = one_queue(|queue| {
        (queue.max_running_jobs, queue.max_jobs) = (Some(2), Some(4));
        queue.settings.max_running_jobs_per_user = Some(1);
    });
    let mut cluster = TestCluster::with_queues(1, 8, queues);
    let jobs = ["ann", "ann", "bob", "eve"].map(|user| cluster.submit(task(gib(1)).by(user)));
    assert_eq!(
        [1, 3].map(|it| cluster.why(jobs[it]).reason),
        [Reason::UserJobLimit, Reason::QueueJobLimit]
    );
    assert!(matches!(cluster.try_submit(task(gib(1))), Err(Rejected::QueueFull { .. })));
    cluster.kill(jobs[2]);
    assert_eq!(jobs.map(|job| cluster.running(job)), [1, 0, 0, 1]);
}

#[test]
fn a_user_limit_leaves_the_room_to_others() {
    let queues = one_queue(|queue| queue.settings.user_limit_factor = Some(Ratio::percent(50)));
    let mut cluster = TestCluster::with_queues(1, 8, queues);
    let ann = cluster.submit(tasks(8, gib(1)).runs(10));
    assert_eq!((cluster.running(ann), cluster.why(ann).reason), (4, Reason::UserLimit));
    cluster.pass(20);
    assert!(cluster.has_finished(ann));
}

#[test]
fn mappings_choose_and_create_queues_and_access_lists_close_them() {
    let mut etl = Queue::new("etl");
    etl.settings.submitters = Some(Access { groups: ["data".into()].into(), ..Access::default() });
    let mut queues = QueueConfig::with_queues(vec![etl, parent("users", vec![])]);
    queues.mappings = vec![
        Mapping { matches: Who::Group("data".into()), queue: "etl".into(), create: false },
        Mapping { matches: Who::Anyone, queue: "root.users.%user".into(), create: true },
    ];
    let mut cluster = TestCluster::with_queues(1, 8, queues.clone());
    let member = cluster.submit(task(gib(1)).with(|spec| spec.groups = vec!["data".into()]));
    let other = cluster.submit(task(gib(1)).by("j.doe"));
    cluster.apply(Event::QueuesReloaded(queues.into()));
    assert_eq!(
        [member, other].map(|it| cluster.status(it).queue),
        ["root.etl", "root.users.j_dot_doe"]
    );
    assert!(matches!(
        cluster.try_submit(task(gib(1)).queue("etl")),
        Err(Rejected::AccessDenied { .. })
    ));
    assert!(matches!(
        cluster.try_submit(task(gib(1)).queue("nope")),
        Err(Rejected::UnknownQueue { .. })
    ));
}

#[test]
fn a_queues_default_time_limit_is_enforced() {
    let queues = one_queue(|queue| queue.settings.default_time_limit = Some(seconds(60)));
    let mut cluster = TestCluster::with_queues(1, 8, queues);
    let job = cluster.submit(task(gib(1)));
    cluster.pass(60);
    assert_eq!(cluster.stops(), [(job, StopCause::TimeLimit)]);
}

#[test]
fn a_bad_reload_leaves_the_old_queues_in_force() {
    let mut cluster =
        TestCluster::with_queues(1, 8, one_queue(|it| it.maximum = Quota::percent(50)));
    let job = cluster.submit(tasks(8, gib(1)));
    let overbooked = one_queue(|queue| queue.guarantee = Quota::percent(120));
    for bad in [overbooked, QueueConfig::with_queues(vec![Queue::new("other")])] {
        assert!(cluster.record(Event::QueuesReloaded(bad.into())).is_err());
    }
    cluster.pass(1);
    assert_eq!(cluster.running(job), 4);
    cluster.apply(Event::QueuesReloaded(QueueConfig::default().into()));
    assert_eq!(cluster.running(job), 8);
}

#[test]
fn a_moved_job_takes_its_charges_with_it() {
    let small = Queue { maximum: Quota::percent(25), ..Queue::new("small") };
    let mut cluster =
        TestCluster::with_queues(1, 8, QueueConfig::with_queues(vec![small, Queue::new("large")]));
    let job = cluster.submit(tasks(6, gib(1)).queue("small"));
    cluster.apply(Event::Moved { job, queue: "large".into() });
    assert_eq!(["small", "large"].map(|it| cluster.queue(it).containers), [0, 6]);
    let back = cluster.record(Event::Moved { job, queue: "small".into() });
    assert!(matches!(back, Err(Rejected::LargerThanQueue { .. })));
}
