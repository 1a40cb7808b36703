//! What the engine's thread owns: the cluster, and what it takes to carry out its effects.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_api::link::{self, Program, ToAgent};
use creel_control::{Cluster, Effect, Job, Outbox, Refused, Submission, Terms, Write};
use creel_types::{JobId, Time};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;

use crate::access::Caller;
use crate::archive::Chore;
use crate::history::History;
use crate::links::{Link, Links};
use crate::monitor::Monitor;
use crate::store::writer::{Deferred, Writer};
use crate::store::{Change, LARGEST_VALUE, records};
use crate::term::Site;
use crate::watchers::Watcher;

pub struct State {
    pub cluster: Cluster,
    pub site: Arc<Site>,
    pub links: Links,
    pub monitor: Monitor,
    pub archive_chores: Option<mpsc::UnboundedSender<Chore>>,
    /// What each job that has not settled runs.
    programs: BTreeMap<JobId, Program>,
    pub watchers: FxHashMap<JobId, Vec<Box<dyn Watcher>>>,
    changes: Vec<Change>,
    deferred: Vec<Deferred>,
    pub history: History,
}

impl State {
    pub fn new(cluster: Cluster, site: Arc<Site>, programs: BTreeMap<JobId, Program>) -> Self {
        Self {
            monitor: Monitor::new(&cluster),
            cluster,
            site,
            programs,
            links: Links::default(),
            archive_chores: None,
            watchers: FxHashMap::default(),
            changes: Vec::new(),
            deferred: Vec::new(),
            history: History::default(),
        }
    }

    pub fn submit(
        &mut self,
        now: Time,
        id: JobId,
        submission: Submission,
        program: Option<Program>,
    ) -> Result<(), Refused> {
        let stored = records::program(id, program.as_ref());
        if stored.size() > LARGEST_VALUE {
            let message = format!(
                "a job's command and environment take at most {LARGEST_VALUE} bytes; pass the rest in a file"
            );
            return Err(Refused::new("too-large-a-request", message));
        }
        self.cluster.submit(now, id, submission)?;
        self.save(stored);
        self.programs.extend(program.map(|program| (id, program)));
        Ok(())
    }

    pub fn job(&self, id: JobId) -> Result<&Job, Refused> {
        self.cluster.job(id).ok_or_else(|| no_such_job(&id.to_string()))
    }

    /// A job that the caller may kill, change, or read the logs of.
    pub fn job_of(&self, caller: &Caller, groups: &[String], id: JobId) -> Result<&Job, Refused> {
        let job = self.job(id)?;
        let owner = &job.record.submission.user;
        if caller.is_admin()
            || caller.user == *owner
            || self.cluster.scheduler().administers(&caller.user, groups, id)
        {
            return Ok(job);
        }
        Err(Refused::new(
            "forbidden",
            format!("job {id} is {owner}'s; only its owner or an administrator may do that"),
        ))
    }

    pub fn kill(
        &mut self,
        now: Time,
        caller: &Caller,
        groups: &[String],
        id: JobId,
        note: &str,
    ) -> Result<(), Refused> {
        self.job_of(caller, groups, id)?;
        self.cluster.kill(now, id, format!("{} killed it. {note}", caller.user).trim_end().into());
        Ok(())
    }

