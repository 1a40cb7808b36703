//! Notices when jobs start, get findings and end, for the counters and webhooks.

use std::collections::HashMap;
use std::sync::Arc;

use creel_api::{Notice, NoticeEvent};
use creel_control::{Cluster, JobRecord, Refused, Submission, Write};
use creel_types::{Finding, JobId, JobState, Severity, printable};
use tokio::sync::mpsc;

use super::Counters;
use crate::store::writer::Deferred;
use crate::store::{Change, records};
use crate::views::View;
use crate::webhook::{BACKLOG, Letter, Webhook, WebhookRules};

pub struct Monitor {
    pub counters: Arc<Counters>,
    webhook: Option<Webhook>,
    rules: WebhookRules,
    notices: mpsc::UnboundedSender<Letter>,
    next_number: u64,
    /// For each user's webhooks, and for the operator's.
    undelivered: HashMap<Option<String>, usize>,
    /// What is no longer news, about each job that has not settled.
    known: HashMap<JobId, Known>,
}

#[derive(Default)]
struct Known {
    started: bool,
    /// The worst severity of each code.
    findings: HashMap<String, Severity>,
}

/// A finding of a new code, or one that has become worse.
struct News<'a> {
    finding: &'a Finding,
    is_first: bool,
}

impl Known {
    /// Whether the job has just started, and the news among its findings.
    fn learn<'a>(&mut self, record: &'a JobRecord) -> (bool, Vec<News<'a>>) {
        let mut news = Vec::new();
        for finding in &record.findings {
            let known = self.findings.get(&finding.code).copied();
            if known.is_none_or(|worst| finding.severity < worst) {
                self.findings.insert(finding.code.clone(), finding.severity);
                news.push(News { finding, is_first: known.is_none() });
            }
        }
        let had_started = std::mem::replace(&mut self.started, record.started.is_some());
        (self.started && !had_started, news)
    }
}

impl Monitor {
    /// What happened before this term was told then, or is among the `stored` notices. Those come
    /// out of the receiver first, and new ones once they are durable.
    pub fn new(
        cluster: &Cluster,
        webhook: Option<Webhook>,
        rules: WebhookRules,
        stored: Vec<Letter>,
    ) -> (Self, mpsc::UnboundedReceiver<Letter>) {
        let mut known = HashMap::<_, Known>::new();
        for job in cluster.jobs().filter(|job| !job.is_settled()) {
            known.entry(job.record.id).or_default().learn(&job.record);
        }
        let (notices, receiver) = mpsc::unbounded_channel();
        let next_number = stored.last().map_or(0, |last| last.number + 1);
        let (counters, undelivered) = Default::default();
        let mut monitor =
            Self { counters, webhook, rules, notices, next_number, undelivered, known };
        for letter in stored {
            // The others stay stored, for a start with the flags that they were written under.
            if monitor.may_send(letter.address.as_deref()) {
                *monitor.undelivered.entry(letter.lane()).or_default() += 1;
                monitor.notices.send(letter).ok();
            }
        }
        (monitor, receiver)
    }

    pub fn check_webhook(&self, job: &Submission) -> Result<(), Refused> {
        job.flow.webhook.iter().try_for_each(|hook| self.rules.check(&hook.url).map(drop))
    }

    fn may_send(&self, address: Option<&str>) -> bool {
        address.map_or(self.webhook.is_some(), |address| self.rules.check(address).is_ok())
    }

    /// Reads the news out of one step's writes.
    pub fn observe(
        &mut self,
        view: View,
        writes: &[Write],
        changes: &mut Vec<Change>,
        deferred: &mut Vec<Deferred>,
    ) {
        for (notice, address) in self.news(view, writes) {
            let letter = Letter { number: self.next_number, notice, address };
            let may_send = self.may_send(letter.address.as_deref());
            let undelivered = self.undelivered.entry(letter.lane()).or_default();
            if *undelivered >= BACKLOG || !may_send {
                match (&letter.address, &self.webhook) {
                    (None, Some(webhook)) => webhook.count_dropped(),
                    _ => tracing::warn!(
                        job = letter.notice.job.id,
                        "a job's own webhook is far behind or no longer allowed, and misses a notice"
                    ),
                }
                continue;
            }
            *undelivered += 1;
            self.next_number += 1;
            changes.push(records::notice(&letter));
            let notices = self.notices.clone();
            deferred.push(Box::new(move || drop(notices.send(letter))));
        }
    }

    /// Gives what deletes it from the store.
    pub fn delivered(&mut self, letter: &Letter) -> Change {
        self.undelivered.entry(letter.lane()).and_modify(|count| *count -= 1);
        records::forget_notice(letter)
    }

    pub fn has_undelivered(&self) -> bool {
        self.undelivered.values().any(|&count| count > 0)
    }

    /// Each with the job's own address, unless it is for the operator.
    fn news(&mut self, view: View, writes: &[Write]) -> Vec<(Notice, Option<String>)> {
        let mut notices = Vec::new();
        for write in writes {
            let (id, has_settled) = match write {
                Write::Job(record) => (record.id, false),
                Write::Settled { job, .. } => (*job, true),
                _ => continue,
            };
            let job = view.cluster.job(id).filter(|job| job.is_settled() == has_settled);
            let Some(record) = job.map(|job| &job.record) else { continue };
            let (has_started, findings) = self.known.entry(id).or_default().learn(record);
            if has_started {
                self.counters.count_start(record);
            }
            let first = findings.iter().filter(|news| news.is_first);
            first.for_each(|news| self.counters.count_finding(news.finding));
            if has_settled {
                self.counters.count_end(record);
                self.known.remove(&id);
            }
            let own = record.submission.flow.webhook.iter();
            let own = own.map(|hook| (hook.only_failures, Some(&hook.url)));
            let operators = self.webhook.iter().map(|hook| (hook.only_failures, None));
            for (only_failures, address) in operators.chain(own) {
                let findings = findings.iter().map(|news| news.finding);
                let critical = findings.filter(|it| it.severity == Severity::Critical);
                let found = critical.map(|it| NoticeEvent::CriticalFinding { finding: it.clone() });
                let is_told =
                    has_settled && !(only_failures && record.state() == JobState::Succeeded);
                let why = is_told.then(|| view.cluster.why(view.now, id)).flatten();
                let ended = why.map(|why| NoticeEvent::JobEnded { why: view.why_view(why) });
                let told = found.chain(ended).filter_map(|event| notice(view, id, event));
                notices.extend(told.map(|notice| (notice, address.cloned())));
            }
        }
        notices
    }
}

fn notice(view: View, id: JobId, event: NoticeEvent) -> Option<Notice> {
    let job = view.job_view_of(id).ok()?;
    let (what, message) = match &event {
        NoticeEvent::JobEnded { why } => (job.state.as_str(), &why.message),
        NoticeEvent::CriticalFinding { finding } => (finding.code.as_str(), &finding.message),
    };
    let text = format!("Job {} ({}), {what}: {}", job.id, job.name, message.replace('\n', " "));
    // Chat services read `<!channel>` and `@all` as mentions.
    let text = printable(&text).replace('<', "‹").replace('>', "›").replace('@', "＠");
    Some(Notice { text, url: format!("{}/#/jobs/{}", view.site.url, job.id), job, event })
}
