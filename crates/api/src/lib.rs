//! Creel's own protocols: the HTTP API with its client, and the link between agent and manager.

pub mod framing;
pub mod link;
