//! Reaps the supervisor's children: containers' first processes, and orphans that fall to it.

use std::collections::{HashMap, HashSet};
use std::fs;

use creel_types::Span;
use creel_types::node::Exit;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions, wait, waitid};
use tokio::sync::oneshot;

use crate::tree::send;

#[derive(Default)]
pub struct Family {
    first_processes: HashMap<i32, oneshot::Sender<(Exit, Span)>>,
    /// Processes that got TERM and whose grace has not run out.
    pub spared: HashSet<i32>,
    reaped_cpu: Span,
}

impl Family {
    /// Resolves to the process's exit and the CPU time of it and the children it reaped.
    pub fn adopt(&mut self, pid: i32) -> oneshot::Receiver<(Exit, Span)> {
        let (sender, receiver) = oneshot::channel();
        self.first_processes.insert(pid, sender);
        receiver
    }

    pub fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let total = children_cpu();
            let cpu = total.saturating_sub(std::mem::replace(&mut self.reaped_cpu, total));
            let code = || Exit::Code(status.exit_status().unwrap_or(-1));
            let exit = status.terminating_signal().map_or_else(code, Exit::Signal);
            if let Some(waiter) = self.first_processes.remove(&pid.as_raw_pid()) {
                let _ = waiter.send((exit, cpu));
            }
        }
    }

    /// Without control groups, an orphan reaches the supervisor only once its container's first
    /// process is gone. Kills those not spared, whose own children then come next, and tells
    /// whether there were any.
    pub fn kill_orphans(&self) -> bool {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let orphans = entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|pid| !self.first_processes.contains_key(pid) && !self.spared.contains(pid))
            .filter(|&pid| is_child(pid));
        orphans.map(|pid| send(pid, Signal::KILL)).count() > 0
    }
}

/// One cheap system call, where `/proc` would take three slow ones.
pub fn is_child(pid: i32) -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Pid::from_raw(pid).is_some_and(|pid| waitid(WaitId::Pid(pid), peek).is_ok())
}

fn children_cpu() -> Span {
    getrusage(UsageWho::RUSAGE_CHILDREN).map_or(Span::ZERO, |usage| {
        Span((usage.user_time() + usage.system_time()).num_milliseconds().unsigned_abs())
    })
}
