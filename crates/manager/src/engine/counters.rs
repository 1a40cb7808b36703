//! What has happened since the term began, counted for Prometheus.

use creel_control::JobRecord;
use creel_types::{Finding, JobState};
use prometheus::{CounterVec, Histogram, HistogramOpts, Opts};

const WAIT_BUCKETS: [f64; 9] = [0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0];
const STEP_BUCKETS: [f64; 6] = [0.0001, 0.001, 0.01, 0.1, 1.0, 10.0];
/// These begin at zero, or Prometheus would not see the first as an increase.
pub const ALERTING_FINDINGS: [&str; 4] =
    [Finding::OUT_OF_MEMORY, Finding::KILLED_FOR_MEMORY, Finding::GC_THRASH, Finding::STALL];
pub const WELL_FORMED: &str = "the metrics' names and buckets are fixed and valid";

pub struct Counters {
    pub ended: CounterVec,
    pub findings: CounterVec,
    pub waits: Histogram,
    pub steps: Histogram,
}

pub fn counter(name: &str, help: &str, labels: &[&str]) -> CounterVec {
    CounterVec::new(Opts::new(name, help), labels).expect(WELL_FORMED)
}

fn histogram(name: &str, help: &str, buckets: &[f64]) -> Histogram {
    Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets.into())).expect(WELL_FORMED)
}

impl Default for Counters {
    fn default() -> Self {
        let counters = Self {
            ended: counter("jobs_ended_total", "Jobs that have ended.", &["state"]),
            findings: counter("findings_total", "Findings, once for each job and code.", &["code"]),
            waits: histogram("job_wait_seconds", "From submission to start.", &WAIT_BUCKETS),
            steps: histogram("step_seconds", "One round of scheduling.", &STEP_BUCKETS),
        };
        for state in JobState::ALL.into_iter().filter(|state| state.has_ended()) {
            counters.ended.with_label_values(&[state.as_str()]);
        }
        for code in ALERTING_FINDINGS {
            counters.findings.with_label_values(&[code]);
        }
        counters
    }
}

impl Counters {
    pub fn count_start(&self, job: &JobRecord) {
        self.waits.observe((job.started.unwrap_or(job.submitted) - job.eligible()).as_seconds());
    }

    pub fn count_finding(&self, finding: &Finding) {
        self.findings.with_label_values(&[&finding.code]).inc();
    }

    pub fn count_end(&self, job: &JobRecord) {
        self.ended.with_label_values(&[job.state().as_str()]).inc();
    }
}
