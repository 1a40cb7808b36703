//! The store for failover: etcd holds the state, and a lease on one key says who leads.

mod client;
mod messages;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::client::Client;
use self::messages::{Operation, Range, Transaction};
use super::{Change, LARGEST_VALUE, Store, prefix_end};

/// A standby takes over this long after the leader falls silent.
const LEASE: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_millis(500);
/// Under etcd's default limits of 128 operations and 1.5 MiB a transaction.
const MOST_OPERATIONS: usize = 120;
const MOST_BYTES: usize = LARGEST_VALUE + (64 << 10);
const PAGE: i64 = 2000;

const LEADER: &str = "leader";
const MANAGERS: &str = "managers/";
const DATA: &str = "data/";
/// A batch too large for one transaction is first written here in parts. `SEALED` is its commit:
/// with it, the next leader finishes the batch, and without it, discards it.
const JOURNAL: &str = "journal/";
const JOURNAL_PARTS: &str = "journal/part/";
const SEALED: &str = "journal/sealed";

pub struct Etcd {
    runtime: Handle,
    client: Client,
    /// Before every key, so that clusters can share one etcd.
    root: String,
    lead: Option<Lead>,
    /// Keeps the lease of our entry among the managers.
    announcing: Option<AbortOnDropHandle<Result<()>>>,
}

struct Lead {
    lease: i64,
    /// That of the leader key as we created it. Every write compares it.
    revision: i64,
    renewing: JoinHandle<Result<()>>,
}

impl Drop for Lead {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

impl Etcd {
    /// Call it, and all its methods, from a blocking thread of a Tokio runtime.
    pub fn connect(endpoints: &[String], cluster: &str) -> Result<Self> {
        let (runtime, client) = (Handle::current(), Client::new(endpoints, LEASE)?);
        Ok(Self {
            runtime,
            client,
            root: format!("/creel/{cluster}/"),
            lead: None,
            announcing: None,
        })
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }

    async fn campaign(&self) -> Result<Option<Lead>> {
        let (client, key) = (self.client.clone(), self.key(LEADER));
        if !client.range(Range { key: key.clone(), ..Range::default() }).await?.entries.is_empty() {
            return Ok(None);
        }
        let lease = client.grant(LEASE).await?.id;
        let take = Operation::put(key.clone(), String::new(), Some(lease));
        let answer = client.transact(Transaction::if_created(key, 0, vec![take])).await?;
        Ok(answer.succeeded.then(|| Lead {
            lease,
            revision: answer.header.revision,
            renewing: tokio::spawn(renew(client, lease)),
        }))
    }

    /// One transaction, which fails unless we still lead.
    async fn fenced(&self, area: &str, changes: &[&Change]) -> Result<()> {
        let revision = self.lead.as_ref().context("this manager does not lead")?.revision;
        let key = |name: &str| self.key(&format!("{area}{name}"));
        let operations = changes.iter().map(|change| match change {
            Change::Put(name, value) => Operation::put(key(name), value.clone(), None),
            Change::Delete(name) => Operation::delete(key(name), None),
            Change::DeletePrefix(prefix) => {
                Operation::delete(key(prefix), Some(prefix_end(&key(prefix))))
            }
        });
        let fenced = Transaction::if_created(self.key(LEADER), revision, operations.collect());
        ensure!(self.client.transact(fenced).await?.succeeded, "another manager leads now");
        Ok(())
    }

    async fn write(&self, changes: &[Change]) -> Result<()> {
        let parts = transactions(changes);
        if let [only] = &parts[..] {
            return self.fenced(DATA, only).await;
        }
        let whole = serde_json::to_string(changes)?;
        let mut rest = whole.as_str();
        for number in 0.. {
            let part;
            (part, rest) = rest.split_at(rest.floor_char_boundary(LARGEST_VALUE));
            let (part, seal) = (
                Change::Put(format!("{JOURNAL_PARTS}{number:08}"), part.into()),
                Change::Put(SEALED.into(), String::new()),
            );
            if rest.is_empty() {
                self.fenced("", &[&part, &seal]).await?;
                break;
            }
            self.fenced("", &[&part]).await?;
        }
        self.apply_journalled(changes).await
    }

    /// Doing it twice is harmless, since every change says what a key is to be.
    async fn apply_journalled(&self, changes: &[Change]) -> Result<()> {
        for part in transactions(changes) {
            self.fenced(DATA, &part).await?;
        }
        self.fenced("", &[&Change::DeletePrefix(JOURNAL.into())]).await
    }

    async fn recover(&self) -> Result<()> {
        let changes: Vec<Change> = match self.read("", SEALED).await?.is_empty() {
            true => Vec::new(),
            false => serde_json::from_str(
                &self
                    .read("", JOURNAL_PARTS)
                    .await?
                    .into_iter()
                    .map(|(_, part)| part)
                    .collect::<String>(),
            )?,
        };
        self.apply_journalled(&changes).await
    }

