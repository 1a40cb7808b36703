//! The flags of `creel run` that say when a job runs, which of its copies, and whom it tells.

use creel_api::image::Image;
use creel_api::{JobOptions, JobWebhook, NewJob, Submission};
use creel_types::Indices;

use crate::commands::webhooks::Occasion;

#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct Flow {
    /// Wait until these jobs have succeeded, and fail if one does not
    #[arg(long, value_name = "JOB[,JOB…]", value_parser = jobs)]
    after: Vec<Jobs>,
    /// Wait until these jobs have ended, in any way
    #[arg(long, value_name = "JOB[,JOB…]", value_parser = jobs)]
    after_any: Vec<Jobs>,
    /// Run at most so many copies at once
    #[arg(long, value_name = "COUNT")]
    max_running: Option<u32>,
    /// Run only the copies with these indices, such as 3,7-9
    #[arg(long, value_name = "LIST")]
    indices: Option<Indices>,
    /// If you have a job with this key already, take that one and start no other
    #[arg(long, visible_alias = "idempotency-key")]
    key: Option<String>,
    /// Post JSON here when the job ends or gets a critical finding; the operator must allow it
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// What that is told of [default: end]
    #[arg(long, value_name = "OCCASION", requires = "webhook")]
    webhook_on: Option<Occasion>,
}

#[derive(Clone, PartialEq)]
struct Jobs(Vec<String>);

/// An empty list is most likely a variable that a failed submission left empty.
fn jobs(text: &str) -> Result<Jobs, &'static str> {
    let names = text.split(|it: char| it == ',' || it == ':' || it.is_whitespace());
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()).map(String::from));
    let has_gap = text.split(',').any(|part| part.trim().is_empty());
    if has_gap || names.is_empty() { Err("a job's number is missing") } else { Ok(Jobs(names)) }
}

impl Flow {
    /// `None` if the plain route, which every manager has, will do.
    pub fn submission(
        self,
        job: &NewJob,
        options: &JobOptions,
        image: Option<Image>,
    ) -> Option<Submission> {
        if self == Self::default() && image.is_none() {
            return None;
        }
        let all = |lists: Vec<Jobs>| lists.into_iter().flat_map(|list| list.0).collect();
        let only_failures = self.webhook_on == Some(Occasion::Failure);
        let mut wanted = Submission::default();
        (wanted.job, wanted.key) = (job.clone(), self.key);
        (wanted.after, wanted.after_any) = (all(self.after), all(self.after_any));
        (wanted.max_running, wanted.indices) = (self.max_running, self.indices);
        (wanted.stall_after_ms, wanted.right_size) = (options.stall_after_ms, options.right_size);
        wanted.image = image;
        wanted.webhook = self.webhook.map(|url| JobWebhook { url, only_failures });
        Some(wanted)
    }
}
