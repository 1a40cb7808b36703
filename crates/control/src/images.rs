//! What the cluster knows of container images: which nodes keep them, and who is pulling one.

use std::collections::{BTreeMap, BTreeSet};

use creel_core::NodeId;
use creel_types::node::capability;
use creel_types::{JobId, Mebibytes};

use crate::{Cluster, Job, Node, Refused, Submission, Why};

const MOST_PREFERRED: usize = 64;
/// Each of a job's containers may name an image of its own.
const MOST_PINNED: usize = 32;
const NO_RUNTIME: &str = "no-image-runtime";
const GET_A_RUNTIME: &str = "Install runc on a node and restart its agent, without --no-images.";

#[derive(Clone, Default)]
pub struct Images {
    keepers: BTreeMap<String, BTreeSet<NodeId>>,
    /// How much is there, of how much.
    pulls: BTreeMap<(JobId, NodeId), (Mebibytes, Mebibytes)>,
}

impl Images {
    /// Replaces what the node was known to keep.
    pub fn note_kept(&mut self, node: NodeId, references: Vec<String>) {
        self.keepers.retain(|_, nodes| {
            nodes.remove(&node);
            !nodes.is_empty()
        });
        for reference in references {
            self.keepers.entry(reference).or_default().insert(node);
        }
    }

    pub fn note_pull(
        &mut self,
        job: JobId,
        node: NodeId,
        progress: Option<(Mebibytes, Mebibytes)>,
    ) {
        match progress {
            Some(progress) => self.pulls.insert((job, node), progress),
            None => self.pulls.remove(&(job, node)),
        };
    }

    /// A node that is still pulling says so again.
    pub(crate) fn forget_pulls(&mut self, node: NodeId) {
        self.pulls.retain(|&(_, puller), _| puller != node);
    }

    /// The hosts that keep the job's image, unless all do.
    pub(crate) fn hosts_for(&self, submission: &Submission, nodes: &[Node]) -> Vec<String> {
        let keepers = submission.image().and_then(|image| self.keepers.get(image));
        let some = keepers.filter(|keepers| keepers.len() < nodes.len()).into_iter().flatten();
        let hosts = some.take(MOST_PREFERRED).map(|id| &nodes[id.0 as usize].record.info.host);
        BTreeSet::from_iter(hosts).into_iter().cloned().collect()
    }

    /// Tells of the pull that has furthest to go.
    pub(crate) fn pulling(&self, job: &Job, nodes: &[Node]) -> Option<Why> {
        let id = job.record.id;
        let pulls = self.pulls.range((id, NodeId(0))..=(id, NodeId(u32::MAX)));
        let (&(_, node), &(done, total)) = pulls.min_by_key(|(_, (done, _))| done)?;
        let (node, image) = (&nodes[node.0 as usize].name, job.record.submission.image());
        let message = format!(
            "Node {node} is pulling and unpacking {}, and has {done} of {total}.",
            image.unwrap_or("its image")
        );
        Some(Why::new("pulling-image", message, "Wait; the node keeps the image for later jobs."))
    }
}

/// Why a job with an image cannot run on these nodes. With no nodes at all, it may wait for some.
pub(crate) fn without_runtime(cluster: &Cluster, submission: &Submission) -> Option<Why> {
    let image = submission.image()?;
    let mut nodes = cluster.nodes().peekable();
    (nodes.peek().is_some() && !nodes.any(|(_, node)| node.has(capability::IMAGES))).then(|| {
        let message = format!("It asks for the image {image}, and no node runs images.");
        Why::new(NO_RUNTIME, message, GET_A_RUNTIME)
    })
}

pub(crate) fn check(cluster: &Cluster, submission: &Submission) -> Result<(), Refused> {
    without_runtime(cluster, submission)
        .map_or(Ok(()), |why| Err(Refused::new(NO_RUNTIME, why.sentence())))
}

/// The digest that a reference stands for in the job. If it has none yet, that is `found`.
pub(crate) fn pin(
    submission: &mut Submission,
    reference: &str,
    found: Option<&str>,
) -> Option<String> {
    let known = submission.pinned_images().find(|&(pinned, _)| pinned == reference);
    if let Some((_, digest)) = known {
        return Some(digest.into());
    }
    let found = found.filter(|_| submission.pinned_images().count() < MOST_PINNED)?;
    submission.tags.push(format!("{}={reference} {found}", Submission::DIGEST_TAG));
    Some(found.into())
}