    /// Every page is of the same revision.
    async fn read(&self, area: &str, prefix: &str) -> Result<Vec<(String, String)>> {
        let base = self.key(area);
        let (mut from, end) = (format!("{base}{prefix}"), prefix_end(&format!("{base}{prefix}")));
        let (mut entries, mut revision) = (Vec::new(), 0);
        loop {
            let range = Range { key: from, end: end.clone(), limit: PAGE, revision };
            let page = self.client.range(range).await?;
            if revision == 0 {
                revision = page.header.revision;
            }
            entries.extend(
                page.entries.into_iter().map(|it| (it.key[base.len()..].to_string(), it.value)),
            );
            match entries.last() {
                Some((last, _)) if page.more => from = format!("{base}{last}\0"),
                _ => return Ok(entries),
            }
        }
    }
}

/// A call that fails, as when one member goes down, is repeated for as long as the lease lasts.
async fn renew(client: Client, lease: i64) -> Result<()> {
    loop {
        sleep(RENEW_EVERY).await;
        let renewal = async {
            loop {
                match client.keep_alive(lease).await {
                    Ok(renewed) => break renewed,
                    Err(_) => sleep(RENEW_EVERY / 5).await,
                }
            }
        };
        let renewed =
            timeout(LEASE - RENEW_EVERY, renewal).await.context("etcd does not answer")?;
        ensure!(renewed.seconds > 0, "the lease ran out");
    }
}

/// Splits a batch where one transaction would be too large, or would touch a key twice.
fn transactions(changes: &[Change]) -> Vec<Vec<&Change>> {
    let mut later = HashSet::new();
    let mut last_of_each: Vec<_> = changes
        .iter()
        .rev()
        .filter(|change| matches!(change, Change::DeletePrefix(_)) || later.insert(change.key()))
        .collect();
    last_of_each.reverse();
    let overlap = |a: &Change, b: &Change| matches!(a, Change::DeletePrefix(prefix) if b.key().starts_with(prefix));
    let (mut parts, mut bytes) = (Vec::<Vec<&Change>>::new(), 0);
    for change in last_of_each {
        bytes += change.size();
        match parts.last_mut() {
            Some(part)
                if part.len() < MOST_OPERATIONS
                    && bytes <= MOST_BYTES
                    && !part
                        .iter()
                        .any(|other| overlap(other, change) || overlap(change, other)) =>
            {
                part.push(change);
            }
            _ => {
                bytes = change.size();
                parts.push(vec![change]);
            }
        }
    }
    parts
}

impl Store for Etcd {
    fn lead(&mut self) -> Result<bool> {
        self.resign();
        self.lead = self.runtime.block_on(self.campaign()).context("cannot reach etcd")?;
        if self.lead.is_some() {
            self.runtime.block_on(self.recover())?;
        }
        Ok(self.lead.is_some())
    }

    fn announce(&mut self, url: &str) -> Result<()> {
        if self.announcing.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
            let announce = async {
                let lease = self.client.grant(LEASE).await?.id;
                // Under the lease's own number, so that the key is surely new.
                let key = self.key(&format!("{MANAGERS}{lease}"));
                let put = Operation::put(key.clone(), url.into(), Some(lease));
                self.client.transact(Transaction::if_created(key, 0, vec![put])).await?;
                anyhow::Ok(tokio::spawn(renew(self.client.clone(), lease)))
            };
            let renewing = self.runtime.block_on(announce).context("cannot reach etcd")?;
            self.announcing = Some(AbortOnDropHandle::new(renewing));
        }
        Ok(())
    }

    fn managers(&mut self) -> Result<Vec<String>> {
        let entries = self.runtime.block_on(self.read("", MANAGERS))?;
        Ok(entries.into_iter().map(|(_, url)| url).collect())
    }

    fn check_lead(&mut self) -> Result<()> {
        if let Some(mut lead) = self.lead.take_if(|lead| lead.renewing.is_finished()) {
            self.runtime.block_on(&mut lead.renewing)?.context("cannot keep the lead")?;
        }
        ensure!(self.lead.is_some(), "this manager does not lead");
        Ok(())
    }

    fn resign(&mut self) {
        if let Some(lead) = self.lead.take() {
            // If etcd is out of reach, the lease runs out by itself.
            self.runtime.block_on(self.client.revoke(lead.lease)).ok();
        }
    }

    fn commit(&mut self, changes: &[Change]) -> Result<()> {
        // Once journalled, a value that etcd will not take would block every later leader.
        if let Some(large) = changes.iter().find(|change| change.size() > MOST_BYTES) {
            bail!("{} is larger than etcd takes", large.key());
        }
        self.runtime.block_on(self.write(changes))
    }

    fn scan(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        self.runtime.block_on(self.read(DATA, prefix)).context("cannot reach etcd")
    }

    /// A sealed batch may be half applied at that moment, so it is finished in the dump.
    fn dump(&mut self) -> Result<Vec<(String, String)>> {
        let (mut data, mut journal, mut is_sealed) = (BTreeMap::new(), String::new(), false);
        for (key, value) in self.runtime.block_on(self.read("", ""))? {
            if let Some(name) = key.strip_prefix(DATA) {
                data.insert(name.to_string(), value);
            } else if key.starts_with(JOURNAL_PARTS) {
                journal += &value;
            }
            is_sealed |= key == SEALED;
        }
        for change in if is_sealed { serde_json::from_str(&journal)? } else { Vec::new() } {
            match change {
                Change::Put(key, value) => drop(data.insert(key, value)),
                Change::Delete(key) => drop(data.remove(&key)),
                Change::DeletePrefix(prefix) => data.retain(|key, _| !key.starts_with(&prefix)),
            }
        }
        Ok(data.into_iter().collect())
    }
}
