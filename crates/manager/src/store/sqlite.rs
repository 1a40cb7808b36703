//! The default store: one SQLite file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, TransactionBehavior};

use super::{Change, Store, prefix_end};

const SCHEMA_VERSION: u32 = 1;
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE leader (term INTEGER NOT NULL);
    INSERT INTO leader VALUES (0);
    PRAGMA user_version = 1;
    COMMIT;";

pub struct Sqlite {
    connection: Connection,
    /// Ours, once we lead.
    term: Option<i64>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let connection = Connection::open(path)?;
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
            let version: u32 =
                connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(
                version <= SCHEMA_VERSION,
                "a newer Creel wrote it (schema {version}); upgrade this one"
            );
            if version == 0 {
                connection.execute_batch(SCHEMA)?;
            }
            Ok(Self { connection, term: None })
        };
        open().with_context(|| format!("cannot open the state in {}", path.display()))
    }
}

impl Store for Sqlite {
    /// The folder's lock has already settled who leads.
    fn lead(&mut self) -> Result<bool> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let term = transaction.query_row(
            "UPDATE leader SET term = term + 1 RETURNING term",
            [],
            |row| row.get(0),
        )?;
        transaction.commit()?;
        self.term = Some(term);
        Ok(true)
    }

    fn commit(&mut self, changes: &[Change]) -> Result<()> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let term: i64 = transaction
            .prepare_cached("SELECT term FROM leader")?
            .query_row([], |row| row.get(0))?;
        ensure!(self.term == Some(term), "another manager leads now");
        for change in changes {
            match change {
                Change::Put(key, value) => transaction
                    .prepare_cached("INSERT INTO entries VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2")?
                    .execute([key, value]),
                Change::Delete(key) => transaction.prepare_cached("DELETE FROM entries WHERE key = ?1")?.execute([key]),
                Change::DeletePrefix(prefix) => {
                    transaction.prepare_cached("DELETE FROM entries WHERE key >= ?1 AND key < ?2")?.execute([prefix, &prefix_end(prefix)])
                }
            }?;
        }
        Ok(transaction.commit()?)
    }

    fn scan(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        let mut query = self.connection.prepare_cached(
            "SELECT key, value FROM entries WHERE key >= ?1 AND key < ?2 ORDER BY key",
        )?;
        let rows = query.query_map([prefix, &prefix_end(prefix)], |row| row.try_into())?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
