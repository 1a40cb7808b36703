//! A job's membership of its queue: its user's account there, and the limits on running jobs.

use super::Scheduler;
use crate::state::jobs::Stage;
use crate::state::queues::Account;
use crate::state::table::{AccountId, JobSlot, QueueId};

pub(super) enum JobLimit {
    User(u32),
    Queue(QueueId, u32),
}

impl Scheduler {
    pub(super) fn join_account(&mut self, queue: QueueId, user: &str) -> AccountId {
        if let Some(&id) = self.queues[queue].accounts.get(user) {
            self.accounts[id].jobs += 1;
            return id;
        }
        let id = self.accounts.insert(Account {
            user: user.into(),
            queue,
            jobs: 1,
            ..Account::default()
        });
        self.queues[queue].accounts.insert(user.into(), id);
        self.weigh_users(queue);
        id
    }

    pub(super) fn leave_account(&mut self, id: AccountId) {
        self.accounts[id].jobs -= 1;
        if self.accounts[id].jobs == 0 {
            let Account { user, queue, .. } = self.accounts.remove(id);
            self.queues[queue].accounts.remove(&user);
            self.weigh_users(queue);
        }
    }

    /// A user's share depends on how many users there are.
    fn weigh_users(&mut self, queue: QueueId) {
        if self.queues[queue].settings.user_share.is_some() {
            let accounts: Vec<_> = self.queues[queue].accounts.values().copied().collect();
            accounts.into_iter().for_each(|account| self.weigh_user(account));
        }
    }

    /// Enters the job in its queue's counts and backlog or, with a `sign` of -1, takes it out.
    pub(super) fn count_job(&mut self, slot: JobSlot, sign: i32) {
        let job = &self.jobs[slot];
        let add = |count: &mut u32, is_so: bool| {
            *count = count.wrapping_add_signed(sign * i32::from(is_so))
        };
        let is_admitted = job.stage == Stage::Admitted;
        let leaf = &mut self.queues[job.queue];
        leaf.priority_floor =
            if leaf.jobs == 0 { job.priority } else { leaf.priority_floor.min(job.priority) };
        self.queues.for_lineage(job.queue, |queue, _| {
            add(&mut queue.jobs, true);
            add(&mut queue.admitted_jobs, is_admitted);
            add(&mut queue.started_jobs, job.started.is_some());
        });
        let account = &mut self.accounts[job.account];
        add(&mut account.admitted_jobs, is_admitted);
        if is_admitted {
            return;
        }
        if sign > 0 {
            account.backlog.insert(job.backlog_entry(slot));
            self.backlogged.insert(job.account);
        } else if account.backlog.remove(&job.backlog_entry(slot)) && account.backlog.is_empty() {
            self.backlogged.remove(&job.account);
        }
    }

    pub(super) fn job_limit(&self, id: AccountId) -> Option<JobLimit> {
        let account = &self.accounts[id];
        let per_user = self.queues[account.queue].settings.max_running_jobs_per_user;
        let user = per_user.filter(|&limit| account.admitted_jobs >= limit).map(JobLimit::User);
        user.or_else(|| {
            self.queues.lineage(account.queue).find_map(|id| {
                let limit = self.queues[id].max_running_jobs?;
                (self.queues[id].admitted_jobs >= limit).then_some(JobLimit::Queue(id, limit))
            })
        })
    }

    /// Admits jobs, by priority and then age, while the limits allow.
    pub(super) fn admit_backlog(&mut self) {
        loop {
            let open = self.backlogged.iter().filter(|&&account| self.job_limit(account).is_none());
            let first = open.filter_map(|&account| self.accounts[account].backlog.first()).min();
            let Some(&(.., slot)) = first else { return };
            self.admit(slot);
        }
    }

    pub(super) fn admit(&mut self, slot: JobSlot) {
        self.count_job(slot, -1);
        self.jobs[slot].stage = Stage::Admitted;
        self.count_job(slot, 1);
        self.line_up_job(slot);
        if self.jobs[slot].awaits_admit {
            self.agenda.to_convert.push(slot);
        }
    }
}
