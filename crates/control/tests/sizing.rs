//! Short stories about right-sizing. The books are audited after every step.

use std::collections::BTreeMap;

use creel_control::*;
use creel_core::{NodeId, Policy, QueueConfig};
use creel_types::node::*;
use creel_types::sizing::HeapUse;
use creel_types::*;

const NODE: NodeId = NodeId(0);
const REQUEST: Mebibytes = Mebibytes::gib(4);

fn size() -> Resources {
    Resources::new(REQUEST, Millicores(100))
}

fn node(name: &str, lends: bool) -> NodeInfo {
    let always = [capability::NATIVE, capability::GROWTH].into_iter();
    NodeInfo {
        name: name.into(),
        host: name.into(),
        rack: "/rack".into(),
        labels: Default::default(),
        capacity: Resources::new(Mebibytes::gib(8), Millicores::cores(8)),
        rpc_port: 1,
        http_port: 2,
        capabilities: always
            .chain(lends.then_some(capability::RIGHT_SIZE))
            .map(Into::into)
            .collect(),
        enforcement: if lends { "cgroup v2" } else { "sampling (off)" }.into(),
    }
}

fn sweep(copies: u32, tags: &[&str]) -> Submission {
    let work = Work::Native { copies, resources: size(), retries: 0, hosts: Vec::new() };
    Submission {
        tags: tags.iter().map(|&it| it.into()).collect(),
        ..Submission::new("ada", "sweep", work)
    }
}

fn spark() -> Submission {
    let workers = Some(Workers { count: 1, resources: size(), fixed: true });
    let work = Work::Yarn { kind: Work::SPARK.into(), master: None, max_attempts: None, workers };
    Submission { work, ..sweep(1, &["right-size"]) }
}

fn using(megabytes: u64) -> Usage {
    let memory = Mebibytes(megabytes);
    Usage { memory, peak_memory: memory, jvm: Some(JvmUsage::default()), ..Usage::default() }
}

/// One node of 8 GB that lends.
struct Story {
    cluster: Cluster,
    now: Time,
    lowered: Vec<(NodeId, ContainerId, Mebibytes)>,
}

impl Story {
    fn new() -> Self {
        let cluster = Cluster::new(Settings::default(), Policy::default(), QueueConfig::default());
        let mut story = Self { cluster: cluster.unwrap(), now: Time(0), lowered: Vec::new() };
        story.join(node("lender", true));
        story
    }

    /// The job's one earlier run used 1,000 MB, for which 1,482 MB are reserved.
    fn with_history() -> Self {
        let mut story = Self::new();
        let job = story.submit(sweep(1, &[]));
        story.finish(story.live(job)[0].id, 1000);
        story
    }

    fn join(&mut self, node: NodeInfo) {
        self.cluster.node_joined(self.now, node, Vec::new(), Vec::new()).unwrap();
    }

    fn pass(&mut self, span: Span) {
        self.now = self.now + span;
        loop {
            self.cluster.step(self.now);
            self.lowered.extend(self.cluster.take_sizing().lowered);
            assert_eq!(self.cluster.audit(self.now), [""; 0]);
            if self.cluster.next_deadline().is_none_or(|due| due > self.now) {
                return;
            }
        }
    }

    fn submit(&mut self, job: Submission) -> JobId {
        let id = self.cluster.new_job_id();
        self.cluster.submit(self.now, id, job).unwrap();
        self.pass(Span::ZERO);
        id
    }

    fn job(&self, id: JobId) -> &Job {
        self.cluster.job(id).unwrap()
    }

    fn live(&self, job: JobId) -> Vec<Container> {
        self.job(job).containers().filter(|it| it.end.is_none()).cloned().collect()
    }

    fn reservations(&self, job: JobId) -> Vec<u64> {
        self.live(job).iter().map(|it| it.reserved().0).collect()
    }

    fn report(&mut self, id: ContainerId, megabytes: u64) {
        self.cluster.container_started(self.now, id);
        self.cluster.usage_reported(self.now, NODE, vec![(id, using(megabytes))]);
        self.pass(Span::ZERO);
    }

    fn end(&mut self, report: ExitReport, course: Course) {
        self.cluster.container_finished(self.now, NODE, report, course);
        self.pass(Span::ZERO);
    }

    fn exit(&self, id: ContainerId, exit: Exit, megabytes: u64) -> ExitReport {
        ExitReport { usage: using(megabytes), ..ExitReport::new(id, self.now, exit) }
    }

    fn finish(&mut self, id: ContainerId, megabytes: u64) {
        self.end(self.exit(id, Exit::Code(0), megabytes), Course::default());
    }

