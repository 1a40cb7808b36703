//! Notices when jobs start, get findings and end, for the counters and the webhook.

pub mod metrics;
pub mod webhook;

use std::collections::HashMap;

use creel_api::{Notice, NoticeEvent};
use creel_control::{Cluster, JobRecord, Write};
use creel_types::{Finding, JobId, Severity, Time, printable};
use metrics::Counters;
use webhook::Webhook;

use crate::state::State;

pub struct Monitor {
    pub counters: Counters,
    pub webhook: Option<Webhook>,
    /// What is no longer news, about each job that has not settled.
    known: HashMap<JobId, Known>,
}

#[derive(Default)]
struct Known {
    started: bool,
    findings: Vec<String>,
}

impl Known {
    /// Whether the job has just started, and its new findings.
    fn learn<'a>(&mut self, record: &'a JobRecord) -> (bool, Vec<&'a Finding>) {
        let fresh = record.findings.iter().filter(|it| !self.findings.contains(&it.code));
        let fresh: Vec<_> = fresh.collect();
        self.findings.extend(fresh.iter().map(|finding| finding.code.clone()));
        let had_started = std::mem::replace(&mut self.started, record.started.is_some());
        (self.started && !had_started, fresh)
    }
}

impl Monitor {
    /// What happened before this term was told then.
    pub fn new(cluster: &Cluster) -> Self {
        let mut known = HashMap::<_, Known>::new();
        for job in cluster.jobs().filter(|job| !job.is_settled()) {
            known.entry(job.record.id).or_default().learn(&job.record);
        }
        Self { counters: Counters::new(), webhook: None, known }
    }
}

impl State {
    /// Reads the news out of one step's writes. The webhook hears it once they are durable.
    pub fn observe(&mut self, now: Time, writes: &[Write]) {
        let mut notices = Vec::new();
        for write in writes {
            let (id, has_settled) = match write {
                Write::Job(record) => (record.id, false),
                Write::Settled { job, .. } => (*job, true),
                _ => continue,
            };
            let job = self.cluster.job(id).filter(|job| job.is_settled() == has_settled);
            let Some(record) = job.map(|job| &job.record) else { continue };
            let Monitor { counters, webhook, known } = &mut self.monitor;
            let (has_started, findings) = known.entry(id).or_default().learn(record);
            if has_started {
                counters.count_start(record);
            }
            findings.iter().for_each(|finding| counters.count_finding(finding));
            if has_settled {
                counters.count_end(record);
                known.remove(&id);
            }
            if webhook.is_some() {
                let critical = findings.into_iter().filter(|it| it.severity == Severity::Critical);
                let found = critical.map(|it| NoticeEvent::CriticalFinding { finding: it.clone() });
                let why = has_settled.then(|| self.why_of(now, id).ok()).flatten();
                let events = found.chain(why.map(|why| NoticeEvent::JobEnded { why }));
                notices.extend(events.filter_map(|event| self.notice(now, id, event)));
            }
        }
        if let Some(webhook) = self.monitor.webhook.clone().filter(|_| !notices.is_empty()) {
            self.after_commit(move || notices.into_iter().for_each(|it| webhook.send(it)));
        }
    }

    fn notice(&self, now: Time, id: JobId, event: NoticeEvent) -> Option<Notice> {
        let job = self.view_of(now, id).ok()?;
        let (what, message) = match &event {
            NoticeEvent::JobEnded { why } => (job.state.as_str(), &why.message),
            NoticeEvent::CriticalFinding { finding } => (finding.code.as_str(), &finding.message),
        };
        let text = format!("Job {} ({}), {what}: {}", job.id, job.name, message.replace('\n', " "));
        // Chat services read `<!channel>` and `@all` as mentions.
        let text = printable(&text).replace('<', "‹").replace('>', "›").replace('@', "＠");
        Some(Notice { text, url: format!("{}/#/jobs/{}", self.site.url, job.id), job, event })
    }
}
