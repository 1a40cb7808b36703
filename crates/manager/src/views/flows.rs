//! Dependencies and sweeps, in the HTTP API's terms.

use creel_api as api;
use creel_control::{Container, Job};
use creel_types::JobId;

use super::View;

pub fn flow(job: &Job) -> api::JobFlow {
    let (record, mut shown) = (&job.record, api::JobFlow::default());
    let is_live = record.outcome.is_none();
    shown.paused = is_live && record.standing.is_paused;
    shown.waits_for = job.steps_left();
    shown.max_running = record.submission.flow.max_running;
    shown.rerun_of = record.submission.flow.rerun_of.map(|id| id.to_string());
    shown.progress = job.copy_progress();
    shown
}

/// All but the command, which the books do not have.
pub fn facts<'a>(
    view: View,
    job: &Job,
    containers: impl Iterator<Item = &'a Container>,
) -> api::JobFacts {
    let step = |&id: &JobId| {
        let record = view.cluster.job(id).map(|step| &step.record);
        api::Step {
            id: view.job_name(id),
            name: record.map(|it| it.submission.name.clone()),
            state: record.map(|it| it.state()),
        }
    };
    let (flow, mut facts) = (&job.record.submission.flow, api::JobFacts::default());
    facts.after = flow.after.iter().map(step).collect();
    facts.after_any = flow.after_any.iter().map(step).collect();
    facts.image = job.record.submission.image().map(|reference| {
        let pin = job.record.submission.pinned_images().find(|pin| pin.0 == reference);
        api::image::JobImage::new(reference.into(), pin.map(|(_, digest)| digest.into()))
    });
    facts.indices = flow.part.as_ref().map(|part| part.indices.clone());
    if job.copy_progress().is_some() {
        facts.failed_indices =
            Some(job.record.failed_copies(containers)).filter(|it| !it.is_empty());
    }
    facts
}
