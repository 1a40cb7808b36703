//! Short stories about dependencies and retries, on one node that does as it is told.

use std::collections::BTreeMap;

use creel_control::*;
use creel_core::{NodeId, Policy, QueueConfig};
use creel_types::node::*;
use creel_types::*;

struct Story {
    cluster: Cluster,
    settings: Settings,
    now: Time,
    running: Vec<ContainerId>,
    writes: Vec<Write>,
}

fn node() -> NodeInfo {
    NodeInfo {
        name: "node".into(),
        host: "host".into(),
        rack: "/rack".into(),
        labels: Default::default(),
        capacity: Resources::new(Mebibytes::gib(64), Millicores::cores(64)),
        rpc_port: 1,
        http_port: 2,
        capabilities: [capability::NATIVE.into(), capability::RETIME.into()].into(),
        enforcement: String::new(),
    }
}

fn job(gib: u64, retries: u32) -> Submission {
    let resources = Resources::new(Mebibytes::gib(gib), Millicores::cores(1));
    Submission::new(
        "ada",
        "step",
        Work::Native { copies: 1, resources, retries, hosts: Vec::new() },
    )
}

fn after(steps: &[JobId]) -> Submission {
    Submission { flow: Flow { after: steps.into(), ..Flow::default() }, ..job(1, 0) }
}

impl Story {
    fn new(settings: Settings) -> Self {
        let mut cluster =
            Cluster::new(settings.clone(), Policy::default(), QueueConfig::default()).unwrap();
        cluster.node_joined(Time(0), node(), Vec::new(), Vec::new()).unwrap();
        Self { cluster, settings, now: Time(0), running: Vec::new(), writes: Vec::new() }
    }

    fn submit(&mut self, submission: Submission) -> JobId {
        let id = self.cluster.new_job_id();
        self.cluster.submit(self.now, id, submission).unwrap();
        self.step();
        id
    }

    fn step(&mut self) {
        let outbox = self.cluster.step(self.now);
        self.writes.extend(outbox.writes);
        self.running.extend(outbox.effects.into_iter().filter_map(|effect| match effect {
            Effect::Launch { terms, .. } => Some(terms.container),
            _ => None,
        }));
    }

    fn exit_all(&mut self, status: i32) {
        for container in std::mem::take(&mut self.running) {
            let report = ExitReport::new(container, self.now, Exit::Code(status));
            self.cluster.container_exited(self.now, NodeId(0), report);
            self.step();
        }
    }

    /// With nothing running.
    fn restart(&mut self) {
        let (mut stored, mut jobs, mut containers) =
            (Stored::default(), BTreeMap::new(), BTreeMap::new());
        for write in self.writes.iter().cloned() {
            match write {
                Write::Counters(counters) => stored.counters = counters,
                Write::Job(record) => drop(jobs.insert(record.id, *record)),
                Write::ForgetJob(id) => drop(jobs.remove(&id)),
                Write::Container(it) => drop(containers.insert(it.id, *it)),
                _ => {}
            }
        }
        for id in jobs.values().filter(|job| job.outcome.is_none()).map(|job| job.id) {
            let own = containers.values().filter(|it| it.id.job == id).cloned();
            stored.unsettled.insert(id, own.collect());
        }
        stored.jobs = jobs.into_values().collect();
        let (settings, queues) = (self.settings.clone(), QueueConfig::default());
        self.cluster =
            Cluster::restore(self.now, settings, Policy::default(), queues, stored).unwrap();
        self.cluster.node_joined(self.now, node(), Vec::new(), Vec::new()).unwrap();
        self.step();
    }

    fn why(&self, job: JobId) -> Why {
        assert_eq!(self.cluster.audit(self.now), [""; 0]);
        self.cluster.why(self.now, job).unwrap()
    }
}

#[test]
fn one_failure_dooms_a_long_chain_and_each_link_names_it() {
    let mut story = Story::new(Settings::default());
    let first = story.submit(job(1, 0));
    let last = (0..10_000).fold(first, |step, _| story.submit(after(&[step])));
    story.exit_all(1);
    let why = story.why(last);
    assert_eq!(why.reason, "dependency-failed");
    assert_eq!(why.blocked_by, [JobId(last.0 - 1), first]);
    assert_eq!(story.running, []);
}

#[test]
fn a_fan_in_is_stored_a_few_times_however_many_steps_end() {
    let mut story = Story::new(Settings::default());
    let steps = Vec::from_iter((0..500).map(|_| story.submit(job(1, 0))));
    let last = story.submit(after(&steps));
    while !story.running.is_empty() {
        story.exit_all(0);
    }
    assert_eq!(story.why(last).reason, "succeeded");
    let saves = story.writes.iter().filter(|it| matches!(it, Write::Job(it) if it.id == last));
    assert!(saves.count() <= 4);
}

#[test]
fn a_step_that_has_left_the_history_still_counts_after_a_restart() {
    let mut story = Story::new(Settings { history_jobs: 1, ..Settings::default() });
    let (early, late) = (story.submit(job(1, 0)), story.submit(after(&[JobId(1)])));
    story.cluster.set_paused(story.now, late, true).unwrap();
    let last = story.submit(after(&[early, late]));
    story.submit(job(1, 0));
    story.exit_all(0);
    story.restart();
    assert!(story.cluster.job(early).is_none());
    assert_eq!(story.why(last).blocked_by, [late]);
    story.cluster.set_paused(story.now, late, false).unwrap();
    story.step();
    story.exit_all(0);
    assert_eq!(story.why(last).reason, "running");
}

#[test]
fn retries_back_off_up_to_a_minute_and_a_restart_keeps_the_pause() {
    let mut story = Story::new(Settings::default());
    let id = story.submit(job(1, 8));
    for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
        story.exit_all(1);
        if seconds == 8 {
            story.restart();
        }
        story.now = story.now + Span(seconds * 1000 - 1);
        story.step();
        assert_eq!((story.running.len(), &*story.why(id).reason), (0, "between-attempts"));
        story.now = story.now + Span(1);
        story.step();
        assert_eq!(story.running.len(), 1);
    }
    story.exit_all(1);
    assert_eq!(story.why(id).reason, "exit-status");
}

#[test]
fn only_an_administrator_lengthens_a_limit_that_a_hold_counts_on() {
    let mut story = Story::new(Settings::default());
    let short = story.submit(Submission { time_limit: Some(Span::minutes(1)), ..job(1, 0) });
    let large = story.submit(job(64, 0));
    assert_eq!(story.why(large).expected_start.unwrap().at, Time(60_000));
    let longer = Update { time_limit: Some(Span::hours(1)), ..Update::default() };
    let refused = story.cluster.update(story.now, short, longer.clone()).unwrap_err();
    assert_eq!(refused.code, "limit-is-fixed");
    story.cluster.update(story.now, short, Update { may_delay_others: true, ..longer }).unwrap();
    story.step();
    assert_eq!(story.why(large).expected_start.unwrap().at, Time(3_600_000));
}
