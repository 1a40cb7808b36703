//! Reservations, remembered sizes and waste, in the HTTP API's terms.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use creel_api as api;
use creel_control::{Cause, Container, Identity, Job, Remembered, Role, Savings, Sizing};
use creel_types::{Mebibytes, Time};

use super::View;

const MOST_NOTABLE: usize = 50;

pub fn job(view: View, job: &Job) -> api::SizedJob {
    let shown = |Sizing { request, loan, lent, savings, .. }| api::JobSizing {
        request_mb: request,
        reservation_mb: loan.reserved,
        heap_mb: loan.heap,
        lent_mb: lent,
        saved_mb_s: savings.saved_mb_ms / 1000,
        lost_mb_s: savings.lost_mb_ms / 1000,
        raised: savings.raised,
        stopped: savings.stopped,
    };
    let sizing = view.cluster.sizing(view.now, job).map(shown);
    api::SizedJob {
        job: view.job_view(job),
        flow: super::flows::flow(job),
        sizing,
        notes: Vec::new(),
    }
}

pub fn container(view: View, container: &Container) -> api::SizedContainer {
    let reserved_mb = container.loan().map(|_| container.reserved());
    api::SizedContainer {
        container: view.container_view(container),
        reserved_mb,
        executor: container.executor,
        failed: container.has_failed(),
    }
}

pub fn notable<'a>(
    view: View,
    all: impl Iterator<Item = &'a Container> + Clone,
) -> Vec<api::SizedContainer> {
    let mut found = Vec::from_iter(all.clone().filter(|it| it.has_failed()));
    // As the findings go: the latest lack of memory, and the first of any other failure.
    found.sort_by_key(|it| {
        let end = it.end.as_deref().filter(|end| matches!(end.cause, Cause::OutOfMemory { .. }));
        Reverse(end.map(|end| end.at))
    });
    if found.is_empty() {
        let measured = all.filter(|it| it.peak_memory() > Mebibytes::ZERO);
        found.extend(measured.max_by_key(|it| (it.timeline().len() > 1, it.fullness())));
    }
    found.into_iter().take(MOST_NOTABLE).map(|it| container(view, it)).collect()
}

pub fn remembered(Remembered { identity, profile, .. }: &Remembered) -> api::RememberedSize {
    let Identity { user, name, command, master, asked, .. } = Identity::clone(identity);
    let grown_mb = profile.growth().map(|growth| growth.memory);
    let loan = profile.loan(grown_mb.unwrap_or(asked));
    api::RememberedSize {
        user,
        name,
        command,
        master,
        asked_mb: asked,
        peaks_mb: profile.peaks().collect(),
        grown_mb,
        reservation_mb: loan.reserved,
        heap_mb: loan.heap,
    }
}

/// In milliseconds, or many short jobs would each round down to little.
#[derive(Clone, Copy, Default)]
struct Sum {
    runs: u32,
    granted: u64,
    unused: u64,
    savings: Savings,
    peak: Mebibytes,
}

impl Sum {
    fn add(&mut self, now: Time, job: &Job) {
        let meters = job.meters(now);
        self.runs += 1;
        self.granted = self.granted.saturating_add(meters.granted_mb_ms);
        self.unused =
            self.unused.saturating_add(meters.granted_mb_ms.saturating_sub(meters.used_mb_ms));
        self.savings += job.savings(now);
        self.peak = self.peak.max(meters.peak_container);
    }

    fn meters(self) -> api::WasteMeters {
        api::WasteMeters {
            runs: self.runs,
            granted_mb_s: self.granted / 1000,
            unused_mb_s: self.unused / 1000,
            saved_mb_s: self.savings.saved_mb_ms / 1000,
            lost_mb_s: self.savings.lost_mb_ms / 1000,
        }
    }
}

/// A job whose use was never measured, as on a stock node, is left out.
pub fn waste(view: View, since: Option<Time>) -> api::Waste {
    let mut users = BTreeMap::<&str, Sum>::new();
    let mut jobs = BTreeMap::<Identity, (Sum, &Job)>::new();
    for job in view.cluster.jobs().filter(|job| job.record.meters.peak_container > Mebibytes::ZERO)
    {
        let (record, submission) = (&job.record, &job.record.submission);
        if record.finished().is_some_and(|at| Some(view.wall(at)) < since) {
            continue;
        }
        users.entry(&submission.user).or_default().add(view.now, job);
        let asked = submission.work.members().map(|(_, size)| size.memory).unwrap_or_default();
        let identity = Identity::of(submission, Role::Worker, asked);
        let (sum, latest) = jobs.entry(identity).or_insert((Sum::default(), job));
        sum.add(view.now, job);
        *latest = job;
    }
    let (mut users, mut jobs) = (Vec::from_iter(users), Vec::from_iter(jobs));
    users.sort_by_key(|(_, sum)| Reverse(sum.unused));
    jobs.sort_by_key(|(_, (sum, _))| Reverse(sum.unused));
    let user =
        |(user, sum): (&str, Sum)| api::UserWaste { user: user.into(), meters: sum.meters() };
    let job = |(identity, (sum, latest)): (Identity, (Sum, &Job))| api::JobWaste {
        ask_for: view.cluster.advice(&latest.record.submission),
        latest: view.job_name(latest.record.id),
        meters: sum.meters(),
        asked_mb: identity.asked,
        peak_mb: sum.peak,
        user: identity.user,
        name: identity.name,
    };
    api::Waste {
        users: users.into_iter().map(user).collect(),
        jobs: jobs.into_iter().map(job).collect(),
    }
}
