//! The stored format: which key holds which record, as JSON.
//!
//! Moments are in cluster time, which `clock` relates to wall time.
//! A new field or key needs a default. Any other change needs a new [`FORMAT`] and a migration in [`load`].

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use creel_api::link::Program;
use creel_control::{ClockHistory, Container, Run, SizingWrite, Stored, StoredSizing, Write};
use creel_types::{ContainerId, JobId, Sample};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Change, Store};
use crate::site::access::{Secrets, TokenRecord};
use crate::site::acls::Acl;
use crate::site::clock::wall_time;
use crate::site::delegation::{Delegation, Edit, Name, SigningKey};
use crate::site::job_tokens::JobTokens;
use crate::webhook::Letter;

/// Format 1 had each worker by itself, which reads as a [`Run`] of one.
/// A reader of format 2 would start jobs that are paused or wait for others.
const FORMAT: u32 = 3;
/// A store that has this holds a cluster.
pub const FORMAT_KEY: &str = "format";
/// The fingerprint of the store that these records were written to.
pub const ORIGIN_KEY: &str = "origin";

/// Of the records under `sizing/`. Without this key, no release that has them has run here.
const SIZING_FORMAT_KEY: &str = "sizing/format";
const SIZING_FORMAT: u32 = 1;

pub struct Loaded {
    pub secrets: Secrets,
    pub tokens: Vec<TokenRecord>,
    pub rights: Rights,
    pub cluster: Stored,
    pub sizing: Option<StoredSizing>,
    pub programs: BTreeMap<JobId, Program>,
    pub clock: ClockHistory,
    /// Those that webhooks have yet to get, oldest first.
    pub notices: Vec<Letter>,
    /// These records were first written elsewhere, so the cluster may have gone on without them.
    pub is_copy: bool,
    /// Makes them this store's own. Commit it with what is done about `is_copy`.
    pub claim: Change,
}

/// What users have lent to their jobs and to each other.
pub struct Rights {
    pub keys: Vec<SigningKey>,
    pub delegations: Vec<Delegation>,
    pub acls: Vec<(JobId, Acl)>,
    pub job_tokens: Vec<(JobId, JobTokens)>,
}

/// What the store has of a job besides its record.
pub struct Remains {
    pub containers: Vec<Container>,
    pub timeline: Vec<Sample>,
}

/// Numbers are padded so that keys sort as they do.
fn job_key(kind: &str, job: JobId) -> String {
    format!("{kind}/{:010}/", job.0)
}

fn container_key(kind: &str, ContainerId { job, attempt, epoch, number }: ContainerId) -> String {
    format!("{}{attempt:05}.{epoch:05}.{number:07}", job_key(kind, job))
}

fn put(key: impl Into<String>, value: &impl Serialize) -> Change {
    Change::Put(key.into(), serde_json::to_string(value).expect("records are plain data"))
}

/// Every job has one of these until it settles, even a job whose master runs elsewhere.
pub fn program(job: JobId, program: Option<&Program>) -> Change {
    put(job_key("program", job), &(job, program))
}

/// What a native job ran, kept from when it settles so that it can be shown and run again.
pub fn command(job: JobId, program: &Program) -> Change {
    put(job_key("command", job), program)
}

pub fn read_command(store: &mut dyn Store, job: JobId) -> Result<Option<Program>> {
    Ok(read(store, &job_key("command", job))?.pop())
}

pub fn token(token: &TokenRecord) -> Change {
    put(format!("token/{:010}", token.id), token)
}

pub fn acl(job: JobId, acl: &Acl) -> Change {
    put(job_key("acl", job), &(job, acl))
}

/// `None` deletes them.
pub fn job_tokens(job: JobId, tokens: Option<&JobTokens>) -> Change {
    let key = job_key("renewal/v1", job);
    match tokens {
        Some(tokens) => put(key, &(job, tokens)),
        None => Change::Delete(key),
    }
}

pub fn delegation(edit: Edit) -> Change {
    fn set(key: String, value: Option<impl Serialize>) -> Change {
        match value {
            Some(value) => put(key, &value),
            None => Change::Delete(key),
        }
    }
    match edit {
        Edit::Token(Name::Asked(number), token) => set(format!("delegation/asked/{number}"), token),
        Edit::Token(Name::OfJob(job), token) => set(job_key("delegation/job", job), token),
        Edit::Key(id, key) => set(format!("signing-key/{id}"), key),
    }
}

pub fn clock(history: &ClockHistory) -> Change {
    put("clock", history)
}

pub fn notice(letter: &Letter) -> Change {
    put(notice_key(letter), letter)
}

