//! Durable state: ordered keys and values, changed in batches by one leader at a time.

mod backup;
mod etcd;
mod location;
pub(crate) mod records;
mod sqlite;
pub(crate) mod writer;

use anyhow::Result;
pub(crate) use backup::rescue;
pub use backup::{back_up, restore};
pub use location::{Location, claim, copy};
use serde::{Deserialize, Serialize};
use sqlite::Sqlite;
pub(crate) use sqlite::Vanished;

/// What every store takes under one key.
pub const LARGEST_VALUE: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Put(String, String),
    Delete(String),
    DeletePrefix(String),
}

impl Change {
    pub fn key(&self) -> &str {
        let (Self::Put(key, _) | Self::Delete(key) | Self::DeletePrefix(key)) = self;
        key
    }

    pub fn size(&self) -> usize {
        self.key().len() + if let Self::Put(_, value) = self { value.len() } else { 0 }
    }
}

/// Calls block; the manager makes them from a thread of their own.
pub trait Store: Send {
    /// Tries to become the one writer. From then on, an earlier leader's commits fail.
    fn lead(&mut self) -> Result<bool>;

    /// Fails once the lead is known to be lost, so that an idle leader steps down too.
    fn check_lead(&mut self) -> Result<()> {
        Ok(())
    }

    /// Lists this manager among the [`managers`](Self::managers), for as long as it lives.
    fn announce(&mut self, _url: &str) -> Result<()> {
        Ok(())
    }

    /// The addresses of those that lead or stand by, where there can be several.
    fn managers(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Lets a standby lead without waiting.
    fn resign(&mut self) {}

    /// All or none, in order, and durable on return.
    fn commit(&mut self, changes: &[Change]) -> Result<()>;

    /// The entries whose keys start with `prefix`, in key order.
    fn scan(&mut self, prefix: &str) -> Result<Vec<(String, String)>>;

    /// Every entry as of one moment, even while a leader writes.
    fn dump(&mut self) -> Result<Vec<(String, String)>> {
        self.scan("")
    }

    /// Differs between the store and a copy of its files, where that can be told.
    fn fingerprint(&self) -> Option<String> {
        None
    }
}

/// The first key after all those that start with `prefix`. Keys are text, and none holds this.
fn prefix_end(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}