    fn reclaim(&mut self, id: ContainerId) {
        let course = Course { stop: Some(Stop::Reclaimed), ..Course::default() };
        self.end(self.exit(id, Exit::Signal(9), 2000), course);
    }

    /// Gives the executors that it then has.
    fn ask_for_executors(&mut self, job: JobId, count: u32, response_id: i32) -> Vec<Container> {
        if response_id == 0 {
            self.cluster.register_master(self.now, job, 1, Endpoint::default()).unwrap();
        }
        let asks =
            vec![AskRow::anywhere(AskKey { priority: 0, request_id: 0, resources: size() }, count)];
        let beat = Heartbeat { response_id, asks, ..Heartbeat::default() };
        self.cluster.heartbeat(self.now, job, 1, beat).unwrap();
        self.pass(Span::ZERO);
        self.cluster.reply(job, 1, response_id, false).unwrap();
        self.live(job)
    }

    /// Its executors had 200 MB live.
    fn end_spark(&mut self, job: JobId) {
        let verdict =
            Verdict { state: JobState::Succeeded, diagnostics: String::new(), tracking_url: None };
        self.cluster.finish_master(self.now, job, 1, verdict).unwrap();
        for executor in self.live(job) {
            self.end(self.exit(executor.id, Exit::Code(0), 3000), heap_course(&executor));
        }
    }
}

fn heap_course(executor: &Container) -> Course {
    let asked = Mebibytes(3712);
    let given = executor.loan().and_then(|loan| loan.heap).unwrap_or(asked);
    let heap = HeapUse { asked, given, live: Mebibytes(200), ..HeapUse::default() };
    Course { heap: Some(heap), ..Course::default() }
}

#[test]
fn a_first_run_goes_by_its_own_finished_copies_and_its_queue_is_charged_the_reservation() {
    let mut story = Story::new();
    let job = story.submit(sweep(9, &["right-size"]));
    assert_eq!(story.reservations(job), [4096, 4096]);
    story.finish(story.live(job)[0].id, 1000);
    assert_eq!(story.reservations(job), [4096, 1482, 1482]);
    assert!(story.live(job).iter().all(|it| it.resources.memory == REQUEST));
    let queue = story.cluster.scheduler().queue(story.now, "root").unwrap();
    assert_eq!(queue.running.memory, Mebibytes(4096 + 2 * 1482));
    story.pass(Span::seconds(1));
    assert_eq!(story.job(job).savings(story.now).saved_mb_ms, 2 * (4096 - 1482) * 1000);
}

#[test]
fn a_queue_opts_in_only_what_may_run_twice_and_a_gang_is_never_in() {
    let cases = [
        (sweep(1, &[]), 4096),
        (Submission { preemptible: true, ..sweep(1, &[]) }, 1482),
        (Submission { preemptible: true, ..sweep(1, &["no-right-size"]) }, 4096),
        (Submission { gang: true, ..sweep(1, &["right-size"]) }, 4096),
        (Submission { user: "bob".into(), ..sweep(1, &["right-size"]) }, 4096),
    ];
    for (submission, reserved) in cases {
        let mut story = Story::with_history();
        story.cluster.set_right_sized_queues(BTreeMap::from([("root".into(), true)]));
        let job = story.submit(submission.clone());
        assert_eq!(story.reservations(job), [reserved], "{submission:?}");
    }
}

#[test]
fn a_miss_raises_the_reservation_past_the_node_which_then_starts_nothing() {
    let mut story = Story::with_history();
    let job = story.submit(sweep(6, &["right-size"]));
    let copies = story.live(job);
    assert_eq!(copies.len(), 5);
    story.report(copies[0].id, 3900);
    story.finish(copies[1].id, 1000);
    assert_eq!(story.reservations(job), [4096, 1482, 1482, 1482]);
    assert_eq!(story.job(job).savings(story.now).raised, 1);
}

#[test]
fn a_reclaimed_copy_runs_again_in_full_with_no_retry() {
    let mut story = Story::with_history();
    let job = story.submit(sweep(1, &["right-size"]));
    story.reclaim(story.live(job)[0].id);
    let [again] = &story.live(job)[..] else { panic!("it is run again") };
    assert_eq!((again.role, again.loan(), again.reserved()), (Role::Copy(0), None, REQUEST));
    story.finish(again.id, 2000);
    assert_eq!(story.job(job).record.state(), JobState::Succeeded);
    assert_eq!(story.job(job).savings(story.now).stopped, 1);
}

