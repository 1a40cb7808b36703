//! The node's side of what it and the manager say about images.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use anyhow::{Result, bail};
use creel_api::link::extended::Report;
use creel_types::{JobId, Mebibytes};
use tokio::sync::mpsc::UnboundedSender;

use super::Wanted;
use crate::lock;

/// A question that is asked while the link is down is lost, so it is repeated.
const PAUSE: Duration = Duration::from_secs(2);
const TRIES: u32 = 150;
const MOST_LISTED: usize = 64;

pub struct Registrar {
    reports: UnboundedSender<Report>,
    askers: Mutex<BTreeMap<Wanted, mpsc::Sender<Option<String>>>>,
    /// References with their layers, the last used first.
    kept: Mutex<VecDeque<(String, Vec<PathBuf>)>>,
}

impl Registrar {
    pub fn new(reports: UnboundedSender<Report>) -> Self {
        Self { reports, askers: Mutex::default(), kept: Mutex::default() }
    }

    /// The digest that the reference stands for in the job, if it has one. It blocks.
    pub(super) fn ask(
        &self,
        job: JobId,
        reference: &str,
        found: Option<&str>,
    ) -> Result<Option<String>> {
        let (asker, answers) = mpsc::channel();
        lock(&self.askers).insert((job, reference.into()), asker);
        let ask_once = |_| {
            let (reference, found) = (reference.into(), found.map(Into::into));
            self.reports.send(Report::Resolve { job, reference, found }).ok()?;
            answers.recv_timeout(PAUSE).ok()
        };
        let answer = (0..TRIES).find_map(ask_once);
        lock(&self.askers).remove(&(job, reference.into()));
        match answer {
            Some(digest) => Ok(digest),
            None => bail!(
                "the manager does not say which digest it is; it is away, or too old for images"
            ),
        }
    }

    pub fn hear(&self, job: JobId, reference: String, digest: Option<String>) {
        lock(&self.askers).get(&(job, reference)).map(|asker| asker.send(digest));
    }

    pub(super) fn tell_progress(&self, job: JobId, progress: Option<(Mebibytes, Mebibytes)>) {
        let _ = self.reports.send(Report::Pulling(job, progress));
    }

    pub(super) fn note_kept(&self, reference: &str, layers: &[PathBuf]) {
        let mut kept = lock(&self.kept);
        let known = kept.iter().position(|it| it.0 == reference).and_then(|at| kept.remove(at));
        kept.push_front((reference.into(), layers.into()));
        kept.truncate(MOST_LISTED);
        drop(kept);
        if known.is_none_or(|known| known.1 != layers) {
            self.tell_kept();
        }
    }

    /// Lists the images that the cache still has whole.
    pub fn tell_kept(&self) {
        let mut kept = lock(&self.kept);
        if !kept.is_empty() {
            kept.retain(|(_, layers)| layers.iter().all(|layer| layer.exists()));
            let _ = self.reports.send(Report::Images(kept.iter().map(|it| it.0.clone()).collect()));
        }
    }
}
