//! `creel logs`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use creel_api::{Client, LogEvent, LogFilter};
use creel_types::ContainerId;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::locate::Target;
use crate::output::{Format, note};
use crate::streams::{Layout, Printer};

#[derive(clap::Args)]
pub struct Args {
    /// Its number or application id
    job: String,
    /// Go on until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Only this container's, such as 7.1.1.2
    #[arg(long)]
    container: Option<ContainerId>,
    /// Only this file, such as stdout
    #[arg(long)]
    file: Option<String>,
    /// Only so many bytes from the end of each file
    #[arg(long, value_name = "BYTES")]
    tail: Option<u64>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let filter = LogFilter {
        follow: args.follow,
        container: args.container,
        file: args.file,
        tail: args.tail,
    };
    args.target.with_client(async |client| {
        if args.format.json {
            return args
                .format
                .print(&gather(client, &args.job, &filter).await?, |_| String::new());
        }
        Printer::new(Layout::Headed).print(client, &args.job, &filter).await?;
        Ok(ExitCode::SUCCESS)
    })
}

/// By container, role and file name.
type LogFiles = BTreeMap<(ContainerId, String, String), Vec<u8>>;

pub async fn log_files(client: &Client, job: &str, filter: &LogFilter) -> Result<LogFiles> {
    let mut files = LogFiles::new();
    let mut events = client.logs(job, filter).await?;
    while let Some(event) = events.try_next().await? {
        match event {
            LogEvent::Output { container, role, file, bytes, .. } => {
                files.entry((container, role, file)).or_default().extend(bytes)
            }
            LogEvent::Unavailable { container, cause } => {
                note(format!("cannot read the logs of container {container}: {cause}"))
            }
            LogEvent::Waiting(_) | LogEvent::Ended { .. } => {}
        }
    }
    Ok(files)
}

async fn gather(client: &Client, job: &str, filter: &LogFilter) -> Result<Vec<Value>> {
    let files = log_files(client, job, filter).await?;
    let entry = |((container, role, file), bytes): (_, Vec<u8>)| json!({"container": container, "role": role, "file": file, "text": String::from_utf8_lossy(&bytes)});
    Ok(files.into_iter().map(entry).collect())
}
