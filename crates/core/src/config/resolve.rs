//! Turns percentages, weights and inherited settings into figures for a cluster of a given size.

use creel_types::{Mebibytes, Millicores, Resources};

use super::{Amount, Queue, QueueConfig, Quota, Ratio, Settings};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ResolvedQueue<'a> {
    pub path: String,
    /// The parent's position in the same list.
    pub parent: Option<usize>,
    pub queue: &'a Queue,
    /// With what it inherits filled in.
    pub settings: Settings,
    pub guarantee: Resources,
    pub maximum: Resources,
}

impl QueueConfig {
    /// Every queue, from `root` down; a parent comes before its children.
    pub fn resolve(&self, cluster: &Resources) -> Vec<ResolvedQueue<'_>> {
        let mut queues = Vec::new();
        flatten(&self.root, None, &mut queues);
        let mut children = vec![Vec::new(); queues.len()];
        for (position, queue) in queues.iter().enumerate() {
            queue.parent.inspect(|&parent| children[parent].push(position));
        }
        let memory = divide(&queues, &children, cluster.memory.0, Quota::memory);
        let cpu = divide(&queues, &children, cluster.cpu.0, Quota::cpu);
        for (queue, (memory, cpu)) in queues.iter_mut().zip(memory.iter().zip(&cpu)) {
            queue.guarantee =
                Resources::new(Mebibytes(memory.guarantee), Millicores(cpu.guarantee));
            queue.maximum = Resources::new(Mebibytes(memory.maximum), Millicores(cpu.maximum));
        }
        for (name, &total) in &cluster.extras {
            let parts = divide(&queues, &children, total, |quota| quota.extra(name));
            for (queue, part) in queues.iter_mut().zip(parts) {
                queue.guarantee = queue.guarantee.clone().with_extra(name, part.guarantee);
                queue.maximum = queue.maximum.clone().with_extra(name, part.maximum);
            }
        }
        queues
    }
}

fn flatten<'a>(queue: &'a Queue, parent: Option<usize>, queues: &mut Vec<ResolvedQueue<'a>>) {
    let (path, settings) = match parent.map(|parent| &queues[parent]) {
        Some(above) => {
            (format!("{}.{}", above.path, queue.name), queue.settings.inheriting(&above.settings))
        }
        None => (queue.name.clone(), queue.settings.clone()),
    };
    let position = queues.len();
    let (guarantee, maximum) = Default::default();
    queues.push(ResolvedQueue { path, parent, queue, settings, guarantee, maximum });
    for child in &queue.children {
        flatten(child, Some(position), queues);
    }
}

#[derive(Clone, Copy)]
struct Part {
    guarantee: u64,
    maximum: u64,
}

/// Divides the cluster's `total` of one resource, which `amount_in` picks out of a quota.
fn divide(
    queues: &[ResolvedQueue],
    children: &[Vec<usize>],
    total: u64,
    amount_in: impl Fn(&Quota) -> Option<Amount>,
) -> Vec<Part> {
    let figure = |quota: &Quota, parent: u64| {
        amount_in(quota).and_then(|amount| match amount {
            Amount::OfParent(part) => Some(part.of(parent)),
            Amount::OfCluster(part) => Some(part.of(total)),
            Amount::Absolute(amount) => Some(amount),
            Amount::OfRemainder(_) | Amount::Weight(_) => None,
        })
    };
    let whole = figure(&queues[0].queue.maximum, total).unwrap_or(total).min(total);
    let mut parts = vec![Part { guarantee: whole, maximum: whole }; queues.len()];
    for (position, children) in children.iter().enumerate() {
        let parent = parts[position];
        let fixed = |&child: &usize| figure(&queues[child].queue.guarantee, parent.guarantee);
        let remainder =
            children.iter().filter_map(fixed).fold(parent.guarantee, u64::saturating_sub);
        let claim = |child: usize| {
            let queue = queues[child].queue;
            let stated = match amount_in(&queue.guarantee) {
                Some(Amount::Weight(weight)) => return (0, u128::from(weight.0)),
                Some(Amount::OfRemainder(part)) => Some(part.of(remainder)),
                _ => fixed(&child),
            };
            let weight =
                queue.weight.unwrap_or(if stated.is_some() { Ratio(0) } else { Ratio::ONE });
            (u128::from(stated.unwrap_or(0)), u128::from(weight.0))
        };
        let available = u128::from(parent.guarantee);
        let all_stated: u128 = children.iter().map(|&child| claim(child).0).sum();
        let all_weights: u128 = children.iter().map(|&child| claim(child).1).sum();
        for &child in children {
            let (stated, weight) = claim(child);
            let guarantee = stated * available / all_stated.max(available).max(1)
                + available.saturating_sub(all_stated) * weight / all_weights.max(1);
            let maximum = figure(&queues[child].queue.maximum, parent.maximum);
            let maximum = maximum.unwrap_or(u64::MAX).min(parent.maximum);
            parts[child] = Part { guarantee: (guarantee as u64).min(maximum), maximum };
        }
    }
    parts
}

impl Quota {
    pub fn memory(&self) -> Option<Amount> {
        self.memory.or(self.rest)
    }

    pub fn cpu(&self) -> Option<Amount> {
        self.cpu.or(self.rest)
    }

    pub fn extra(&self, name: &str) -> Option<Amount> {
        self.extras.get(name).copied().or(self.rest)
    }
}

impl Settings {
    fn inheriting(&self, parent: &Settings) -> Settings {
        let (own, parent) = (self.clone(), parent.clone());
        Settings {
            order: own.order.or(parent.order),
            submitters: own.submitters.or(parent.submitters),
            administrators: own.administrators.or(parent.administrators),
            user_share: own.user_share.or(parent.user_share),
            user_limit_factor: own.user_limit_factor.or(parent.user_limit_factor),
            max_running_jobs_per_user: own
                .max_running_jobs_per_user
                .or(parent.max_running_jobs_per_user),
            master_share: own.master_share.or(parent.master_share),
            max_container: own.max_container.or(parent.max_container),
            labels: own.labels.or(parent.labels),
            default_label: own.default_label.or(parent.default_label),
            default_priority: own.default_priority.or(parent.default_priority),
            default_time_limit: own.default_time_limit.or(parent.default_time_limit),
            max_time_limit: own.max_time_limit.or(parent.max_time_limit),
            protected: own.protected.or(parent.protected),
            spark_gangs: own.spark_gangs.or(parent.spark_gangs),
            growth: own.growth.or(parent.growth),
        }
    }
}
