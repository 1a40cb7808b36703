//! `creel env`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::client_config::{self, Cluster};
use crate::locate::{Target, block_on, default_dir, url_in};
use crate::output::Format;

#[derive(clap::Args)]
#[command(after_help = "Use it as: eval \"$(creel env)\"")]
pub struct Args {
    /// The folder of the `creel up` or `creel manager` to point at
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Every node has Spark where this machine does, so a submit need not copy its jars
    #[arg(long)]
    spark_on_nodes: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if let Some(dir) = &args.dir {
        args.target.url = Some(url_in(dir)?);
    }
    let login = args.target.resolve()?;
    let mut cluster = block_on(Cluster::ask(&login.client()?))?;
    cluster.spark_on_nodes |= args.spark_on_nodes;
    let home = std::path::absolute(args.dir.unwrap_or_else(default_dir))?.join("client");
    let mut variables = BTreeMap::new();
    for (name, value) in client_config::prepare(&home, &login, &cluster)? {
        variables.insert(
            name,
            value
                .into_string()
                .ok()
                .with_context(|| format!("{name} would not be UTF-8; use another folder"))?,
        );
    }
    let export = |(name, value): (&&str, &String)| {
        format!("export {name}={}\n", shlex::try_quote(value).expect("paths hold no NUL"))
    };
    args.format.print(&variables, |variables| variables.iter().map(export).collect())
}
