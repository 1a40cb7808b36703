//! Answers the manager's questions about a container's logs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use creel_api::link::{LogQuery, LogReply};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

const LARGEST_CHUNK: u32 = 4 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// `life` changes at the container's first output and closes at its end.
pub async fn answer(
    folder: PathBuf,
    query: LogQuery,
    mut life: Option<watch::Receiver<bool>>,
) -> Result<LogReply, String> {
    let LogQuery::Read { file, offset, limit, wait } = query else {
        return Ok(LogReply::Files(super::list(&folder)));
    };
    if Path::new(&file).file_name() != Some(file.as_ref()) {
        return Err(format!("{file:?} is not the name of a log, such as stdout"));
    }
    let path = folder.join(&file);
    let deadline = Instant::now() + LONGEST_WAIT;
    let mut pause = Duration::from_millis(5);
    loop {
        // Asked before reading, so that nothing can be written after the last bytes.
        let running = life.as_mut().filter(|life| life.has_changed().is_ok());
        let (start, bytes, end) = read(&path, offset, limit.min(LARGEST_CHUNK))
            .map_err(|error| format!("cannot read the log {file:?}: {error}"))?;
        match running {
            Some(life) if wait && bytes.is_empty() && Instant::now() < deadline => {
                let _ = timeout(pause, life.changed()).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            _ => {
                let exhausted =
                    start + bytes.len() as u64 >= end || (bytes.is_empty() && limit > 0);
                return Ok(LogReply::Chunk {
                    offset: start,
                    bytes,
                    last: running.is_none() && exhausted,
                });
            }
        }
    }
}

fn read(path: &Path, offset: u64, limit: u32) -> io::Result<(u64, Vec<u8>, u64)> {
    let file = match super::open(path, File::options().read(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok((offset, Vec::new(), 0));
        }
        file => file?,
    };
    let (start, bytes) = super::read_from(&file, offset, limit.into())?;
    Ok((start, bytes, file.metadata()?.len()))
}
