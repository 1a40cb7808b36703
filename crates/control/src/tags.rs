//! What a job's tags say about where it came from, and how it is to be placed, watched and retried.

use creel_types::{JobId, Span};

use crate::{JobRecord, Submission, Work};

impl Submission {
    /// The number of the native job in which this one was submitted.
    pub const LAUNCHER_TAG: &str = "creel-launcher";
    /// Marks a client-mode Spark job. Its value, if any, names the watcher of its driver.
    pub const DRIVER_TAG: &str = "creel-driver";
    /// How long work may wait before that is critical.
    pub const STALL_AFTER_TAG: &str = "stall-after";
    pub const END_STALLS_TAG: &str = "end-stalls";
    /// Each names one job that this one waits for.
    pub const AFTER_TAG: &str = "after";
    pub const AFTER_ANY_TAG: &str = "after-any";
    pub const RIGHT_SIZE_TAG: &str = "right-size";
    pub const NO_RIGHT_SIZE_TAG: &str = "no-right-size";
    /// A digest of the command of a job that was given no name.
    pub const COMMAND_TAG: &str = "creel-command";
    /// The label of its master's node, where that is not its workers'. Empty for none.
    pub const MASTER_LABEL_TAG: &str = "creel-master-label";
    /// A failed attempt counts for this long.
    pub const ATTEMPT_WINDOW_TAG: &str = "creel-attempt-window";
    /// Its running workers pass from one attempt to the next.
    pub const KEEP_WORKERS_TAG: &str = "creel-keep-containers";
    /// From its submission to its being killed.
    pub const LIFETIME_TAG: &str = "creel-lifetime";
    /// A capability that its workers' nodes must have.
    pub const NEEDS_TAG: &str = "creel-needs";
    /// The image of its copies, its workers or else its master. It runs only on nodes for images.
    pub const IMAGE_TAG: &str = "creel-image";
    /// A reference, and after a space the digest that it stands for in this job.
    pub const DIGEST_TAG: &str = "creel-image-digest";

    pub fn image(&self) -> Option<&str> {
        self.tag(Self::IMAGE_TAG)
    }

    /// Each reference that has been resolved, with its digest.
    pub fn pinned_images(&self) -> impl Iterator<Item = (&str, &str)> {
        let pins = self.tags.iter().map(|tag| parts(tag)).filter(|it| it.0 == Self::DIGEST_TAG);
        pins.filter_map(|(_, pin)| pin.rsplit_once(' '))
    }

    /// Replaces any tag of that name.
    pub fn set_tag(&mut self, name: &str, value: &str) {
        self.remove_tag(name);
        self.tags.push(if value.is_empty() { name.into() } else { format!("{name}={value}") });
    }

    pub fn set_span(&mut self, name: &str, span: Span) {
        self.set_tag(name, &format!("{}ms", span.0));
    }

    /// The value of `name=value` or `name:value`, which is empty for a bare name.
    pub(crate) fn tag(&self, name: &str) -> Option<&str> {
        let mut pairs = self.tags.iter().map(|tag| parts(tag));
        pairs.rfind(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub(crate) fn remove_tag(&mut self, name: &str) {
        self.tags.retain(|tag| !parts(tag).0.eq_ignore_ascii_case(name));
    }

    pub(crate) fn launcher(&self) -> Option<JobId> {
        self.tag(Self::LAUNCHER_TAG)?.parse().ok().map(JobId)
    }

    pub(crate) fn is_client_mode(&self) -> bool {
        let is_in_driver = self.work.is_unmanaged() && self.work.kind() == Work::SPARK;
        is_in_driver || self.tag(Self::DRIVER_TAG).is_some()
    }

    pub(crate) fn watcher(&self) -> Option<&str> {
        self.tag(Self::DRIVER_TAG).filter(|watcher| !watcher.is_empty())
    }

    pub(crate) fn stall_after(&self) -> Option<Span> {
        self.tag(Self::STALL_AFTER_TAG)?.parse().ok()
    }

    pub(crate) fn master_label(&self) -> Option<String> {
        let label = self.tag(Self::MASTER_LABEL_TAG).or(self.label.as_deref());
        label.filter(|label| !label.is_empty()).map(Into::into)
    }

    pub(crate) fn attempt_window(&self) -> Option<Span> {
        self.tag(Self::ATTEMPT_WINDOW_TAG)?.parse().ok()
    }

    pub(crate) fn keeps_workers(&self) -> bool {
        self.tag(Self::KEEP_WORKERS_TAG).is_some()
    }

    pub(crate) fn lifetime(&self) -> Option<Span> {
        self.tag(Self::LIFETIME_TAG)?.parse().ok()
    }

    pub(crate) fn needed_capability(&self) -> Option<&str> {
        self.tag(Self::NEEDS_TAG)
    }
}

fn parts(tag: &str) -> (&str, &str) {
    let (name, value) = tag.split_once(['=', ':']).unwrap_or((tag, ""));
    (name.trim(), value.trim())
}

impl JobRecord {
    /// The same user's native job that submitted this one, and was running when it did.
    pub fn launcher(&self) -> Option<JobId> {
        self.submission.launcher()
    }
}
