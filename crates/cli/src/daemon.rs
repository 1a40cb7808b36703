//! What the long-running commands share: logging, signals and limits.

use std::ffi::OsString;
use std::io;
use std::net::IpAddr;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use tokio::signal::unix::{self, SignalKind};
use tracing::Level;

#[derive(clap::Args)]
pub struct Logging {
    /// error, warn, info, debug or trace
    #[arg(long, env = "CREEL_LOG", default_value = "info", value_name = "LEVEL")]
    pub log_level: Level,
    /// Log one JSON object a line
    #[arg(long, env = "CREEL_LOG_JSON")]
    pub log_json: bool,
}

impl Logging {
    pub fn start(&self) {
        let logger = tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_target(false)
            .log_internal_errors(false)
            .with_max_level(self.log_level);
        if self.log_json { logger.json().flatten_event(true).init() } else { logger.init() }
    }
}

/// A connection or a container is a few open files, and the usual soft limit is 1,024.
pub fn raise_file_limit() -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}

/// The signals that ask a process to stop. They are caught from the moment this is made.
pub struct StopSignals([unix::Signal; 3]);

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self([
            unix::signal(SignalKind::interrupt())?,
            unix::signal(SignalKind::terminate())?,
            unix::signal(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::SIGINT,
            _ = terminate.recv() => Signal::SIGTERM,
            _ = hangup.recv() => Signal::SIGHUP,
        }
    }
}

/// The command line of this same program's `subcommand`.
pub fn own_command(subcommand: &str) -> Result<Vec<OsString>> {
    Ok(vec![
        std::env::current_exe().context("cannot find this program's own file")?.into(),
        subcommand.into(),
    ])
}

pub fn host_name() -> Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into())
}

/// As it stands before a port in an address.
pub fn advertised_host(given: Option<String>, bind: IpAddr) -> Result<String> {
    match (given, bind) {
        (Some(host), _) => Ok(host),
        (None, any) if any.is_unspecified() => host_name(),
        (None, IpAddr::V6(address)) => Ok(format!("[{address}]")),
        (None, address) => Ok(address.to_string()),
    }
}
