//! Writes a Spark event log in a few lines, and reads reports.

use creel_doctor::{Inputs, Report};
use creel_types::{Finding, Severity};
use serde_json::{Value, json};

const START_MS: u64 = 1_700_000_000_000;

pub fn diagnose(files: &[(&str, &str)]) -> Report {
    let mut inputs = Inputs::default();
    for (name, text) in files {
        inputs.read(name, text.as_bytes()).unwrap();
    }
    inputs.diagnose()
}

pub fn codes(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.code.as_str()).collect()
}

pub fn is_healthy(report: &Report) -> bool {
    report.worst().is_none_or(|worst| worst == Severity::Info)
}

/// Asserts that the finding's text holds each phrase.
#[track_caller]
pub fn assert_says(finding: &Finding, phrases: &[&str]) {
    let text = format!("{}\n{}\n{}", finding.message, finding.evidence.join("\n"), finding.fix);
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

/// One application with one job of one stage. Times are seconds from its start.
#[derive(Default)]
pub struct Story {
    pub text: String,
    tasks: u64,
}

fn at(second: f64) -> u64 {
    START_MS + (second * 1000.0) as u64
}

impl Story {
    /// `settings` is `key=value` pairs without `spark.`, with spaces between.
    pub fn new(version: &str, settings: &str) -> Self {
        let pairs = settings.split_whitespace().filter_map(|pair| pair.split_once('='));
        let settings: Value = pairs.map(|(key, value)| (format!("spark.{key}"), value)).collect();
        Self::default()
            .event("LogStart", json!({"Spark Version": version}))
            .event("EnvironmentUpdate", json!({"Spark Properties": settings}))
            .event("ApplicationStart", json!({"App Name": "story", "Timestamp": at(0.0)}))
    }

    pub fn event(mut self, name: &str, mut fields: Value) -> Self {
        fields["Event"] = format!("SparkListener{name}").into();
        self.text += &format!("{fields}\n");
        self
    }

    pub fn executor(self, second: f64, id: u32, cores: u32) -> Self {
        let fields = json!({"Timestamp": at(second), "Executor ID": id.to_string(), "Executor Info": {"Total Cores": cores}});
        self.event("ExecutorAdded", fields)
    }

    pub fn executor_lost(self, second: f64, id: u32, reason: &str) -> Self {
        self.event("ExecutorRemoved", json!({"Timestamp": at(second), "Executor ID": id.to_string(), "Removed Reason": reason}))
    }

    pub fn stage(self, second: f64, tasks: u64) -> Self {
        let info = json!({"Stage Name": "sum at Job.scala:7", "Number of Tasks": tasks, "Submission Time": at(second)});
        self.event("JobStart", json!({"Submission Time": at(second)}))
            .event("StageSubmitted", json!({"Stage Info": info}))
    }

    fn task_info(&mut self, from: f64, to: f64) -> Value {
        self.tasks += 1;
        json!({"Task ID": self.tasks, "Index": self.tasks, "Executor ID": "1", "Launch Time": at(from), "Finish Time": at(to)})
    }

    pub fn tasks(self, count: u64, from: f64, to: f64, metrics: Value) -> Self {
        (0..count).fold(self, |mut story, _| {
            let info = story.task_info(from, to);
            story.event("TaskEnd", json!({"Task End Reason": {"Reason": "Success"}, "Task Info": info, "Task Metrics": metrics}))
        })
    }

    pub fn open_tasks(self, count: u64, from: f64) -> Self {
        (0..count).fold(self, |mut story, _| {
            let info = story.task_info(from, from);
            story.event("TaskStart", json!({"Task Info": info}))
        })
    }

    pub fn task_throws(mut self, second: f64, trace: &str) -> Self {
        let info = self.task_info(second, second);
        let reason = json!({"Reason": "ExceptionFailure", "Full Stack Trace": trace});
        self.event("TaskEnd", json!({"Task End Reason": reason, "Task Info": info}))
    }

    pub fn fails(self, second: f64, message: &str) -> Self {
        let result = json!({"Exception": {"Message": message}});
        self.event("JobEnd", json!({"Completion Time": at(second), "Job Result": result}))
            .ends(second)
    }

    pub fn succeeds(self, second: f64) -> Self {
        self.event("JobEnd", json!({"Completion Time": at(second)})).ends(second)
    }

    pub fn ends(self, second: f64) -> Self {
        self.event("ApplicationEnd", json!({"Timestamp": at(second)}))
    }

    pub fn diagnose(&self) -> Report {
        diagnose(&[("events", &self.text)])
    }
}
