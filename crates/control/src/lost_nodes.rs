//! Tells a job that a node it runs on is out of touch, or has been given up.

use creel_types::{Finding, Severity, Span, Time};

use crate::{Cluster, Job, JobRecord};

const NODE_LOST: &str = "node-lost";
/// An agent that restarts is back before this.
const WORTH_A_WORD: Span = Span::seconds(5);
const MOST_NAMED: usize = 20;

/// The finding's evidence names the nodes.
pub(crate) fn note_loss(record: &mut JobRecord, node: &str) {
    let mut nodes = Vec::from_iter(record.lost_nodes().iter().filter(|it| *it != node).cloned());
    nodes.insert(0, node.into());
    nodes.truncate(MOST_NAMED);
    let message = format!("It lost what it ran on {}, whose agent stayed away.", nodes.join(", "));
    let fix = match record.submission.work.is_native() {
        true => {
            "With --retries, a copy that is lost runs again elsewhere. `creel nodes` shows which are back."
        }
        false => {
            "Its master can ask for others, and the lost work is done again. `creel nodes` shows which are back."
        }
    };
    record.replace_finding(
        Finding::new(NODE_LOST, Severity::Warning, message, fix).with_evidence(&nodes),
    );
}

pub(crate) fn out_of_touch(cluster: &Cluster, now: Time, job: &Job) -> Option<Finding> {
    let mut nodes = job.live().filter_map(|it| Some(cluster.node(it.live.as_ref()?.node)));
    let (node, away) = nodes.find_map(|node| {
        Some((node, now - node.away_since()?)).filter(|it| it.1 >= WORTH_A_WORD)
    })?;
    let message = format!(
        "Node {}, where it runs, has been out of touch for {away}. What runs there is given up in {}.",
        node.name,
        cluster.settings.node_timeout.saturating_sub(away)
    );
    let fix = format!(
        "Start its agent. If it is gone for good, `creel nodes forget {}` ends the wait.",
        node.name
    );
    Some(Finding::new("node-out-of-touch", Severity::Warning, message, fix))
}

impl JobRecord {
    /// The nodes that were given up while it ran there, the latest first.
    pub fn lost_nodes(&self) -> &[String] {
        self.findings.iter().find(|it| it.code == NODE_LOST).map_or(&[], |it| &it.evidence)
    }
}
