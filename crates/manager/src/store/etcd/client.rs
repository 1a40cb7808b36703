//! Calls to etcd's members, with TLS and a login where the operator asks for them.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use prost::Message;
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, ConnectError, Request, Status};
use tonic_prost::ProstCodec;

use super::messages::*;
use crate::lock;

const TLS: &str = "https://";
const AUTHORITY: &str = "CREEL_ETCD_CA";
const CERTIFICATE: &str = "CREEL_ETCD_CERT";
const KEY: &str = "CREEL_ETCD_KEY";

#[derive(Clone)]
pub struct Client {
    members: Arc<[Channel]>,
    /// The one that answered last.
    current: Arc<AtomicUsize>,
    has_tls: bool,
    login: Option<Login>,
    session: Arc<Mutex<Option<AsciiMetadataValue>>>,
}

impl Client {
    /// Each member is `host:port`, with `https://` before it for TLS.
    pub fn new(members: &[String], patience: Duration) -> Result<Self> {
        let channel = |member: &String| {
            let endpoint = match member.starts_with(TLS) {
                true => Endpoint::from_shared(member.clone())?.tls_config(tls()?)?,
                false => {
                    let unused = [AUTHORITY, CERTIFICATE, KEY].into_iter().find(is_set);
                    if let Some(name) = unused {
                        bail!("{name} is set, but etcd:// has no TLS; write etcds://");
                    }
                    Endpoint::from_shared(format!("http://{member}"))?
                }
            };
            let endpoint = endpoint.connect_timeout(patience / 2).timeout(patience);
            let endpoint = endpoint.http2_keep_alive_interval(patience);
            Ok(endpoint.keep_alive_timeout(patience).keep_alive_while_idle(true).connect_lazy())
        };
        let channels = members.iter().map(channel).collect::<Result<_>>()?;
        let login = env::var("CREEL_ETCD_LOGIN").ok().map(|login| {
            let (user, password) =
                login.split_once(':').context("write CREEL_ETCD_LOGIN as user:password")?;
            anyhow::Ok(Login { user: user.into(), password: password.into() })
        });
        let has_tls = members.iter().any(|member| member.starts_with(TLS));
        Ok(Self {
            members: channels,
            current: Arc::default(),
            has_tls,
            login: login.transpose()?,
            session: Arc::default(),
        })
    }

    pub async fn range(&self, range: Range) -> Result<Page> {
        self.call("KV/Range", range).await
    }

    pub async fn transact(&self, transaction: Transaction) -> Result<Outcome> {
        self.call("KV/Txn", transaction).await
    }

    pub async fn grant(&self, time: Duration) -> Result<Lease> {
        self.call("Lease/LeaseGrant", NewLease { seconds: time.as_secs() as i64 }).await
    }

    /// The call takes a stream, which here has one message.
    pub async fn keep_alive(&self, id: i64) -> Result<Lease> {
        self.call("Lease/LeaseKeepAlive", LeaseId { id }).await
    }

    pub async fn revoke(&self, id: i64) -> Result<()> {
        self.call("Lease/LeaseRevoke", LeaseId { id }).await
    }

    /// Logs in at the first call, and again when etcd has forgotten the session.
    async fn call<Q, A>(&self, method: &str, question: Q) -> Result<A>
    where
        Q: Message + Clone + 'static,
        A: Message + Default + 'static,
    {
        let in_words = |status| self.in_words(status);
        let Some(login) = &self.login else {
            return self.send(method, question, None).await.map_err(in_words);
        };
        let session = lock(&self.session).clone();
        if session.is_some() {
            match self.send(method, question.clone(), session).await {
                Err(status) if has_lapsed(&status) => {}
                answer => return answer.map_err(in_words),
            }
        }
        let Session { token } =
            self.send("Auth/Authenticate", login.clone(), None).await.map_err(in_words)?;
        let session = Some(token.parse()?);
        lock(&self.session).clone_from(&session);
        self.send(method, question, session).await.map_err(in_words)
    }

    /// A server that dislikes our certificate may only hang up.
    fn in_words(&self, status: Status) -> anyhow::Error {
        match causes(&status).last() {
            Some(cause) if self.has_tls => {
                anyhow!("{cause}; check {AUTHORITY}, {CERTIFICATE} and {KEY}")
            }
            Some(cause) => anyhow!("{cause}"),
            None => anyhow!("{}", status.message()),
        }
    }

    /// Leaves a member that fails, but repeats the call only if it surely had no effect.
    async fn send<Q: Message + Clone + 'static, A: Message + Default + 'static>(
        &self,
        method: &str,
        question: Q,
        session: Option<AsciiMetadataValue>,
    ) -> Result<A, Status> {
        let mut untried = self.members.len();
        loop {
            untried -= 1;
            let current = self.current.load(Relaxed);
            let mut request = Request::new(question.clone());
            session.clone().map(|token| request.metadata_mut().insert("token", token));
            let status = match ask(self.members[current].clone(), method, request).await {
                Ok(answer) => return Ok(answer),
                Err(status) => status,
            };
            if status.source().is_some() || status.code() == Code::Unavailable {
                self.current.store((current + 1) % self.members.len(), Relaxed);
            }
            if untried == 0 || !causes(&status).any(|cause| cause.is::<ConnectError>()) {
                return Err(status);
            }
        }
    }
}

async fn ask<Q: Message + 'static, A: Message + Default + 'static>(
    member: Channel,
    method: &str,
    request: Request<Q>,
) -> Result<A, Status> {
    let mut grpc = Grpc::new(member).max_decoding_message_size(usize::MAX);
    grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let path = format!("/etcdserverpb.{method}").parse().expect("the methods are ours");
    Ok(grpc.unary(request, path, ProstCodec::default()).await?.into_inner())
}

/// None if etcd itself has answered.
fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&cause| cause.source())
}

fn has_lapsed(status: &Status) -> bool {
    status.code() == Code::Unauthenticated || status.message().contains("auth store is old")
}

fn is_set(name: &&str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty())
}

fn tls() -> Result<ClientTlsConfig> {
    let pem = |name: &str| {
        let path = env::var(name).ok().filter(|path| !path.is_empty());
        let read = |path| fs::read(&path).with_context(|| format!("cannot read {name}, {path}"));
        path.map(read).transpose()
    };
    let config = match pem(AUTHORITY)? {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    let (certificate, key) = (pem(CERTIFICATE)?, pem(KEY)?);
    ensure!(certificate.is_some() == key.is_some(), "set both {CERTIFICATE} and {KEY}, or neither");
    Ok(match certificate.zip(key) {
        Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
        None => config,
    })
}