pub fn forget_notice(letter: &Letter) -> Change {
    Change::Delete(notice_key(letter))
}

fn notice_key(letter: &Letter) -> String {
    format!("notice/{:020}", letter.number)
}

pub fn sizing(write: SizingWrite) -> Change {
    let profile_key = |number: u64| format!("sizing/profile/{number:020}");
    match write {
        SizingWrite::Profile(entry) => put(profile_key(entry.number), &entry),
        SizingWrite::ForgetProfile(number) => Change::Delete(profile_key(number)),
        SizingWrite::Job(job, statement) => put(job_key("sizing/job", job), &(job, statement)),
    }
}

/// Commit it with the first history that is stored.
pub fn sizing_format() -> Change {
    put(SIZING_FORMAT_KEY, &SIZING_FORMAT)
}

fn load_sizing(store: &mut dyn Store) -> Result<Option<StoredSizing>> {
    match read::<u32>(store, SIZING_FORMAT_KEY)?.pop() {
        None => Ok(None),
        Some(..=SIZING_FORMAT) => Ok(Some(StoredSizing {
            profiles: read(store, "sizing/profile/")?,
            jobs: read(store, "sizing/job/")?,
        })),
        Some(format) => {
            bail!("a newer Creel wrote these sizes (format {format}); upgrade this one")
        }
    }
}

pub fn encode(write: Write, changes: &mut Vec<Change>) {
    match write {
        Write::Counters(counters) => changes.push(put("counters", &counters)),
        Write::Job(job) => changes.push(put(job_key("job", job.id), &job)),
        Write::Container(container) => {
            changes.push(put(container_key("container", container.id), &container))
        }
        Write::Workers(runs) => changes
            .extend(runs.first().map(|run| put(container_key("workers", run.first.id), &runs))),
        Write::Settled { job, timeline } => {
            changes.push(Change::Delete(job_key("program", job)));
            changes
                .extend((!timeline.is_empty()).then(|| put(job_key("timeline", job), &timeline)));
        }
        Write::ForgetJob(job) => changes.extend(
            ["job", "container", "workers", "timeline", "acl", "sizing/job", "command"]
                .map(|kind| Change::DeletePrefix(job_key(kind, job))),
        ),
        Write::Node(node) => changes.push(put(format!("node/{}", node.info.name), &node)),
        Write::ForgetNode(name) => changes.push(Change::Delete(format!("node/{name}"))),
    }
}

fn read<T: DeserializeOwned>(store: &mut dyn Store, prefix: &str) -> Result<Vec<T>> {
    let decode = |(key, value): (String, String)| {
        serde_json::from_str(&value).with_context(|| format!("the stored {key} is damaged"))
    };
    store.scan(prefix)?.into_iter().map(decode).collect()
}

pub fn is_empty(store: &mut dyn Store) -> Result<bool> {
    Ok(store.scan(FORMAT_KEY)?.is_empty())
}

/// An empty store becomes a new cluster's.
pub fn load(store: &mut dyn Store) -> Result<Loaded> {
    match read::<u32>(store, FORMAT_KEY)?.pop() {
        Some(FORMAT) => {}
        Some(..FORMAT) => store.commit(&[put(FORMAT_KEY, &FORMAT)])?,
        Some(format) => bail!("a newer Creel wrote this state (format {format}); upgrade this one"),
        None => store.commit(&[
            put(FORMAT_KEY, &FORMAT),
            put("secrets", &Secrets::generate(wall_time())?),
        ])?,
    }
    let mut cluster = Stored {
        counters: read(store, "counters")?.pop().unwrap_or_default(),
        nodes: read(store, "node/")?,
        jobs: read(store, "job/")?,
        unsettled: BTreeMap::new(),
    };
    let mut programs = BTreeMap::new();
    for (job, program) in read::<(JobId, Option<Program>)>(store, "program/")? {
        programs.extend(program.map(|program| (job, program)));
        cluster.unsettled.insert(job, Vec::new());
    }
    for job in cluster.jobs.iter().filter(|job| job.started.is_some()) {
        if let Some(containers) = cluster.unsettled.get_mut(&job.id) {
            *containers = read(store, &job_key("container", job.id))?;
        }
    }
    let secrets = secrets(store)?.context("the state has lost its keys")?;
    let (origin, here) = (read::<Option<String>>(store, ORIGIN_KEY)?.pop(), store.fingerprint());
    Ok(Loaded {
        secrets,
        tokens: read(store, "token/")?,
        rights: Rights {
            keys: read(store, "signing-key/")?,
            delegations: read(store, "delegation/")?,
            acls: read(store, "acl/")?,
            job_tokens: read(store, "renewal/v1/")?,
        },
        cluster,
        sizing: load_sizing(store)?,
        programs,
        clock: read(store, "clock")?.pop().unwrap_or_default(),
        notices: read(store, "notice/")?,
        is_copy: origin.is_some_and(|origin| origin != here),
        claim: put(ORIGIN_KEY, &here),
    })
}

