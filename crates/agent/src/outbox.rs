//! The sending half of a stream, which never makes its user wait.

use futures_util::{Sink, SinkExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub struct Outbox<T> {
    queue: mpsc::UnboundedSender<T>,
    writer: JoinHandle<()>,
}

impl<T: Send + 'static> Outbox<T> {
    /// Messages that queue up together leave in one write.
    pub fn new(mut sink: impl Sink<T> + Send + Unpin + 'static) -> Self {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let writer = tokio::spawn(async move {
            while let Some(message) = queued.recv().await {
                if sink.feed(message).await.is_err() {
                    return;
                }
                if queued.is_empty() && sink.flush().await.is_err() {
                    return;
                }
            }
        });
        Self { queue, writer }
    }

    /// A broken stream is noticed by its reader, so a message to one is simply lost.
    pub fn send(&self, message: T) {
        let _ = self.queue.send(message);
    }
}

impl<T> Drop for Outbox<T> {
    fn drop(&mut self) {
        self.writer.abort();
    }
}
