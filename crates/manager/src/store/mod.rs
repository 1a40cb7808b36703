//! Durable state: ordered keys and values, changed in batches by one leader at a time.

pub(crate) mod records;
mod sqlite;
pub(crate) mod writer;

use anyhow::Result;
pub use sqlite::Sqlite;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Put(String, String),
    Delete(String),
    DeletePrefix(String),
}

/// Calls block; the manager makes them from a thread of their own.
pub trait Store: Send {
    /// Tries to become the one writer. From then on, an earlier leader's commits fail.
    fn lead(&mut self) -> Result<bool>;

    /// Called about once a second while leading. An error ends the leadership.
    fn keep_lead(&mut self) -> Result<()> {
        Ok(())
    }

    /// All or none, in order, and durable on return.
    fn commit(&mut self, changes: &[Change]) -> Result<()>;

    /// The entries whose keys start with `prefix`, in key order.
    fn scan(&mut self, prefix: &str) -> Result<Vec<(String, String)>>;
}

/// The first key after all those that start with `prefix`. Keys are text, and none holds this.
fn prefix_end(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}
