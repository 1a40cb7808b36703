//! `creel nodes`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::{Drain, Node};
use creel_types::Span;

use crate::locate::Target;
use crate::output::{Format, size, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give a node no new work
    Drain {
        node: String,
        /// Stop what still runs after this long, such as 2h
        #[arg(long, value_name = "TIME")]
        deadline: Option<Span>,
    },
    /// Let a node that was drained or set aside take work again
    Resume { node: String },
    /// Forget a node that is gone for good, so that no job waits for it
    Forget { node: String },
}

pub fn run(args: Args) -> Result<ExitCode> {
    let nodes = args.target.with_client(async |client| {
        Ok(match &args.action {
            Some(Action::Drain { node, deadline }) => {
                vec![client.drain(node, &Drain { deadline_ms: *deadline }).await?]
            }
            Some(Action::Resume { node }) => vec![client.resume(node).await?],
            Some(Action::Forget { node }) => {
                client.forget_node(node).await?;
                client.nodes().await?
            }
            None => client.nodes().await?,
        })
    })?;
    args.format.print(&nodes, |nodes| {
        table(
            ["NAME", "STATE", "CAPACITY", "RUNNING", "USED", "HELD FOR", "LIMITS KEPT BY", "NOTES"],
            nodes.iter().map(row),
        )
    })
}

fn row(node: &Node) -> [String; 8] {
    let holds: Vec<_> = node
        .holds
        .iter()
        .map(|hold| {
            format!("job {} ({} of {} gathered)", hold.job, hold.idle.memory, hold.held.memory)
        })
        .collect();
    let labels = (!node.labels.is_empty())
        .then(|| format!("labels {}", Vec::from_iter(node.labels.iter().cloned()).join(", ")));
    let lacks = (!node.lacks.is_empty()).then(|| format!("lacks {}", node.lacks.join(", ")));
    let notes: Vec<_> = [node.problem.clone(), labels, lacks].into_iter().flatten().collect();
    [
        node.name.clone(),
        node.state.clone(),
        size(&node.capacity),
        size(&node.running),
        node.used_mb.to_string(),
        if holds.is_empty() { "-".into() } else { holds.join(", ") },
        node.enforcement.clone(),
        notes.join("; "),
    ]
}
