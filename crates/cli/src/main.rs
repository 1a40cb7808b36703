//! The `creel` command.

mod client_config;
mod commands;
mod daemon;
mod flow;
mod locate;
mod output;
mod shipping;
mod streams;
mod systemd;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use commands::*;

/// The manager frees on one thread what it allocated on another, which the system's does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Bad usage, unreadable input, or a refusal.
const CANNOT: u8 = 2;

/// A memory-aware cluster resource manager that speaks YARN
#[derive(Parser)]
#[command(name = "creel", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole cluster on this machine
    Up(up::Args),
    /// Print the environment that points Spark and other clients at a cluster
    Env(env::Args),
    /// Run a command on the cluster
    Run(run::Args),
    /// List jobs
    Jobs(jobs::Args),
    /// Show a job with its containers and their use of memory
    Job(OneJob),
    /// Say why a job waits, how it fares, or why it ended
    Why(OneJob),
    /// Print a job's output
    Logs(logs::Args),
    /// Wait for a job to end; the status is 0 only if it succeeded
    Wait(OneJob),
    /// Kill jobs, and wait until their containers are gone
    Kill(kill::Args),
    /// Change a live job's priority, queue or time limit
    Update(update::Args),
    /// Have a job start nothing more; what runs goes on
    Pause(OneJob),
    /// Let a paused job go on
    Resume(OneJob),
    /// Run an ended job again, or only its failed copies
    Rerun(rerun::Args),
    /// Run a command or a shell inside a job's running container
    Exec(exec::Args),
    /// Watch who has the memory, who waits, and why
    Top(top::Args),
    /// Sum the memory granted, used and held idle over time
    Usage(usage::Args),
    /// Show or reset the sizes that jobs are remembered to need
    Sizes(sizes::Args),
    /// Name the cause of a Spark job's trouble from its logs; needs no cluster
    Doctor(doctor::Args),
    /// Check a spark-submit command before it runs
    Plan(plan::Args),
    /// List, drain or forget nodes
    Nodes(nodes::Args),
    /// Show the queues, reload them, or check a queue file
    Queues(queues::Args),
    /// Make, list and revoke tokens
    Token(token::Args),
    /// Remember a cluster's address and a token for it
    Login(login::Args),
    /// Recount the manager's books
    Audit(audit::Args),
    /// Run the manager of a real cluster
    Manager(manager::Args),
    /// Back a cluster's state up, restore it, or move it between SQLite and etcd
    State(state::Args),
    /// Run one node of a real cluster
    Agent(agent::Args),
    /// Report what becomes of the settings in a yarn-site.xml
    YarnSite(yarn_site::Args),
    /// Replay a trace under other policies or queues, or simulate faults
    Sim(sim::Args),
    /// Print completions for a shell
    Completions(completions::Args),
    #[command(hide = true)]
    Supervisor(supervisor::Args),
    #[command(hide = true)]
    Sandbox(images::Sandbox),
    #[command(hide = true)]
    WatchDriver(watch_driver::Args),
    #[command(hide = true)]
    StartDriver { command: Vec<std::ffi::OsString> },
    #[command(hide = true)]
    MakeClassArchives,
    /// Does one thing in HDFS with a job's tokens
    #[command(hide = true)]
    WithTokens { request: String },
}

fn main() -> ExitCode {
    creel_storage::delegate_to("with-tokens");
    let outcome = match Cli::parse().command {
        Command::Up(args) => up::run(args),
        Command::Env(args) => env::run(args),
        Command::Run(args) => run::run(args),
        Command::Jobs(args) => jobs::run(args),
        Command::Job(args) => job::run(args),
        Command::Why(args) => why::run(args),
        Command::Logs(args) => logs::run(args),
        Command::Wait(args) => wait::run(args),
        Command::Kill(args) => kill::run(args),
        Command::Update(args) => update::run(args),
        Command::Pause(args) => update::pause(args),
        Command::Resume(args) => update::resume(args),
        Command::Rerun(args) => rerun::run(args),
        Command::Exec(args) => exec::run(args),
        Command::Top(args) => top::run(args),
        Command::Usage(args) => usage::run(args),
        Command::Sizes(args) => sizes::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Nodes(args) => nodes::run(args),
        Command::Queues(args) => queues::run(args),
        Command::Token(args) => token::run(args),
        Command::Login(args) => login::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Manager(args) => manager::run(args),
        Command::State(args) => state::run(args),
        Command::Agent(args) => agent::run(args),
        Command::YarnSite(args) => yarn_site::run(args),
        Command::Sim(args) => sim::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Supervisor(args) => supervisor::run(args),
        Command::Sandbox(args) => images::sandbox(args),
        Command::WatchDriver(args) => watch_driver::run(args),
        Command::StartDriver { command } => class_archives::start_driver(command),
        Command::MakeClassArchives => class_archives::make(),
        Command::WithTokens { request } => {
            creel_storage::serve_delegated(&request).map(|()| ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has had enough.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        output::note(format!("{error:#}"));
        ExitCode::from(CANNOT)
    })
}
