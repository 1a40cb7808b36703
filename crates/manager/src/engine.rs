//! The one thread that owns the [`State`], and the handle through which all else reaches it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use creel_control::{Container, Refused};
use creel_types::{JobId, Span, Time};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::now;
use crate::state::State;
use crate::store::records::{self, Remains};
use crate::store::writer::Writer;
use crate::watchers::Watch;

/// Between two steps, so that a flood of requests cannot keep the scheduler from its turn.
const TASKS_PER_TURN: usize = 512;
/// Past this many waiting tasks, nodes are slowed down, so that people need not wait behind them.
const LONG_BACKLOG: usize = 256;
const CHECKPOINT_EVERY: Span = Span::seconds(5);

type Work = Box<dyn FnOnce(&mut State, Time) + Send>;

enum Task {
    Run(Work),
    Stop,
}

#[derive(Clone)]
pub struct Engine {
    tasks: mpsc::Sender<Task>,
    backlog: Arc<AtomicUsize>,
    writer: Writer,
}

fn unavailable() -> Refused {
    let message = "the manager cannot store its state, or no longer leads; see its log, and check `creel jobs` before trying again";
    Refused::new("interrupted", message)
}

impl Engine {
    /// The function is the thread's work. It returns after [`stop`](Self::stop).
    pub fn new(state: State, writer: Writer) -> (Self, impl FnOnce() + Send) {
        let (tasks, inbox) = mpsc::channel();
        let backlog = Arc::<AtomicUsize>::default();
        let engine = Self { tasks, backlog: backlog.clone(), writer: writer.clone() };
        (engine, move || turn(state, &inbox, &backlog, &writer))
    }

    pub fn stop(&self) {
        self.tasks.send(Task::Stop).ok();
    }

    /// For news that needs no answer.
    pub fn tell(&self, task: impl FnOnce(&mut State, Time) + Send + 'static) {
        self.backlog.fetch_add(1, Relaxed);
        self.tasks.send(Task::Run(Box::new(task))).ok();
    }

    /// Whoever tells without end calls this in between. It waits only while the engine is behind.
    pub async fn keep_pace(&self) {
        if self.backlog.load(Relaxed) > LONG_BACKLOG {
            let (reached, until_reached) = oneshot::channel::<()>();
            self.tell(|_, _| drop(reached));
            until_reached.await.ok();
        }
    }

    /// Answers once all that the task changed or saw is durable.
    pub async fn call<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut State, Time) -> T + Send + 'static,
    ) -> Result<T, Refused> {
        let (reply, answer) = oneshot::channel();
        self.tell(|state, now| {
            let value = task(state, now);
            state.after_commit(move || drop(reply.send(value)));
        });
        answer.await.map_err(|_| unavailable())
    }

    /// Like [`call`](Self::call), for a task that may refuse.
    pub async fn try_call<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut State, Time) -> Result<T, Refused> + Send + 'static,
    ) -> Result<T, Refused> {
        self.call(task).await?
    }

    /// Asks `check` each time the job changes, until it has an answer. Its last argument says that
    /// `patience` has run out.
    pub async fn watch<T, F>(&self, job: JobId, patience: Duration, check: F) -> Result<T, Refused>
    where
        T: Send + 'static,
        F: FnMut(&mut State, Time, bool) -> Option<T> + Send + 'static,
    {
        let ((reply, mut answer), mut deadline) = (oneshot::channel(), Instant::now() + patience);
        let watch = Box::new(Watch { check, reply, deadline, patience });
        self.tell(move |state, now| state.watch(now, job, watch));
        loop {
            match timeout_at(deadline, &mut answer).await {
                Ok(answer) => return answer.map_err(|_| unavailable()),
                Err(_) => self.tell(move |state, now| state.wake_watchers(now, job)),
            }
            deadline += patience;
        }
    }

    /// All that the job ever had, from memory and from the store, in the order of their ids.
    pub async fn containers(&self, job: JobId) -> Result<Vec<Container>, Refused> {
        let in_memory = self.try_call(move |state, _| {
            state.history.hurry();
            let job = state.job(job)?;
            Ok((Vec::from_iter(job.containers().cloned()), job.has_all_containers()))
        });
        let (in_memory, is_whole) = in_memory.await?;
        if is_whole {
            return Ok(in_memory);
        }
        let all = self.remains(job).await?.containers.into_iter().chain(in_memory);
        let mut latest = BTreeMap::new();
        latest.extend(all.map(|container| (container.id, container)));
        Ok(latest.into_values().collect())
    }

    pub async fn remains(&self, job: JobId) -> Result<Remains, Refused> {
        let (reply, answer) = oneshot::channel();
        self.writer.read(move |store| drop(reply.send(records::remains(store, job))));
        answer
            .await
            .map_err(|_| unavailable())?
            .map_err(|error| Refused::new("interrupted", format!("{error:#}")))
    }
}

fn turn(mut state: State, inbox: &Receiver<Task>, backlog: &AtomicUsize, writer: &Writer) {
    let mut checkpoint = Time::default();
    loop {
        if now() >= checkpoint {
            checkpoint = now() + CHECKPOINT_EVERY;
            state.checkpoint(now());
        }
        state.step(now(), writer);
        let dues = [state.cluster.next_deadline(), state.history.due()];
        let wake = dues.into_iter().flatten().fold(checkpoint, Time::min);
        let first = match inbox.recv_timeout((wake - now()).min(CHECKPOINT_EVERY).into()) {
            Ok(task) => task,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => Task::Stop,
        };
        for task in [first].into_iter().chain(inbox.try_iter().take(TASKS_PER_TURN)) {
            match task {
                Task::Run(run) => {
                    backlog.fetch_sub(1, Relaxed);
                    run(&mut state, now())
                }
                Task::Stop => {
                    state.history.hurry();
                    state.step(now(), writer);
                    return writer.finish();
                }
            }
        }
    }
}
