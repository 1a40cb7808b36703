//! Posts notices to one address, in order, and never holds the manager up.

mod rules;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use creel_api::Notice;
use reqwest::{Client, StatusCode, Url};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

pub use self::rules::WebhookRules;

pub const BACKLOG: usize = 4096;
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_AFTER: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(25)];
pub const LAST_CALL: Duration = Duration::from_secs(2);

/// A notice on its way. Formats 1 and 2 stored the first two fields as a list, which reads as this.
#[derive(Serialize, Deserialize)]
pub struct Letter {
    pub number: u64,
    pub notice: Notice,
    /// Of the job's own webhook. Without it, the notice is for the operator's.
    #[serde(default)]
    pub address: Option<String>,
}

impl Letter {
    /// The user whose webhook it is for, or `None` for the operator's.
    pub fn lane(&self) -> Option<String> {
        self.address.is_some().then(|| self.notice.job.user.clone())
    }
}

#[derive(Clone)]
pub struct Webhook {
    pub(crate) only_failures: bool,
    /// With whoever waits until it has been taken or given up.
    backlog: mpsc::Sender<(Notice, Option<oneshot::Sender<()>>)>,
    dropped: Arc<AtomicU64>,
}

/// The task that posts.
pub struct Courier(JoinHandle<()>);

impl Webhook {
    /// The address often holds a secret, so no message repeats it.
    pub fn start(address: &str) -> Result<(Self, Courier)> {
        let advice = "the webhook is not an HTTP address; write it like https://example.org/hook";
        let url = Url::parse(address.trim()).context(advice)?;
        ensure!(matches!(url.scheme(), "http" | "https"), advice);
        let client = client()?;
        let (backlog, mut notices) = mpsc::channel(BACKLOG);
        let webhook = Self { only_failures: false, backlog, dropped: Arc::default() };
        let dropped = webhook.dropped.clone();
        let courier = tokio::spawn(async move {
            while let Some((notice, _waiter)) = notices.recv().await {
                if let Err(error) = post(&client, &url, &notice).await {
                    dropped.fetch_add(1, Ordering::Relaxed);
                    tracing::warn!(job = notice.job.id, "the webhook missed a notice: {error:#}");
                }
            }
        });
        Ok((webhook, Courier(courier)))
    }

    /// Has it say nothing of a job that succeeds.
    pub fn only_failures(self, only_failures: bool) -> Self {
        Self { only_failures, ..self }
    }

    pub fn send(&self, notice: Notice) {
        if self.backlog.try_send((notice, None)).is_err() {
            self.count_dropped();
        }
    }

    /// Returns once the notice has been taken, or given up.
    pub(crate) async fn deliver(&self, notice: Notice) {
        let (waiter, done) = oneshot::channel();
        self.backlog.send((notice, Some(waiter))).await.ok();
        done.await.ok();
    }

    pub(crate) fn count_dropped(&self) {
        self.dropped.fetch_add(1, Ordering::Relaxed);
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }
}

impl Courier {
    /// Gives the backlog a moment to drain. Drop every [`Webhook`] first.
    pub async fn finish(self) {
        tokio::time::timeout(LAST_CALL, self.0).await.ok();
    }
}

/// It follows no redirect, which could lead where no rule allows.
pub(crate) fn client() -> Result<Client> {
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
    Ok(builder.timeout(ANSWER_PATIENCE).build()?)
}

pub(crate) async fn post(client: &Client, url: &Url, notice: &Notice) -> Result<()> {
    let mut pauses = RETRY_AFTER.into_iter();
    loop {
        let answer = client.post(url.clone()).json(notice).send().await;
        let status = answer.map(|answer| answer.status()).map_err(reqwest::Error::without_url);
        let may_pass = status
            .as_ref()
            .map_or(true, |&it| it.is_server_error() || it == StatusCode::TOO_MANY_REQUESTS);
        if let Some(pause) = pauses.next().filter(|_| may_pass) {
            tokio::time::sleep(pause).await;
            continue;
        }
        let status = status?;
        ensure!(status.is_success(), "it answered {status}");
        return Ok(());
    }
}
