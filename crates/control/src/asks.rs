//! A master's table of requests. Counts are absolute, and the host, rack and `*` rows of one key
//! describe the same containers, so they are never added.

use std::collections::{BTreeMap, BTreeSet};

use creel_core::{Request, RequestId};
use creel_types::Resources;

use crate::Refused;

/// Far more than any engine uses; it bounds what one master can make us keep.
const MOST_KEYS: usize = 100_000;

/// What a grant must echo for the master to recognise it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskKey {
    pub priority: i32,
    pub request_id: i64,
    pub resources: Resources,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AskRow {
    pub key: AskKey,
    /// A host, a rack (starting with `/`), or [`ANYWHERE`](Self::ANYWHERE).
    pub place: String,
    pub count: u32,
    /// False on a rack or on `*`: this level is only a total, and not itself acceptable.
    pub relax_locality: bool,
    pub label: Option<String>,
}

impl AskRow {
    pub const ANYWHERE: &str = "*";

    pub fn anywhere(key: AskKey, count: u32) -> Self {
        Self { key, place: Self::ANYWHERE.into(), count, relax_locality: true, label: None }
    }
}

#[derive(Default)]
pub(crate) struct Asks {
    ids: BTreeMap<AskKey, RequestId>,
    /// `RequestId(n)` is at `n - 1`, since the master itself has the first id.
    entries: Vec<Ask>,
}

struct Ask {
    key: AskKey,
    count: u32,
    relax_locality: bool,
    label: Option<String>,
    hosts: BTreeMap<String, u32>,
    racks: BTreeMap<String, (u32, bool)>,
}

impl Asks {
    /// `in_flight` counts the grants that the master had not heard of when it wrote its rows.
    pub fn update(
        &mut self,
        rows: Vec<AskRow>,
        in_flight: &BTreeMap<RequestId, u32>,
    ) -> Result<BTreeSet<RequestId>, Refused> {
        let mut changed = BTreeSet::new();
        for AskRow { key, place, count, relax_locality, label } in rows {
            let id = self.id_of(key)?;
            let ask = &mut self.entries[id.0 as usize - 1];
            match (place.as_str(), place.starts_with('/'), count) {
                (AskRow::ANYWHERE, ..) => {
                    ask.count = count.saturating_sub(in_flight.get(&id).copied().unwrap_or(0));
                    ask.relax_locality = relax_locality;
                    ask.label = label;
                }
                (_, true, 0) => drop(ask.racks.remove(&place)),
                (_, true, _) => drop(ask.racks.insert(place, (count, relax_locality))),
                (_, false, 0) => drop(ask.hosts.remove(&place)),
                (_, false, _) => drop(ask.hosts.insert(place, count)),
            }
            changed.insert(id);
        }
        Ok(changed)
    }

    fn id_of(&mut self, key: AskKey) -> Result<RequestId, Refused> {
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        if key.resources.memory.0 == 0 {
            return Err(Refused::new(
                "bad-request",
                "a container needs memory; ask for at least 1 MB",
            ));
        }
        if self.entries.len() >= MOST_KEYS {
            return Err(Refused::new(
                "bad-request",
                format!("a master may make at most {MOST_KEYS} different requests"),
            ));
        }
        let (hosts, racks) = Default::default();
        self.entries.push(Ask {
            key: key.clone(),
            count: 0,
            relax_locality: true,
            label: None,
            hosts,
            racks,
        });
        Ok(*self.ids.entry(key).or_insert(RequestId(self.entries.len() as u32)))
    }

    pub fn open(&self) -> impl Iterator<Item = RequestId> {
        (1..).zip(&self.entries).filter(|(_, ask)| ask.count > 0).map(|(id, _)| RequestId(id))
    }

    pub fn key(&self, id: RequestId) -> &AskKey {
        &self.entries[id.0 as usize - 1].key
    }

    /// Counts a grant against its request.
    pub fn take_one(&mut self, id: RequestId) -> Option<&AskKey> {
        let ask = self.entries.get_mut((id.0 as usize).checked_sub(1)?)?;
        ask.count = ask.count.checked_sub(1)?;
        Some(&ask.key)
    }

    pub fn request(&self, id: RequestId) -> Request {
        let ask = &self.entries[id.0 as usize - 1];
        let racks = ask.racks.iter().filter(|(_, (_, acceptable))| *acceptable);
        Request {
            label: ask.label.clone(),
            hosts: ask.hosts.iter().map(|(host, &count)| (host.clone(), count)).collect(),
            racks: racks.map(|(rack, &(count, _))| (rack.clone(), count)).collect(),
            relax_locality: ask.relax_locality,
            ..Request::new(ask.count, ask.key.resources.clone())
        }
    }
}
