//! The HTTP client that the command line and agents use.

mod error;
mod flows;
mod tickets;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use creel_kerberos::Login;
use futures_util::{Stream, TryStreamExt, stream};
use reqwest::header::{AUTHORIZATION, CONNECTION, UPGRADE};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Upgraded, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

pub use self::error::Error;
use self::error::{FROZEN, unreachable};
use self::tickets::Tickets;
use crate::framing::{Channel, channel};
use crate::link::extended::{self, Order, Report};
use crate::link::{self, FromAgent, ToAgent};
use crate::*;

const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// A manager that is cut off sends no reset, so silence has to end the connection.
const UNACKNOWLEDGED_PATIENCE: Duration = Duration::from_secs(4);
/// A frozen manager's kernel still acknowledges, and an answer may rightly take days. So one that
/// is slow to come is followed by a question that the manager can answer at once.
const FIRST_PROBE_AFTER: Duration = Duration::from_secs(3);
const PROBE_EVERY: Duration = Duration::from_secs(20);
const PROBE_PATIENCE: Duration = Duration::from_secs(12);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    managers: Arc<[Url]>,
    /// The one that answered last.
    leader: Arc<AtomicUsize>,
    token: Option<String>,
    /// Shown only without a token, and only once a manager has asked.
    tickets: Arc<Tickets>,
    acts_for: Option<String>,
}

