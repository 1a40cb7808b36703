//! The one thread that owns the [`State`], and the handle through which all else reaches it.

mod counters;
mod history;
mod keys;
mod monitor;
mod orders;
mod priorities;
mod state;
mod watchers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

pub use counters::{ALERTING_FINDINGS, Counters, WELL_FORMED, counter};
use creel_control::Refused;
use creel_types::{JobId, Span, Time};
pub use monitor::Monitor;
pub use state::{Chore, State};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout_at};

use self::watchers::Watch;
use crate::store::writer::Writer;
use crate::views::View;

/// Between two steps, so that a flood of requests cannot keep the scheduler from its turn.
const TASKS_PER_TURN: usize = 512;
/// Past this many waiting tasks, nodes are slowed down, so that people need not wait behind them.
const LONG_BACKLOG: usize = 256;
/// Past this many waiting calls, further callers wait outside, and leave nothing if they hang up.
const MOST_CALLS: usize = 4096;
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
    room: Arc<Semaphore>,
}

pub fn interrupted() -> Refused {
    let message = "the manager cannot store its state, or no longer leads; see its log, and check `creel jobs` before trying again";
    Refused::new("interrupted", message)
}

impl Engine {
    /// The function is the thread's work. It returns after [`stop`](Self::stop).
    pub fn new(state: State, writer: Writer) -> (Self, impl FnOnce() + Send) {
        let (tasks, inbox) = mpsc::channel();
        let backlog = Arc::<AtomicUsize>::default();
        let engine =
            Self { tasks, backlog: backlog.clone(), room: Semaphore::new(MOST_CALLS).into() };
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

    async fn ask(&self, task: impl FnOnce(&mut State, Time) + Send + 'static) {
        let place = self.room.clone().acquire_owned().await;
        self.tell(|state, now| {
            drop(place);
            task(state, now)
        });
    }

    /// Answers once all that the task changed or saw is durable.
    pub async fn call<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut State, Time) -> T + Send + 'static,
    ) -> Result<T, Refused> {
        let (reply, answer) = oneshot::channel();
        self.ask(|state, now| {
            let value = task(state, now);
            state.after_commit(move || drop(reply.send(value)));
        })
        .await;
        answer.await.map_err(|_| interrupted())
    }

    /// Like [`call`](Self::call), for a task that may refuse.
    pub async fn try_call<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut State, Time) -> Result<T, Refused> + Send + 'static,
    ) -> Result<T, Refused> {
        self.call(task).await?
    }

    /// For a look that costs less than a snapshot: at one job's record, say, but not at why it waits.
    pub async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(View) -> T + Send + 'static,
    ) -> Result<T, Refused> {
        self.call(|state, now| look(state.view(now))).await
    }

    /// Like [`look`](Self::look), for one that may refuse.
    pub async fn try_look<T: Send + 'static>(
        &self,
        look: impl FnOnce(View) -> Result<T, Refused> + Send + 'static,
    ) -> Result<T, Refused> {
        self.look(look).await?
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
        self.ask(move |state, now| state.watch(now, job, watch)).await;
        loop {
            match timeout_at(deadline, &mut answer).await {
                Ok(answer) => return answer.map_err(|_| interrupted()),
                Err(_) => self.ask(move |state, now| state.wake_watchers(now, job)).await,
            }
            deadline += patience;
        }
    }
}

fn turn(mut state: State, inbox: &Receiver<Task>, backlog: &AtomicUsize, writer: &Writer) {
    let (site, mut checkpoint) = (state.site.clone(), Time::default());
    let now = || site.clock.now();
    loop {
        if now() >= checkpoint {
            checkpoint = now() + CHECKPOINT_EVERY;
            state.checkpoint(now());
        }
        state.step(now(), writer);
        let wake = state.next_deadline().map_or(checkpoint, |due| due.min(checkpoint));
        let first = match inbox.recv_timeout((wake - now()).min(CHECKPOINT_EVERY).into()) {
            Ok(task) => task,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => Task::Stop,
        };
        state.look_at_clock();
        for task in [first].into_iter().chain(inbox.try_iter().take(TASKS_PER_TURN)) {
            match task {
                Task::Run(run) => {
                    backlog.fetch_sub(1, Relaxed);
                    run(&mut state, now())
                }
                Task::Stop => {
                    state.store_history();
                    state.step(now(), writer);
                    return writer.finish();
                }
            }
        }
    }
}
