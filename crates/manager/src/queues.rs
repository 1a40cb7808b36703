//! Reading the queue file, if there is one.

use std::path::Path;

use creel_control::Refused;
use creel_queuefile::QueueFile;

pub fn read(path: Option<&Path>) -> Result<QueueFile, Refused> {
    match path {
        Some(path) => creel_queuefile::read_path(path)
            .map_err(|error| Refused::new("bad-queues", error.to_string())),
        None => Ok(QueueFile { config: Default::default(), ignored: Vec::new() }),
    }
}