    pub fn save(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub fn after_commit(&mut self, deferred: impl FnOnce() + Send + 'static) {
        self.deferred.push(Box::new(deferred));
    }

    pub fn checkpoint(&mut self, now: Time) {
        self.cluster.checkpoint(now);
        self.drop_abandoned_watchers();
    }

    /// Schedules, and hands the writer all that has come of this turn.
    pub fn step(&mut self, now: Time, writer: &Writer) {
        let outbox =
            self.monitor.counters.steps.observe_closure_duration(|| self.cluster.step(now));
        let Outbox { mut writes, mut effects, changed } = outbox;
        self.history.take_from(now, &mut writes, &mut effects);
        self.observe(now, &writes);
        let mut messages = Vec::with_capacity(effects.len());
        messages.extend(effects.into_iter().filter_map(|effect| self.message_for(effect)));
        let mut forgotten = Vec::new();
        for write in &writes {
            match *write {
                Write::Settled { job, .. } => {
                    self.programs.remove(&job);
                    self.archive_later(Chore::Gather(job));
                }
                Write::ForgetJob(job) => {
                    forgotten.push(job);
                    self.archive_later(Chore::Forget(job));
                }
                _ => {}
            }
        }
        if !forgotten.is_empty() {
            messages.extend(
                self.links.values().map(|link| (link.clone(), ToAgent::Forget(forgotten.clone()))),
            );
        }
        if !messages.is_empty() {
            self.after_commit(|| {
                messages.into_iter().for_each(|(link, message)| link.send(message))
            });
        }
        // After the messages, so that a node knows of a grant before its master does.
        changed.into_iter().for_each(|job| self.wake_watchers(now, job));
        self.commit(now, writes, writer);
    }

    /// History goes with any other write, and by itself only once it is due.
    fn commit(&mut self, now: Time, mut writes: Vec<Write>, writer: &Writer) {
        if !(self.changes.is_empty() && writes.is_empty()) {
            let (history, acknowledge) = self.history.drain(&self.links);
            writes.splice(..0, history);
            self.deferred.push(acknowledge);
        } else if self.history.due().is_some_and(|due| due <= now) {
            let (history, acknowledge) = self.history.drain(&self.links);
            writer.commit_aside(history, vec![acknowledge]);
        }
        if !(self.changes.is_empty() && writes.is_empty() && self.deferred.is_empty()) {
            writer.commit(
                std::mem::take(&mut self.changes),
                writes,
                std::mem::take(&mut self.deferred),
            );
        }
    }

    fn archive_later(&mut self, chore: Chore) {
        if let Some(chores) = self.archive_chores.clone() {
            self.after_commit(move || chores.send(chore).unwrap_or(()));
        }
    }

    fn message_for(&self, effect: Effect) -> Option<(Arc<Link>, ToAgent)> {
        let (node, message) = match effect {
            Effect::Launch { node, terms, copy, gang_hosts } => {
                let program = self.program_for(&terms, copy, gang_hosts.as_deref())?;
                (node, ToAgent::Launch(self.grant(terms)?, program))
            }
            Effect::Reserve { node, terms } => (node, ToAgent::Reserve(self.grant(terms)?)),
            Effect::Stop { node, container, grace } => (node, ToAgent::Stop { container, grace }),
            Effect::Acknowledge { .. } => unreachable!("the history takes those"),
            Effect::CleanUp { node, job } => (node, ToAgent::JobEnded(job)),
        };
        Some((self.links.get(&node)?.clone(), message))
    }

    fn grant(
        &self,
        Terms { container, resources, extra_heap, end_thrash }: Terms,
    ) -> Option<link::Grant> {
        let Submission { user, end_stalls, .. } =
            &self.cluster.job(container.job)?.record.submission;
        let resources = resources.as_ref().clone();
        Some(link::Grant {
            container,
            user: user.clone(),
            resources,
            extra_heap,
            end_thrash,
            end_stalls: *end_stalls,
        })
    }

    fn program_for(
        &self,
        terms: &Terms,
        copy: Option<u32>,
        gang_hosts: Option<&[String]>,
    ) -> Option<Program> {
        let id = terms.container;
        let record = &self.cluster.job(id.job)?.record;
        let mut program = self.programs.get(&id.job)?.clone();
        match &mut program {
            Program::Yarn(context) => {
                *context = crate::yarn::master_context(&self.site, context, record)?
            }
            Program::Native { environment, .. } => {
                let mut set =
                    |name: &str, value: String| environment.insert(format!("CREEL_{name}"), value);
                set("JOB", id.job.to_string());
                set("INDEX", copy?.to_string());
                set("COUNT", record.submission.work.members()?.0.to_string());
                set("MEMORY_MB", terms.resources.memory.0.to_string());
                set("CORES", terms.resources.cpu.as_cores().to_string());
                gang_hosts.map(|hosts| set("GANG_HOSTS", hosts.join(",")));
            }
        }
        Some(program)
    }
}

pub fn no_such_job(id: &str) -> Refused {
    Refused::new(
        "not-found",
        format!("there is no job {id}; `creel jobs` lists those that are known"),
    )
}
