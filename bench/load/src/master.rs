//! An application with an unmanaged master: its submission, and its calls under its own token.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use creel_yarn::Exception;
use creel_yarn::ipc::{CLIENT_PROTOCOL, Client, MASTER_PROTOCOL};
use creel_yarn::messages::*;
use tokio::time::sleep;

use crate::Manager;
use crate::node::{RETRY_PAUSE, is_broken_connection};
use crate::wire::Allocation;

const REPORT_PAUSE: Duration = Duration::from_millis(10);

pub struct Master {
    address: SocketAddr,
    token: Token,
    client: Client,
    response_id: i32,
    size: Resource,
    /// What the manager believes is still wanted.
    asked: usize,
}

impl Master {
    /// For containers of one `size`.
    pub async fn start(manager: Manager, name: &str, size: Resource) -> Result<Self> {
        let token = submit(manager.clients, name).await?;
        let client = register(manager.masters, &token).await?;
        Ok(Self { address: manager.masters, token, client, response_id: 0, size, asked: 0 })
    }

    /// One heartbeat. It sits out a restart of the manager, as Hadoop's client does.
    pub async fn allocate(&mut self, wanted: usize) -> Result<Allocation, Exception> {
        loop {
            let ask = (wanted != self.asked).then(|| ResourceRequest {
                priority: Some(Priority { priority: Some(1) }),
                place: Some("*".into()),
                size: Some(self.size.clone()),
                count: Some(wanted as i32),
                ..Default::default()
            });
            let request = AllocateRequest {
                asks: ask.into_iter().collect(),
                response_id: Some(self.response_id),
                ..Default::default()
            };
            match self.client.call::<Allocation>("allocate", &request).await {
                Ok(reply) => {
                    self.response_id = reply.response_id;
                    self.asked = wanted.saturating_sub(reply.granted.len());
                    return Ok(reply);
                }
                Err(error) if is_broken_connection(&error) => self.reconnect().await?,
                Err(error) => return Err(error),
            }
        }
    }

    async fn reconnect(&mut self) -> Result<(), Exception> {
        self.client = loop {
            sleep(RETRY_PAUSE).await;
            match register(self.address, &self.token).await {
                Err(error) if is_broken_connection(&error) => {}
                registered => break registered?,
            }
        };
        (self.response_id, self.asked) = (0, 0);
        Ok(())
    }

    pub async fn finish(mut self) -> Result<(), Exception> {
        let final_status = Some(FinalApplicationStatus::AppSucceeded.into());
        let request = FinishApplicationMasterRequest { final_status, ..Default::default() };
        self.client.call("finishApplicationMaster", &request).await
    }
}

/// Gives the master's token, once the manager lets it begin.
async fn submit(address: SocketAddr, name: &str) -> Result<Token> {
    let mut client = Client::connect(address, CLIENT_PROTOCOL, None).await?;
    let GetNewApplicationResponse { application, .. } =
        client.call("getNewApplication", &()).await?;
    let context = ApplicationSubmissionContext {
        application,
        name: Some(name.into()),
        master: Some(ContainerLaunchContext::default()),
        unmanaged: Some(true),
        ..Default::default()
    };
    let () = client
        .call("submitApplication", &SubmitApplicationRequest { context: Some(context) })
        .await?;
    loop {
        let GetApplicationReportResponse { report } = client
            .call("getApplicationReport", &GetApplicationReportRequest { application })
            .await?;
        let report = report.unwrap_or_default();
        ensure!(report.state() <= YarnApplicationState::Running, "{}", report.diagnostics());
        match report.master_token {
            Some(token) => return Ok(token),
            None => sleep(REPORT_PAUSE).await,
        }
    }
}

async fn register(address: SocketAddr, token: &Token) -> Result<Client, Exception> {
    let mut client = Client::connect(address, MASTER_PROTOCOL, Some(token)).await?;
    let request = RegisterApplicationMasterRequest::default();
    let () = client.call("registerApplicationMaster", &request).await?;
    Ok(client)
}
