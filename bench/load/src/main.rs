//! A load generator that any YARN manager takes for a cluster. It prints JSON, a line at a time.
//!
//! All of it runs on one thread, so that it never takes more than a core from the manager.

mod job;
mod master;
mod mixed;
mod node;
mod posts;
mod replay;
mod spawn;
mod steady;
mod wire;

use std::net::SocketAddr;

use anyhow::Result;
use clap::Parser;
use tokio::task::LocalSet;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Masters that never finish, with a reading every tenth of a second until it is stopped
    Steady(steady::Args),
    /// A stream of small jobs with whole-node jobs among them, with a line for each job
    Mixed(mixed::Args),
    /// The jobs of a trace, with a line for each
    Replay(replay::Args),
    /// Submit jobs over HTTP as fast as they are accepted
    Posts(posts::Args),
    /// Start and reap processes with no manager at all
    Spawn(spawn::Args),
}

/// Hadoop has a port for each protocol. Creel takes all three on one.
#[derive(clap::Args, Clone, Copy)]
struct Manager {
    #[arg(long)]
    clients: SocketAddr,
    #[arg(long)]
    masters: SocketAddr,
    #[arg(long)]
    tracker: SocketAddr,
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tasks = LocalSet::new();
    match Command::parse() {
        Command::Steady(args) => tasks.block_on(&runtime, steady::run(args)),
        Command::Mixed(args) => tasks.block_on(&runtime, mixed::run(args)),
        Command::Replay(args) => tasks.block_on(&runtime, replay::run(args)),
        Command::Posts(args) => runtime.block_on(posts::run(args)),
        Command::Spawn(args) => spawn::run(args),
    }
}