#[test]
fn a_node_that_only_samples_lends_nothing_and_the_job_is_told() {
    let mut story = Story::with_history();
    story.join(node("sampler", false));
    let job = story.submit(sweep(9, &["right-size"]));
    let on = |name| {
        Vec::from_iter(
            story.live(job).iter().filter(|it| &*it.node == name).map(|it| it.reserved().0),
        )
    };
    assert_eq!((on("sampler"), on("lender")), (vec![4096; 2], vec![1482; 3]));
    let findings = story.cluster.why(story.now, job).unwrap().findings;
    assert!(findings.iter().any(|it| it.message.contains("sampler are reserved in full")));
}

#[test]
fn a_promised_job_asks_for_all_once_a_node_that_cannot_lend_has_joined() {
    let mut story = Story::with_history();
    story.submit(Submission { time_limit: Some(Span::hours(1)), ..sweep(2, &[]) });
    let job = story.submit(sweep(1, &["right-size"]));
    story.pass(Span::minutes(1));
    assert!(story.cluster.scheduler().promised_start(job).is_some());
    let capacity = Resources::new(Mebibytes::gib(2), Millicores::cores(8));
    story.join(NodeInfo { capacity, ..node("sampler", false) });
    story.pass(Span::ZERO);
    assert_eq!(story.reservations(job), [0; 0]);
}

#[test]
fn a_long_lived_container_goes_by_its_own_past_once_its_use_has_settled() {
    let mut story = Story::new();
    let job = story.submit(sweep(1, &["right-size"]));
    let id = story.live(job)[0].id;
    let reserved = [(0, 100), (4, 1000), (3, 1000), (1, 1000)].map(|(minutes, megabytes)| {
        story.pass(Span::minutes(minutes));
        story.report(id, megabytes);
        story.reservations(job)[0]
    });
    assert_eq!(reserved, [4096, 4096, 4096, 1682]);
    assert_eq!(story.lowered, [(NODE, id, Mebibytes(1682))]);
}

#[test]
fn a_job_without_retries_starts_larger_next_time_until_it_is_reset() {
    let mut story = Story::new();
    let run = |story: &mut Story, tag, dies| {
        let job = story.submit(sweep(1, &[tag]));
        let copy = story.live(job).remove(0);
        let out_of_memory = Some(MemoryKind::Overhead);
        match dies {
            true => story.end(
                ExitReport { out_of_memory, ..story.exit(copy.id, Exit::Signal(9), 4096) },
                Course::default(),
            ),
            false => story.finish(copy.id, 10),
        }
        copy.resources.memory.0
    };
    let (this, other) = ("creel-command=1", "creel-command=2");
    let runs = [(this, true), (other, false), (this, false), (this, false)];
    assert_eq!(runs.map(|(tag, dies)| run(&mut story, tag, dies)), [4096, 4096, 8192, 8192]);
    assert_eq!(story.cluster.forget_sizes(|it| it.command.as_deref() == Some("1")).len(), 1);
    assert_eq!(run(&mut story, this, false), 4096);
}

#[test]
fn a_cut_heap_that_runs_out_is_given_back_at_once_and_for_the_next_run() {
    let mut story = Story::new();
    let heap = |executor: &Container| executor.loan().and_then(|loan| loan.heap).map(|it| it.0);
    let mut heaps = Vec::new();
    for _ in 0..2 {
        let job = story.submit(spark());
        heaps.push(heap(&story.ask_for_executors(job, 1, 0)[0]));
        story.end_spark(job);
    }
    let job = story.submit(Submission { growth: false, ..spark() });
    let [dead, survivor] = &story.ask_for_executors(job, 2, 0)[..] else { panic!("both fit") };
    heaps.push(heap(dead));
    assert_eq!((heaps, dead.reserved()), (vec![None, Some(1856), Some(928)], Mebibytes(1248)));

    let out_of_memory = Some(MemoryKind::Heap);
    story.end(
        ExitReport { out_of_memory, ..story.exit(dead.id, Exit::Code(52), 1200) },
        heap_course(dead),
    );
    story.cluster.container_exited(story.now, NODE, story.exit(survivor.id, Exit::Signal(15), 900));
    assert_eq!(
        story.cluster.container(survivor.id).unwrap().end.as_ref().unwrap().cause,
        Cause::Outgrown
    );
    let replacement = &story.ask_for_executors(job, 1, 1)[0];
    assert_eq!((replacement.loan(), replacement.reserved()), (None, REQUEST));
    story.end_spark(job);

    let next = story.submit(spark());
    assert_eq!(heap(&story.ask_for_executors(next, 1, 0)[0]), Some(1856));
}
