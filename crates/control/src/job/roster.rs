//! A job's containers by id. Ids are given in sequence and most containers end soon, so the
//! latest are found by their number alone, without a search.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Index;
use std::sync::Arc;

use creel_types::ContainerId;

use crate::Container;

/// Past this many places for each container, the oldest no longer keeps the gaps after it.
const SPARSEST: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Roster {
    /// All of these come before `first`.
    earlier: BTreeMap<ContainerId, Arc<Container>>,
    /// The id of the first place in `latest`.
    first: Option<ContainerId>,
    latest: VecDeque<Option<Arc<Container>>>,
    count: usize,
}

impl Roster {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn get(&self, id: ContainerId) -> Option<&Container> {
        match self.place_of(id) {
            Some(place) => self.latest.get(place)?.as_deref(),
            None => self.earlier.get(&id).map(Arc::as_ref),
        }
    }

    pub fn get_mut(&mut self, id: ContainerId) -> Option<&mut Container> {
        match self.place_of(id) {
            Some(place) => self.latest.get_mut(place)?.as_mut().map(Arc::make_mut),
            None => self.earlier.get_mut(&id).map(Arc::make_mut),
        }
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Container> + Clone {
        self.earlier.values().chain(self.latest.iter().flatten()).map(Arc::as_ref)
    }

    pub fn insert(&mut self, container: Container) {
        let (id, container) = (container.id, Arc::new(container));
        let replaced = match self.place_of(id) {
            Some(place) if place < self.latest.len() => self.latest[place].replace(container),
            None if Some(id) < self.first => self.earlier.insert(id, container),
            place => {
                if place != Some(self.latest.len()) {
                    self.earlier.extend(self.latest.drain(..).flatten().map(|it| (it.id, it)));
                    self.first = Some(id);
                }
                self.latest.push_back(Some(container));
                None
            }
        };
        self.count += usize::from(replaced.is_none());
    }

    pub fn remove(&mut self, id: ContainerId) -> Option<Container> {
        let removed = match self.place_of(id) {
            Some(place) => self.latest.get_mut(place)?.take(),
            None => self.earlier.remove(&id),
        }?;
        self.count -= 1;
        while let Some(first) = &mut self.first
            && self.latest.len() > SPARSEST * (self.count - self.earlier.len())
        {
            self.earlier.extend(self.latest.pop_front().flatten().map(|it| (it.id, it)));
            first.number += 1;
        }
        Some(Arc::unwrap_or_clone(removed))
    }

    fn place_of(&self, id: ContainerId) -> Option<usize> {
        let first =
            self.first.filter(|first| ContainerId { number: first.number, ..id } == *first)?;
        id.number.checked_sub(first.number).map(|place| place as usize)
    }
}

impl Index<ContainerId> for Roster {
    type Output = Container;
    fn index(&self, id: ContainerId) -> &Container {
        self.get(id).expect("the books name only known containers")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use creel_types::{JobId, Time};

    use super::*;
    use crate::Role;

    fn worker(id: ContainerId) -> Container {
        Container {
            id,
            role: Role::Worker,
            node: "n".into(),
            resources: Default::default(),
            asked_memory: Default::default(),
            extra_heap: Default::default(),
            granted: Time(0),
            started: None,
            has_output: false,
            usage: None,
            end: None,
            stopping: None,
            executor: None,
            timeline: None,
            reservation: None,
            live: None,
        }
    }

    #[test]
    fn it_agrees_with_a_sorted_set_and_keeps_few_gaps() {
        let id = |epoch, number| ContainerId { job: JobId(1), attempt: 1, epoch, number };
        for seed in 0..20 {
            let (mut roster, mut set) = (Roster::default(), BTreeSet::new());
            let (mut rng, mut last) = (fastrand::Rng::with_seed(seed), 0);
            for _ in 0..500 {
                let any = id(rng.u32(1..=2), rng.u32(..last + 3));
                match rng.u32(..20) {
                    0 => {
                        roster.insert(worker(any));
                        set.insert(any);
                    }
                    1..=3 => {
                        last += 1;
                        roster.insert(worker(id(2, last)));
                        set.insert(id(2, last));
                    }
                    _ => assert_eq!(roster.remove(any).map(|it| it.id), set.take(&any)),
                }
                assert!(roster.iter().map(|it| &it.id).eq(&set), "seed {seed}");
                assert!(set.iter().all(|&id| roster[id].id == id), "seed {seed}");
                assert_eq!(roster.len(), set.len());
                assert!(roster.latest.len() <= SPARSEST * roster.len());
            }
        }
    }
}
