//! Thread dumps, as `jstack`, `jcmd Thread.print` and a QUIT signal write them.

use std::fmt;
use std::sync::LazyLock;

use creel_types::Span;
use regex::Regex;

use crate::frames::java_frame;

const MOST_FRAMES: usize = 256;

/// Native methods in which a thread waits, though the JVM calls it RUNNABLE.
const BLOCKING_CALLS: &[&str] = &[
    "socketRead0",
    "socketWrite0",
    "socketConnect",
    "socketAccept",
    "Dispatcher.read0",
    "Dispatcher.write0",
    "DispatcherImpl.read0",
    "Net.poll",
    "Net.connect0",
    "Net.accept",
    "EPoll.wait",
    "epollWait",
    "FileInputStream.readBytes",
    "lookupAllHostAddr",
];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Thread {
    pub name: String,
    /// Such as `RUNNABLE` or `WAITING`; empty for the JVM's own threads.
    pub state: String,
    /// CPU used since the thread began, which JDK 11 and later report.
    pub cpu: Option<Span>,
    /// Innermost first.
    pub frames: Vec<String>,
    /// Of the thread's heading, from 1.
    pub line: usize,
}

/// A task as Spark's logs name it: `task 9.0 in stage 2.0 (TID 33)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskName {
    pub stage: u32,
    pub stage_attempt: u32,
    pub index: u32,
    pub attempt: u32,
    pub id: u64,
}

impl TaskName {
    pub fn find(text: &str) -> Option<Self> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"task ([0-9]+)\.([0-9]+) in stage ([0-9]+)\.([0-9]+) \(TID ([0-9]+)")
                .expect("a valid pattern")
        });
        let (_, [index, attempt, stage, stage_attempt, id]) = NAME.captures(text)?.extract();
        Some(Self {
            stage: stage.parse().ok()?,
            stage_attempt: stage_attempt.parse().ok()?,
            index: index.parse().ok()?,
            attempt: attempt.parse().ok()?,
            id: id.parse().ok()?,
        })
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stage, stage_attempt, index, attempt, id } = self;
        write!(f, "task {index}.{attempt} in stage {stage}.{stage_attempt} (TID {id})")
    }
}

impl Thread {
    /// Judged by the stack, because older Sparks leave a finished task's name on an idle thread.
    pub fn is_running_task(&self) -> bool {
        self.name.starts_with("Executor task launch worker")
            && !self.frames.is_empty()
            && !self.frames.iter().any(|frame| frame.contains("ThreadPoolExecutor.getTask"))
    }

    /// Spark 3.1 and later put the task in the thread's name.
    pub fn task(&self) -> Option<TaskName> {
        TaskName::find(&self.name).filter(|_| self.is_running_task())
    }

    /// Parked, locked out, or in a system call that waits for someone else.
    pub fn is_waiting(&self) -> bool {
        matches!(self.state.as_str(), "WAITING" | "TIMED_WAITING" | "BLOCKED")
            || self
                .frames
                .first()
                .is_some_and(|top| BLOCKING_CALLS.iter().any(|call| top.contains(call)))
    }

    /// The work is then in a Python process, which may well be busy.
    pub fn is_in_python(&self) -> bool {
        self.frames.iter().any(|frame| frame.contains("PythonRunner$ReaderI"))
    }
}

/// Gathers threads from lines given one at a time.
#[derive(Debug, Default)]
pub struct ThreadScanner {
    open: Option<Thread>,
    line: usize,
}

impl ThreadScanner {
    /// Returns the thread that this line ends, if any.
    pub fn push(&mut self, line: &str) -> Option<Thread> {
        self.line += 1;
        if let Some((name, details)) =
            line.strip_prefix('"').and_then(|rest| rest.rsplit_once("\" "))
            && details.contains("tid=")
        {
            let cpu = details.split(' ').find_map(|field| {
                field.strip_prefix("cpu=")?.split(['.', ',']).next()?.parse().ok()
            });
            return self.open.replace(Thread {
                name: name.into(),
                cpu: cpu.map(Span),
                line: self.line,
                ..Thread::default()
            });
        }
        let thread = self.open.as_mut()?;
        let text = line.trim();
        if let Some(state) = text.strip_prefix("java.lang.Thread.State: ") {
            thread.state = state.split(' ').next().unwrap_or(state).into();
        } else if let Some(frame) = java_frame(text) {
            thread.frames.extend((thread.frames.len() < MOST_FRAMES).then_some(frame));
        } else if !text.is_empty() && !text.starts_with('-') {
            return self.open.take();
        }
        None
    }

    pub fn finish(self) -> Option<Thread> {
        self.open
    }
}

pub fn threads(dump: &str) -> Vec<Thread> {
    let mut scanner = ThreadScanner::default();
    let mut found: Vec<Thread> = dump.lines().filter_map(|line| scanner.push(line)).collect();
    found.extend(scanner.finish());
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = r#"Full thread dump OpenJDK 64-Bit Server VM:

"Executor task launch worker for task 9.0 in stage 2.0 (TID 33)" #48 daemon cpu=7271.18ms tid=0x1 runnable
   java.lang.Thread.State: RUNNABLE
	at sun.nio.ch.SocketDispatcher.read0(java.base@17.0.15/Native Method)
	- locked <0x1> (a java.lang.Object)
	at Lookup.call(Lookup.java:17)

"Executor task launch worker for task 4" #49 daemon tid=0x2 waiting on condition
   java.lang.Thread.State: TIMED_WAITING (parking)
	at java.util.concurrent.ThreadPoolExecutor.getTask(ThreadPoolExecutor.java:1061)

"VM Thread" os_prio=0 tid=0x3 runnable
"#;

    #[test]
    fn a_task_in_a_socket_read_is_waiting_and_an_idle_worker_is_no_task() {
        let [task, idle, vm] = &threads(DUMP)[..] else { panic!("three threads") };
        assert_eq!(task.task().unwrap().to_string(), "task 9.0 in stage 2.0 (TID 33)");
        assert_eq!((task.is_waiting(), task.cpu), (true, Some(Span(7271))));
        assert_eq!(crate::user_frame(&task.frames), Some("Lookup.call(Lookup.java:17)"));
        assert!(!idle.is_running_task() && !vm.is_running_task());
    }
}
