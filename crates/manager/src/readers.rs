//! Answers from snapshots and from the store, so that no reader slows a placement.
//!
//! A snapshot is taken only for a reader, and serves all who asked before it was taken. So each
//! sees all that was acknowledged before it asked, and nothing that is not yet durable.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use creel_control::{Cluster, Container, Refused};
use creel_types::JobId;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use crate::engine::{Engine, interrupted};
use crate::lock;
use crate::site::Site;
use crate::store::records::{self, Remains};
use crate::store::{Location, Store};
use crate::views::View;

/// The next snapshot waits so many times as long as the last one took, which keeps any number of
/// readers to a twentieth of the deciding thread.
const REST_PER_WORK: u32 = 19;
/// A snapshot also takes long when the machine is busy with something else.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// Enough that a few long lists do not keep short answers waiting.
const MOST_THREADS: usize = 8;
const NICENESS: i32 = 10;
const MOST_STORE_READS: usize = 4;

/// Its threads make way for those that decide, store and move bytes.
static POOL: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_current_thread();
    builder.thread_name("reader").max_blocking_threads(MOST_THREADS);
    // On Linux this changes the calling thread alone.
    builder.on_thread_start(|| _ = rustix::process::nice(NICENESS));
    builder.build().expect("a runtime without drivers needs nothing of the system")
});

pub struct Readers {
    engine: Engine,
    site: Arc<Site>,
    latest: Mutex<Option<Arc<Cluster>>>,
    pace: tokio::sync::Mutex<Option<Pace>>,
    location: Location,
    idle_stores: Mutex<Vec<Box<dyn Store>>>,
    store_reads: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
struct Pace {
    taken: Instant,
    rested: Instant,
}

/// Does long work, such as encoding a list, away from the network's threads.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refused> {
    let (reply, answer) = tokio::sync::oneshot::channel();
    POOL.spawn_blocking(move || (!reply.is_closed()).then(|| reply.send(work()).ok()));
    answer.await.map_err(|_| interrupted())
}

impl Readers {
    pub fn new(engine: Engine, site: Arc<Site>, location: Location) -> Arc<Self> {
        let (latest, pace, idle_stores) = Default::default();
        let store_reads = Semaphore::new(MOST_STORE_READS).into();
        Arc::new(Self { engine, site, latest, pace, location, idle_stores, store_reads })
    }

    /// Make the answer's bytes in `read` too, if there may be many.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(View) -> T + Send + 'static,
    ) -> Result<T, Refused> {
        self.refresh().await?;
        let this = self.clone();
        aside(move || {
            // Chosen only now, so that those who wait for a thread keep no old snapshots alive.
            let cluster = lock(&this.latest).clone().expect("one was taken above");
            read(View { cluster: &cluster, site: &this.site, now: this.site.clock.now() })
        })
        .await
    }

    /// Like [`read`](Self::read), for a reader that may refuse.
    pub async fn try_read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(View) -> Result<T, Refused> + Send + 'static,
    ) -> Result<T, Refused> {
        self.read(read).await?
    }

    async fn refresh(self: &Arc<Self>) -> Result<(), Refused> {
        let (this, asked) = (self.clone(), Instant::now());
        // A task of its own, so that a caller who hangs up cannot cut the rest short.
        let refreshed = tokio::spawn(async move {
            let mut pace = this.pace.lock().await;
            match *pace {
                Some(Pace { taken, .. }) if taken >= asked => return Ok(()),
                Some(Pace { rested, .. }) if rested > Instant::now() => sleep_until(rested).await,
                _ => {}
            }
            let snapshot = this.engine.call(|state, _| {
                let (taken, cluster) = (Instant::now(), Arc::new(state.cluster.clone()));
                let rested = taken + (taken.elapsed() * (REST_PER_WORK + 1)).min(LONGEST_REST);
                (cluster, Pace { taken, rested })
            });
            let (cluster, next) = snapshot.await?;
            *pace = Some(next);
            let old = lock(&this.latest).replace(cluster);
            POOL.spawn_blocking(|| drop(old));
            Ok(())
        });
        refreshed.await.map_err(|_| interrupted())?
    }

    /// All that the job ever had, from memory and from the store, in the order of their ids.
    pub async fn containers(self: &Arc<Self>, id: JobId) -> Result<Vec<Container>, Refused> {
        if self.engine.try_look(move |view| Ok(view.job(id)?.is_settled())).await? {
            return Ok(self.remains(id).await?.containers);
        }
        let in_memory = self.try_read(move |view| {
            let job = view.job(id)?;
            Ok((Vec::from_iter(job.containers().cloned()), job.has_all_containers()))
        });
        let (in_memory, is_whole) = in_memory.await?;
        if is_whole {
            return Ok(in_memory);
        }
        self.engine.call(|state, _| state.store_history()).await?;
        let all = self.remains(id).await?.containers.into_iter().chain(in_memory);
        aside(|| {
            let mut latest = BTreeMap::new();
            latest.extend(all.map(|container| (container.id, container)));
            latest.into_values().collect()
        })
        .await
    }

    pub async fn remains(self: &Arc<Self>, job: JobId) -> Result<Remains, Refused> {
        self.stored(move |store| records::remains(store, job)).await
    }

    /// On a connection of its own, beside the writer's.
    pub async fn stored<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&mut dyn Store) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Refused> {
        let (this, turn) = (self.clone(), self.store_reads.clone().acquire_owned().await);
        let read = spawn_blocking(move || {
            let idle = lock(&this.idle_stores).pop();
            let mut store = idle.map_or_else(|| this.location.open_to_read(), Ok)?;
            let found = read(store.as_mut())?;
            lock(&this.idle_stores).push(store);
            drop(turn);
            anyhow::Ok(found)
        });
        let read = read.await.map_err(|_| interrupted())?;
        read.map_err(|error| Refused::new("interrupted", format!("{error:#}")))
    }
}
