//! Renewing and cancelling a delegation token at its name node, as the token's renewer.

use std::time::Duration;

use creel_kerberos::{Keytab, Login, Principal};
use creel_yarn::Exception;
use creel_yarn::ipc::{Client, Credential};
use creel_yarn::messages::Token;
use creel_yarn::messages::more::{RenewDelegationTokenRequest, RenewDelegationTokenResponse};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::hadoop_conf::HadoopConf;

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
const NAME_SERVICE: &str = "ha-hdfs:";
const NAME_NODE_PRINCIPAL: &str = "dfs.namenode.kerberos.principal";
/// For each name node.
const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct NotRenewed {
    message: String,
    /// The name node has refused this token, so asking again will not help.
    pub is_final: bool,
}

pub struct Renewer {
    pub keytab: Keytab,
    pub principal: Principal,
}

impl Renewer {
    /// Gives when it expires now, in Unix milliseconds.
    pub async fn renew(&self, token: &Token) -> Result<u64, NotRenewed> {
        Ok(self.ask("renewDelegationToken", token).await?.expires_ms)
    }

    /// The name node does not check the token's password for this, so renew it first.
    pub async fn cancel(&self, token: &Token) -> Result<(), NotRenewed> {
        self.ask("cancelDelegationToken", token).await.map(drop)
    }

    /// The two calls take the same message, and one's answer is the other's left empty.
    async fn ask(
        &self,
        method: &str,
        token: &Token,
    ) -> Result<RenewDelegationTokenResponse, NotRenewed> {
        let conf = HadoopConf::of_process();
        let service = token.service.strip_prefix(NAME_SERVICE);
        let nodes = service.map_or(vec![&*token.service], |service| conf.name_nodes(service));
        let request = RenewDelegationTokenRequest { token: token.clone() };
        let mut troubles = Vec::new();
        for node in nodes {
            let attempt = async {
                let mut client = self.connect(node, &conf, service.is_some()).await?;
                Ok::<_, Exception>(client.call(method, &request).await)
            };
            let (trouble, is_answer) = match timeout(PATIENCE, attempt).await {
                Ok(Ok(Ok(answer))) => return Ok(answer),
                Ok(Ok(Err(refusal))) => (refusal, true),
                Ok(Err(trouble)) => (trouble, false),
                Err(_) => (Exception::retriable("it does not answer"), false),
            };
            let message = format!("{node}: {:.400}", trouble.message.lines().next().unwrap_or(""));
            let refusals = ["InvalidToken", "AccessControlException"];
            if is_answer && refusals.iter().any(|class| trouble.class.ends_with(class)) {
                return Err(NotRenewed { message, is_final: true });
            }
            troubles.push(message);
        }
        let message = match troubles.is_empty() {
            true => "the manager's HADOOP_CONF_DIR does not have that name service".into(),
            false => troubles.join("; "),
        };
        Err(NotRenewed { message, is_final: false })
    }

    /// A token's address is its job's word. What answers there could ask for our ticket to another
    /// service and pass that on, so it has to name a name node on its own machine.
    async fn connect(
        &self,
        node: &str,
        conf: &HadoopConf,
        is_configured: bool,
    ) -> Result<Client, Exception> {
        let socket = TcpStream::connect(node).await?;
        let address = socket.peer_addr()?.ip();
        let expected = conf.get(NAME_NODE_PRINCIPAL).and_then(|it| it.parse::<Principal>().ok());
        let own = self.principal.clone();
        let check = move |named: Principal| {
            let is_name_node = match &expected {
                Some(expected) => expected.name == named.name,
                None => ["nn", "hdfs"].contains(&named.name.as_str()),
            };
            match is_name_node && (is_configured || named.is_at(address)) {
                true => {
                    Ok(Principal { realm: expected.and_then(|it| it.realm).or(own.realm), ..named })
                }
                false => Err(format!(
                    "it asks for a ticket to {named}, which is on another machine, or is not \
                     the {NAME_NODE_PRINCIPAL} in the manager's HADOOP_CONF_DIR"
                )),
            }
        };
        let login = Login::Keytab(self.keytab.clone(), self.principal.clone());
        let (reader, writer) = socket.into_split();
        let ticket = Credential::Ticket(login, Box::new(check));
        Client::over(Box::new(reader), Box::new(writer), PROTOCOL, ticket, LARGEST_REPLY).await
    }
}