/// A standby may read these too.
pub fn secrets(store: &mut dyn Store) -> Result<Option<Secrets>> {
    Ok(read(store, "secrets")?.pop())
}

pub fn remains(store: &mut dyn Store, job: JobId) -> Result<Remains> {
    let timeline = read(store, &job_key("timeline", job))?.pop().unwrap_or_default();
    let mut containers: Vec<Container> = read(store, &job_key("container", job))?;
    let runs: Vec<Vec<Run>> = read(store, &job_key("workers", job))?;
    containers.extend(runs.iter().flatten().flat_map(Run::workers));
    containers.sort_by_key(|container| container.id);
    containers.dedup_by_key(|container| container.id);
    Ok(Remains { containers, timeline })
}

#[cfg(test)]
mod tests {
    use creel_types::Time;

    use super::*;
    use crate::store::Sqlite;

    const FIRST: &str = r#""id":"1.1.1.7","role":"worker","node":"a","resources":{"memory_mb":1024,"millicores":1000},
        "asked_memory":1024,"extra_heap":0,"granted":10,"started":null,"has_output":true,"usage":null,
        "end":{"at":20,"cause":{"exited":{"code":0}},"exit_code":0,"error":null,"rerun":false}"#;

    fn store_of(format: u32, workers: String) -> Sqlite {
        let mut store = Sqlite::open(":memory:".as_ref()).unwrap();
        store.lead().unwrap();
        load(&mut store).unwrap();
        let workers = Change::Put("workers/0000000001/00001.00001.0000007".into(), workers);
        store.commit(&[put(FORMAT_KEY, &format), workers]).unwrap();
        store
    }

    #[test]
    fn ended_workers_open_from_every_format() {
        let second = FIRST
            .replace("1.1.1.7", "1.1.1.9")
            .replace(r#""a""#, r#""b""#)
            .replace("null,\"has", "12,\"has");
        let records = [
            (1, format!("[{{{FIRST}}},{{{second}}}]")),
            (2, format!(r#"[{{{FIRST},"others":[[9,"b",10,2,10]]}}]"#)),
        ];
        for (format, workers) in records {
            let mut store = store_of(format, workers);
            load(&mut store).unwrap();
            assert_eq!(read::<u32>(&mut store, FORMAT_KEY).unwrap(), [FORMAT]);
            let workers = remains(&mut store, JobId(1)).unwrap().containers;
            let facts = workers
                .iter()
                .map(|it| (it.id.number, &*it.node, it.started, it.end.as_ref().unwrap().at));
            assert_eq!(
                Vec::from_iter(facts),
                [(7, "a", None, Time(20)), (9, "b", Some(Time(12)), Time(20))]
            );
        }
    }

    #[test]
    fn a_notice_opens_from_format_2() {
        let size = r#"{"memory_mb":1,"millicores":1}"#;
        let notice = format!(
            r#"[7,{{"text":"t","url":"u","event":"job-ended","why":{{"reason":"killed","message":"",
            "remedy":"","blocked_by":[],"refusals":{{}},"findings":[]}},"job":{{"id":"1",
            "application_id":"a","name":"n","user":"ada","queue":"q","kind":"native",
            "state":"killed","submitted_ms":0,"resources":{size},"copies":1,"gang":false,
            "priority":0,"attempt":1,"containers":0,"wanted":0,"running":{size},"held":{size},
            "held_idle":{size},"used_mb":0,"peak_container_mb":0,"granted_mb_s":0,"used_mb_s":0,
            "held_idle_mb_s":0}}}}]"#
        );
        let mut store = store_of(2, "[]".into());
        store.commit(&[Change::Put(format!("notice/{:020}", 7), notice)]).unwrap();
        let letter = load(&mut store).unwrap().notices.pop().unwrap();
        assert_eq!((letter.number, &letter.address), (7, &None));
        store.commit(&[forget_notice(&letter)]).unwrap();
        assert!(load(&mut store).unwrap().notices.is_empty());
    }

    #[test]
    fn a_newer_format_is_refused() {
        let error = load(&mut store_of(FORMAT + 1, "[]".into())).err().unwrap();
        assert!(error.to_string().contains("a newer Creel"));
    }
}
