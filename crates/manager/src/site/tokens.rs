//! The tokens that let a master speak to us and to nodes.

use creel_control::JobRecord;
use creel_types::JobId;
use creel_types::node::NodeInfo;
use creel_yarn::messages::*;
use creel_yarn::tokens;
use prost::Message;

use super::Site;

pub fn node_id(node: &NodeInfo) -> NodeId {
    NodeId { host: Some(node.host.clone()), port: Some(node.rpc_port.into()) }
}

fn rpc_address(node: &NodeInfo) -> String {
    format!("{}:{}", node.host, node.rpc_port)
}

/// The master's library fills in the service.
pub fn master_token(site: &Site, job: JobId, attempt: u32) -> Token {
    let key = &site.access.master_key;
    key.issue(
        &AmrmTokenIdentifier {
            attempt: Some(site.id.attempt(job, attempt)),
            key_id: Some(key.id()),
        },
        "",
    )
}

/// A master checks its clients' tokens with this.
pub fn client_token_key(site: &Site, job: JobId, attempt: u32) -> Vec<u8> {
    // No identifier that this key signs is text like this.
    site.access.master_key.password(format!("clients of attempt {job}.{attempt}").as_bytes())
}

/// Tells the job's master that `user` is calling. The client fills in the service.
pub fn client_token(site: &Site, job: &JobRecord, user: &str) -> Token {
    let attempt = Some(site.id.attempt(job.id, job.attempt));
    let identifier =
        more::ClientToAmTokenIdentifier { attempt, client: Some(user.into()) }.encode_to_vec();
    let key = tokens::MasterKey::new(0, &client_token_key(site, job.id, job.attempt));
    let password = key.password(&identifier);
    Token { identifier, password, kind: "YARN_CLIENT_TOKEN".into(), service: String::new() }
}

pub fn node_token(site: &Site, job: &JobRecord, node: &NodeInfo) -> NmToken {
    let key = &site.access.node_key;
    let identifier = NmTokenIdentifier {
        attempt: Some(site.id.attempt(job.id, job.attempt)),
        node: Some(node_id(node)),
        submitter: Some(job.submission.user.clone()),
        key_id: Some(key.id()),
    };
    NmToken { node: Some(node_id(node)), token: Some(key.issue(&identifier, rpc_address(node))) }
}

/// The submitted launch context, with this attempt's token and what masters expect to be told.
pub fn master_context(site: &Site, submitted: &[u8], job: &JobRecord) -> Option<Vec<u8>> {
    let mut context = ContainerLaunchContext::decode(submitted).ok()?;
    let credentials = Credentials::from_file(context.tokens()).ok()?;
    context.tokens =
        Some(credentials.with_token(master_token(site, job.id, job.attempt)).to_file());
    let told = [
        ("APP_SUBMIT_TIME_ENV", site.clock.wall_ms(job.submitted).to_string()),
        ("APPLICATION_WEB_PROXY_BASE", format!("/proxy/{}", site.id.application_name(job.id))),
    ];
    context.environment.extend(
        told.map(|(key, value)| StringStringMap { key: Some(key.into()), value: Some(value) }),
    );
    Some(context.encode_to_vec())
}
