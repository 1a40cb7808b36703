//! Which queue a job goes to, and whether it is let in.

use super::Scheduler;
use crate::config::{Access, Mapping, Queue, QueueConfig, Who};
use crate::state::table::QueueId;
use crate::{JobSpec, Rejected};

/// Queues are created on demand only while there are fewer than this.
const MAX_QUEUES: usize = 10_000;

pub(super) enum Route {
    Leaf(QueueId),
    Create { parent: QueueId, name: String },
}

impl Route {
    /// The queue whose settings apply.
    pub fn nearest(&self) -> QueueId {
        match *self {
            Route::Leaf(queue) | Route::Create { parent: queue, .. } => queue,
        }
    }
}

impl Scheduler {
    pub(super) fn find_route(&self, spec: &JobSpec) -> Result<Route, Rejected> {
        let config = &self.config;
        let mapped = || config.mappings.iter().find_map(|mapping| self.follow(mapping, spec));
        // Hadoop's clients say `default` when their user said nothing.
        let named = spec.queue.as_deref().filter(|name| !["", "default"].contains(name));
        if (named.is_none() || config.mappings_override)
            && let Some(route) = mapped()
        {
            return Ok(route);
        }
        let name = named.or(config.default_queue.as_deref()).unwrap_or("default");
        self.route_to(name, config.create_named_queues).or_else(|refusal| {
            let mut leaves = self.queues.leaves();
            match (leaves.next(), leaves.next()) {
                (Some(only), None) if named.is_none() => Ok(Route::Leaf(only)),
                _ => Err(refusal),
            }
        })
    }

    fn follow(&self, mapping: &Mapping, spec: &JobSpec) -> Option<Route> {
        let applies = match &mapping.matches {
            Who::Anyone => true,
            Who::User(user) => *user == spec.user,
            Who::Group(group) => spec.groups.contains(group),
            Who::JobName(name) => *name == spec.name,
        };
        let fill = |template: &str, word, value: Option<&String>| match template.contains(word) {
            true => Some(template.replace(word, &value?.replace('.', "_dot_"))),
            false => Some(template.to_owned()),
        };
        let path = fill(applies.then_some(&mapping.queue)?, "%primary_group", spec.groups.first())?;
        let secondary = spec.groups.iter().skip(1).map(Some).chain([None]);
        let paths = secondary.filter_map(|group| fill(&path, "%secondary_group", group));
        let mut paths = paths.filter_map(|path| fill(&path, "%user", Some(&spec.user)));
        paths.find_map(|path| self.route_to(&path, mapping.create).ok())
    }

    fn route_to(&self, name: &str, may_create: bool) -> Result<Route, Rejected> {
        self.find_leaf(name).map(Route::Leaf).or_else(|refusal| {
            let (parent, leaf) = name.rsplit_once('.').unwrap_or(("root", name));
            let is_new = !self.queues.by_name.contains_key(name) && Queue::is_valid_name(leaf);
            let may_create = may_create && is_new && self.queues.current.len() < MAX_QUEUES;
            match self.queues.by_name.get(parent).map(Vec::as_slice) {
                Some(&[parent]) if may_create && !self.queues[parent].is_leaf => {
                    Ok(Route::Create { parent, name: leaf.into() })
                }
                _ => Err(refusal),
            }
        })
    }

    pub(super) fn find_leaf(&self, name: &str) -> Result<QueueId, Rejected> {
        let path = |id: QueueId| self.queues[id].path.clone();
        match self.queues.by_name.get(name).map(Vec::as_slice) {
            Some(&[queue]) if self.queues[queue].is_leaf => Ok(queue),
            Some(several @ [_, _, ..]) => {
                let paths = several.iter().copied().map(path).collect();
                Err(Rejected::AmbiguousQueue { queue: name.into(), paths })
            }
            _ => {
                let known = self.queues.leaves().take(20).map(path).collect();
                Err(Rejected::UnknownQueue { queue: name.into(), known })
            }
        }
    }

    /// `from` is the queue that a moving job is in already.
    pub(super) fn check_entry(
        &self,
        id: QueueId,
        user: &str,
        groups: &[String],
        from: Option<QueueId>,
    ) -> Result<(), Rejected> {
        let settings = &self.queues[id].settings;
        let allows = |access: &Access| access.allows(user, groups);
        if !settings.submitters.as_ref().is_none_or(allows)
            && !settings.administrators.as_ref().is_some_and(allows)
        {
            let queue = self.queues[id].path.clone();
            return Err(Rejected::AccessDenied { user: user.into(), queue });
        }
        for id in self.queues.lineage(id) {
            let queue = &self.queues[id];
            if queue.is_stopped {
                return Err(Rejected::QueueStopped { queue: queue.path.clone() });
            }
            if let Some(limit) = queue.max_jobs.filter(|&limit| queue.jobs >= limit)
                && !from.is_some_and(|from| self.queues.is_within(from, id))
            {
                return Err(Rejected::QueueFull {
                    queue: queue.path.clone(),
                    jobs: queue.jobs,
                    limit,
                });
            }
        }
        Ok(())
    }

    /// The leaf that the route leads to, created if need be.
    pub(super) fn take_route(&mut self, route: Route) -> Result<QueueId, Rejected> {
        let Route::Create { parent, name } = route else { return Ok(route.nearest()) };
        let path = format!("{}.{name}", self.queues[parent].path);
        add_leaf(&mut self.config, &path);
        self.agenda.cluster_resized = true;
        self.refresh_limits();
        let leaf = self.find_leaf(&path)?;
        self.queues[leaf].is_created = true;
        Ok(leaf)
    }

    /// A new file knows nothing of the queues created on demand, but their jobs need them.
    pub(super) fn keep_created_queues(&self, config: &mut QueueConfig) {
        for queue in self.queues.leaves().map(|leaf| &self.queues[leaf]) {
            if queue.is_created && !queue.accounts.is_empty() {
                add_leaf(config, &queue.path);
            }
        }
    }

    /// Where a restored job goes when its own queue is gone.
    pub(super) fn fallback_route(&self) -> Route {
        let default = self.find_leaf(self.config.default_queue.as_deref().unwrap_or("default"));
        let any = default.ok().or_else(|| self.queues.leaves().next());
        let last = self.queues.current[self.queues.current.len() - 1];
        any.map_or(Route::Create { parent: last, name: "default".into() }, Route::Leaf)
    }
}

/// Does nothing if the leaf is there, or has no parent to go under.
fn add_leaf(config: &mut QueueConfig, path: &str) {
    let Some((parents, name)) = path.rsplit_once('.') else { return };
    let parent = parents.split('.').skip(1).try_fold(&mut config.root, |queue, part| {
        queue.children.iter_mut().find(|child| child.name == part)
    });
    if let Some(parent) = parent
        && !parent.is_leaf()
        && parent.children.iter().all(|child| child.name != name)
    {
        parent.children.push(Queue::new(name));
    }
}
