//! Removes the files that containers and jobs leave behind.

use std::fs;
use std::path::PathBuf;

use creel_types::{ContainerId, JobId};

use super::{Done, Node};
use crate::spark_shuffle::is_server;
use crate::staging::Staging;

impl Node {
    pub(super) fn sweep_container(&mut self, container: ContainerId) {
        self.remove(vec![self.folder.container(container), self.folder.bundle(container)]);
        self.sweep_if_over(container.job);
    }

    pub(super) fn end_job(&mut self, job: JobId) {
        self.drop_shuffle_server(job);
        self.ended_jobs.insert(job);
        self.sweep_if_over(job);
    }

    fn sweep_if_over(&mut self, job: JobId) {
        let is_over = self.containers_of(job).next().is_none() && self.ended_jobs.remove(&job);
        self.launcher.images.iter().filter(|_| is_over).for_each(|images| images.forget(job));
        if !is_over || !self.folder.job(job).exists() {
            return;
        }
        let launcher = self.launcher.clone();
        self.tasks.spawn(async move {
            launcher.classes.follow(job).await;
            Done::Nothing
        });
        let (folder, launcher) = (self.folder.clone(), self.launcher.clone());
        self.tasks.spawn_blocking(move || {
            let had_pins = launcher.cache.is_pinned_by(job);
            Staging::clear(&folder, job);
            remove_all(launcher.disks.scratch(job).into_iter().chain([folder.job(job)]));
            had_pins.then(|| launcher.cache.trim());
            if let Some(images) = launcher.images.as_ref().filter(|_| had_pins) {
                images.registrar.tell_kept();
            }
            Done::Nothing
        });
    }

    /// Ends the jobs too, in case the node was away when they ended.
    pub(super) fn forget(&mut self, jobs: &[JobId]) {
        jobs.iter().for_each(|&job| self.end_job(job));
        self.remove(jobs.iter().map(|&job| self.folder.job_logs(job)).collect());
    }

    /// For numbers that now name other jobs, which must not be given the old ones' files. This has
    /// to be over before the first launch.
    pub(super) fn sweep_now(&mut self, is_stale: impl Fn(JobId) -> bool) {
        let is_idle = |job| self.containers_of(job).all(is_server);
        for job in Vec::from_iter(self.folder.jobs().filter(|&job| is_stale(job) && is_idle(job))) {
            self.drop_shuffle_server(job);
            self.launcher.images.iter().for_each(|images| images.forget(job));
            remove_all(self.launcher.disks.scratch(job));
            remove_all([self.folder.job_logs(job), self.folder.job(job)]);
        }
    }

    pub(super) fn containers_of(&self, job: JobId) -> impl Iterator<Item = ContainerId> {
        let first = ContainerId { job, attempt: 0, epoch: 0, number: 0 };
        self.slots.range(first..).map(|(&id, _)| id).take_while(move |id| id.job == job)
    }

    fn remove(&mut self, mut folders: Vec<PathBuf>) {
        // Most native containers make none, and a look is cheaper than a thread.
        folders.retain(|folder| folder.exists());
        if !folders.is_empty() {
            self.tasks.spawn_blocking(move || {
                remove_all(folders);
                Done::Nothing
            });
        }
    }
}

fn remove_all(folders: impl IntoIterator<Item = PathBuf>) {
    folders.into_iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
}
