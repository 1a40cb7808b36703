//! One module for each subcommand.

pub mod agent;
pub mod audit;
pub mod class_archives;
pub mod completions;
pub mod doctor;
pub mod env;
pub mod exec;
pub mod images;
pub mod job;
pub mod jobs;
pub mod kill;
pub mod login;
pub mod logs;
pub mod manager;
pub mod nodes;
pub mod plan;
mod proxies;
pub mod queues;
pub mod rerun;
pub mod run;
mod security;
pub mod sim;
pub mod sizes;
pub mod state;
pub mod supervisor;
pub mod token;
pub mod top;
pub mod up;
pub mod update;
pub mod usage;
pub mod wait;
mod waste;
pub mod watch_driver;
pub mod webhooks;
pub mod why;
pub mod yarn_site;

use crate::locate::Target;
use crate::output::Format;

#[derive(clap::Args)]
pub struct OneJob {
    /// Its number or application id
    job: String,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}