impl Client {
    /// `urls` names one manager, or a leader and its standbys with commas between.
    pub fn new(urls: &str, token: Option<String>) -> Result<Self, Error> {
        let parse = |url: &str| {
            let parsed =
                Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            parsed.ok_or_else(|| Error::BadUrl(url.into()))
        };
        let managers: Arc<[Url]> = urls.split(',').map(parse).collect::<Result<_, _>>()?;
        let builder = reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_PATIENCE);
        let builder = builder
            .tcp_user_timeout(UNACKNOWLEDGED_PATIENCE)
            .tcp_keepalive(UNACKNOWLEDGED_PATIENCE);
        let (token, authority) = token.as_deref().map(split_token).unzip();
        let builder = match authority.flatten() {
            Some(der) => builder.tls_built_in_root_certs(false).add_root_certificate(
                Certificate::from_der(&der).map_err(|error| unreachable(urls, &error))?,
            ),
            // Reading the system's authorities takes longer than a whole command on loopback.
            None => {
                builder.tls_built_in_root_certs(managers.iter().any(|url| url.scheme() == "https"))
            }
        };
        let http = builder.build().map_err(|error| unreachable(urls, &error))?;
        Ok(Self {
            http,
            tickets: Tickets::new(Login::Cache, managers.len()).into(),
            managers,
            leader: Arc::default(),
            token: token.map(Into::into),
            acts_for: None,
        })
    }

    /// Makes every request as `user`, which the manager's rules for proxy users must allow.
    pub fn acting_for(self, user: String) -> Self {
        Self { acts_for: Some(user), ..self }
    }

    /// Takes its Kerberos tickets from there, and not from `kinit`.
    pub fn with_login(self, login: Login) -> Self {
        Self { tickets: Tickets::new(login, self.managers.len()).into(), ..self }
    }

    /// The manager that answered last, without a trailing slash.
    pub fn url(&self) -> &str {
        self.managers[self.leader.load(Ordering::Relaxed)].as_str().trim_end_matches('/')
    }

    /// Each manager's host and port.
    pub fn managers(&self) -> Vec<(String, u16)> {
        let address = |url: &Url| Some((url.host_str()?.to_string(), url.port_or_known_default()?));
        self.managers.iter().filter_map(address).collect()
    }

    pub async fn cluster(&self) -> Result<Cluster, Error> {
        self.get(&["cluster"]).await
    }

    /// A manager that is too old to know of it asks for nothing.
    pub async fn security(&self) -> Result<Security, Error> {
        match self.get(&["security"]).await {
            Err(Error::Refused { status: 404, .. }) => Ok(Security::default()),
            answer => answer,
        }
    }

    /// Kills the running jobs, waits for their containers to end, and ends the manager.
    pub async fn stop_cluster(&self) -> Result<(), Error> {
        self.post(&["cluster", "stop"], &()).await
    }

    /// What a recount of the manager's books finds wrong.
    pub async fn audit(&self) -> Result<Vec<String>, Error> {
        self.get(&["cluster", "audit"]).await
    }

    pub async fn submit(&self, job: &NewJob) -> Result<Job, Error> {
        self.post(&["jobs"], job).await
    }

    pub async fn submit_with(&self, job: &NewJob, options: &JobOptions) -> Result<Job, Error> {
        self.json(Method::POST, &["jobs"], |request| request.query(options).json(job)).await
    }

    /// As [`submit_with`](Self::submit_with), and tells of the size that the job starts at.
    pub async fn submit_sized(
        &self,
        job: &NewJob,
        options: &JobOptions,
    ) -> Result<SizedJob, Error> {
        self.json(Method::POST, &["jobs"], |request| request.query(options).json(job)).await
    }

    pub async fn report_driver(&self, watcher: &str, report: &DriverReport) -> Result<(), Error> {
        self.post(&["drivers", watcher], report).await
    }

    pub async fn preview(&self, proposal: &Proposal) -> Result<Preview, Error> {
        self.post(&["preview"], proposal).await
    }

    pub async fn jobs(&self, filter: &JobFilter) -> Result<Vec<Job>, Error> {
        self.json(Method::GET, &["jobs"], |request| request.query(filter)).await
    }

    pub async fn job(&self, id: &str) -> Result<JobDetail, Error> {
        self.get(&["jobs", id]).await
    }

    pub async fn sized_jobs(&self, filter: &JobFilter) -> Result<Vec<SizedJob>, Error> {
        self.json(Method::GET, &["jobs"], |request| request.query(filter)).await
    }

    pub async fn sized_job(&self, id: &str) -> Result<SizedDetail, Error> {
        self.get(&["jobs", id]).await
    }

    pub async fn why(&self, id: &str) -> Result<Why, Error> {
        self.get(&["jobs", id, "why"]).await
    }

    /// Returns once the job has ended and its containers are gone.
    pub async fn wait(&self, id: &str) -> Result<Job, Error> {
        self.get(&["jobs", id, "end"]).await
    }

    pub async fn kill(&self, id: &str) -> Result<Job, Error> {
        self.post(&["jobs", id, "kill"], &()).await
    }

    pub async fn change(&self, id: &str, change: &JobChange) -> Result<Job, Error> {
        self.json(Method::PATCH, &["jobs", id], |request| request.json(change)).await
    }

    pub async fn logs<'a>(
        &'a self,
        id: &str,
        filter: &LogFilter,
    ) -> Result<impl Stream<Item = Result<LogEvent, Error>> + Unpin + use<'a>, Error> {
        let response =
            self.send(Method::GET, &["jobs", id, "logs"], |request| request.query(filter)).await?;
        let body = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
        let lines = FramedRead::new(body, LinesCodec::new());
        Ok(Box::pin(stream::try_unfold(lines, async |mut lines| {
            let line = self.unless_frozen(lines.try_next()).await?;
            let Some(line) = line.map_err(|error| unreachable(self.url(), &error))? else {
                return Ok(None);
            };
            let event = serde_json::from_str(&line);
            Ok(Some((event.map_err(|error| unreachable(self.url(), &error))?, lines)))
        })))
    }

    pub async fn overview(&self) -> Result<Overview, Error> {
        self.get(&["overview"]).await
    }

    pub async fn usage(&self, filter: &UsageFilter) -> Result<Vec<UsageRow>, Error> {
        self.json(Method::GET, &["usage"], |request| request.query(filter)).await
    }

    pub async fn waste(&self, filter: &WasteFilter) -> Result<Waste, Error> {
        self.json(Method::GET, &["usage", "waste"], |request| request.query(filter)).await
    }

    pub async fn sizes(&self, filter: &SizeFilter) -> Result<Vec<RememberedSize>, Error> {
        self.json(Method::GET, &["sizes"], |request| request.query(filter)).await
    }

    /// Gives what was forgotten.
    pub async fn reset_sizes(&self, filter: &SizeFilter) -> Result<Vec<RememberedSize>, Error> {
        self.json(Method::DELETE, &["sizes"], |request| request.query(filter)).await
    }

    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        self.get(&["nodes"]).await
    }

    pub async fn drain(&self, node: &str, drain: &Drain) -> Result<Node, Error> {
        self.post(&["nodes", node, "drain"], drain).await
    }

    pub async fn resume(&self, node: &str) -> Result<Node, Error> {
        self.post(&["nodes", node, "resume"], &()).await
    }

    pub async fn forget_node(&self, node: &str) -> Result<(), Error> {
        self.json(Method::DELETE, &["nodes", node], |request| request).await
    }

    pub async fn queues(&self) -> Result<Vec<Queue>, Error> {
        self.get(&["queues"]).await
    }

    /// Makes the manager read its queue file again. Gives the keys that have no effect.
    pub async fn reload_queues(&self) -> Result<Vec<String>, Error> {
        self.post(&["queues", "reload"], &()).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        self.get(&["tokens"]).await
    }

    pub async fn create_token(&self, token: &NewToken) -> Result<Token, Error> {
        self.post(&["tokens"], token).await
    }

    pub async fn revoke_token(&self, id: u32) -> Result<Token, Error> {
        self.json(Method::DELETE, &["tokens", &id.to_string()], |request| request).await
    }

    /// Opens an agent's link, with the plain messages alone.
    pub async fn link(&self) -> Result<Channel<Upgraded, ToAgent, FromAgent>, Error> {
        let response = self.send(Method::GET, &["link"], upgrade).await?;
        response.upgrade().await.map(channel).map_err(|error| unreachable(self.url(), &error))
    }

    /// Opens an agent's link, to a manager of any version.
    pub async fn extended_link(&self) -> Result<extended::Channel<Upgraded, Order, Report>, Error> {
        let offer = |request| upgrade(request).header(extended::HEADER, extended::REVISION);
        let response = self.send(Method::GET, &["link"], offer).await?;
        let is_extended = response.headers().contains_key(extended::HEADER);
        let io = response.upgrade().await.map_err(|error| unreachable(self.url(), &error))?;
        Ok(extended::channel(io, is_extended))
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Error> {
        self.json(Method::GET, path, |request| request).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.json(Method::POST, path, |request| request.json(body)).await
    }

    async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, Error> {
        let response = self.send(method, path, fill).await?;
        self.unless_frozen(response.json()).await?.map_err(|error| unreachable(self.url(), &error))
    }

    /// Waits for as long as the manager shows that it is at work.
    async fn unless_frozen<T>(&self, answer: impl Future<Output = T>) -> Result<T, Error> {
        let url = self.url();
        let frozen = async {
            sleep(FIRST_PROBE_AFTER).await;
            while timeout(PROBE_PATIENCE, self.probe(url)).await.is_ok() {
                sleep(PROBE_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            answer = answer => Ok(answer),
            () = frozen => Err(Error::Unreachable { url: url.into(), cause: FROZEN.into() }),
        }
    }

    /// Returns at any answer, even a refusal.
    async fn probe(&self, url: &str) {
        let ask = || self.authorized(self.http.get(format!("{url}/healthz"))).send();
        while ask().await.is_err_and(|error| error.is_timeout()) {}
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.query(self.acts_for.as_ref().map(|user| ("doAs", user)).as_slice());
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// Tries each manager once, but moves on only when the request surely had no effect.
    async fn send(
        &self,
        method: Method,
        path: &[&str],
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut untried = self.managers.len();
        loop {
            untried -= 1;
            let current = self.leader.load(Ordering::Relaxed);
            let mut url = self.managers[current].clone();
            url.set_path(PREFIX);
            url.path_segments_mut().expect("HTTP addresses have paths").extend(path);
            let ticket = self.tickets.show(current, &url).await?;
            let has_shown = ticket.is_some() || self.token.is_some();
            let request = self.authorized(fill(self.http.request(method.clone(), url)));
            let request =
                request.headers(ticket.map(|it| (AUTHORIZATION, it)).into_iter().collect());
            let (error, had_no_effect) = match self.unless_frozen(request.send()).await {
                Ok(Ok(response)) if response.status().as_u16() < 400 => return Ok(response),
                Ok(Ok(it)) if !has_shown && self.tickets.are_asked_for(current, it.headers()) => {
                    untried += 1;
                    continue;
                }
                Ok(Ok(response)) => {
                    let standing_by = response.status() == StatusCode::SERVICE_UNAVAILABLE;
                    (self.refusal(response).await, standing_by)
                }
                Ok(Err(error)) => (unreachable(self.url(), &error), error.is_connect()),
                Err(frozen) => (frozen, method == Method::GET),
            };
            if error.is_passing() {
                self.leader.store((current + 1) % self.managers.len(), Ordering::Relaxed);
            }
            if untried == 0 || !had_no_effect {
                return Err(error);
            }
        }
    }

    async fn refusal(&self, response: Response) -> Error {
        let status = response.status();
        let not_ours = |_| Problem {
            code: "not-creel".into(),
            message: format!("{} answered {status}; is it a Creel manager?", self.url()),
        };
        Error::Refused {
            status: status.as_u16(),
            problem: response.json().await.unwrap_or_else(not_ours),
        }
    }
}

fn upgrade(request: RequestBuilder) -> RequestBuilder {
    request
        .header(CONNECTION, "upgrade")
        .header(UPGRADE, link::PROTOCOL)
        .timeout(link::PING_EVERY + Duration::from_secs(1))
}
