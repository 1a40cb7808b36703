//! Reports as people read them.

mod charts;
mod html;
pub mod terminal;

use creel_types::{Severity, counted};

use crate::Report;
use crate::diagnose::CANNOT_TELL;

impl Report {
    /// What was read, in a line or two.
    fn overview(&self) -> Vec<String> {
        let app = self.app.as_ref().map(|app| {
            let version = app
                .spark_version
                .as_ref()
                .map(|version| format!(", Spark {version}"))
                .unwrap_or_default();
            let name = app.name.as_deref().unwrap_or("Application");
            let tasks = counted(app.tasks_ended, "task");
            format!(
                "{name}{version}: {tasks} ended, {} failed, in {}",
                app.tasks_failed,
                self.case.run.length()
            )
        });
        let gc = self.gc.as_ref().map(|gc| {
            format!("GC: {}, {:.2}s in all", counted(gc.pauses, "pause"), gc.pause_total_s)
        });
        app.into_iter().chain(gc).collect()
    }

    /// The verdict on a job with no finding above advice.
    fn all_clear(&self) -> Option<&'static str> {
        match self.worst() {
            None => Some("Nothing wrong."),
            Some(Severity::Info)
                if self.findings.iter().all(|finding| finding.code != CANNOT_TELL) =>
            {
                Some("Nothing wrong, but note:")
            }
            _ => None,
        }
    }
}
