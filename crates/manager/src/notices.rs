//! Hands stored notices to webhooks, and deletes each only afterwards. So a crash may repeat one,
//! and loses none.
//!
//! The operator's webhook and each user's have a lane of their own, so a slow one delays no other.

use std::collections::HashMap;
use std::convert::Infallible;

use anyhow::Result;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::JoinSet;

use crate::term::Term;
use crate::webhook::{self, Letter};

/// Runs until it is dropped.
pub async fn work(term: &Term, mut letters: UnboundedReceiver<Letter>) -> Infallible {
    let (mut lanes, mut couriers) = (HashMap::new(), JoinSet::new());
    while let Some(letter) = letters.recv().await {
        let lane = lanes.entry(letter.lane()).or_insert_with(|| {
            let (lane, letters) = mpsc::unbounded_channel();
            couriers.spawn(deliver(term.clone(), letters));
            lane
        });
        lane.send(letter).ok();
    }
    std::future::pending().await
}

async fn deliver(term: Term, mut letters: UnboundedReceiver<Letter>) {
    let mut client = None;
    while let Some(letter) = letters.recv().await {
        if let Some(address) = &letter.address {
            if let Err(error) = post(&mut client, address, &letter).await {
                let (job, cause) = (letter.notice.job.id.clone(), format!("{error:#}"));
                tracing::warn!(job, "a job's own webhook missed a notice: {cause}");
            }
        } else if let Some(webhook) = &term.webhook {
            webhook.deliver(letter.notice.clone()).await;
        }
        term.engine.tell(move |state, _| state.notice_delivered(&letter));
    }
}

async fn post(client: &mut Option<reqwest::Client>, address: &str, letter: &Letter) -> Result<()> {
    let client = match client {
        Some(client) => client,
        None => client.insert(webhook::client()?),
    };
    webhook::post(client, &address.trim().parse()?, &letter.notice).await
}
