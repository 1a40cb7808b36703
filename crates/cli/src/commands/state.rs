//! `creel state`.

use std::process::ExitCode;

use anyhow::Result;
use creel_manager::store::{self, Location};

use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy the state into an empty store. Stop the managers first; containers can run on
    Copy {
        /// A manager's folder, or etcd://host:port,host:port/name
        from: Location,
        to: Location,
    },
}

pub fn run(Args { action: Action::Copy { from, to }, format }: Args) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let records = runtime.block_on(runtime.spawn_blocking(move || store::copy(&from, &to)))??;
    format.print(&serde_json::json!({ "records": records }), |_| {
        format!("Copied {records} records. Start the managers on the new store only.")
    })
}
