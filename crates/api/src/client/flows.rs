//! The calls that drive jobs, which a manager of the first release does not know.

use reqwest::header::{CONNECTION, UPGRADE};
use reqwest::{Method, RequestBuilder, Upgraded};

use super::{Client, Error, unreachable};
use crate::exec::{self, Choice, Input, Output};
use crate::framing::{Channel, channel};
use crate::*;

impl Client {
    pub async fn submit_flow(&self, submission: &Submission) -> Result<Submitted, Error> {
        self.post(&["submissions"], submission).await.map_err(too_old)
    }

    pub async fn update(&self, id: &str, update: &JobUpdate) -> Result<SizedJob, Error> {
        let fill = |request: RequestBuilder| request.json(update);
        self.json(Method::PATCH, &["jobs", id], fill).await.map_err(too_old)
    }

    pub async fn pause_job(&self, id: &str) -> Result<SizedJob, Error> {
        self.post(&["jobs", id, "pause"], &()).await.map_err(too_old)
    }

    pub async fn resume_job(&self, id: &str) -> Result<SizedJob, Error> {
        self.post(&["jobs", id, "resume"], &()).await.map_err(too_old)
    }

    pub async fn rerun(&self, id: &str, rerun: &Rerun) -> Result<Reran, Error> {
        self.post(&["jobs", id, "rerun"], rerun).await.map_err(too_old)
    }

    pub async fn kill_all(&self, kills: &Kills) -> Result<Vec<Job>, Error> {
        self.post(&["kills"], kills).await.map_err(too_old)
    }

    pub async fn exec(
        &self,
        id: &str,
        choice: &Choice,
    ) -> Result<Channel<Upgraded, Output, Input>, Error> {
        self.session(&["jobs", id, "exec"], |request| request.query(choice)).await
    }

    /// An agent's end of the session that the manager has asked it for.
    pub async fn answer_exec(
        &self,
        session: u64,
    ) -> Result<Channel<Upgraded, Input, Output>, Error> {
        self.session(&["link"], |request| request.query(&[("session", session)])).await
    }

    async fn session<In, Out>(
        &self,
        path: &[&str],
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Channel<Upgraded, In, Out>, Error> {
        let upgrade =
            |request| fill(request).header(CONNECTION, "upgrade").header(UPGRADE, exec::PROTOCOL);
        let response = self.send(Method::GET, path, upgrade).await.map_err(too_old)?;
        response.upgrade().await.map(channel).map_err(|error| unreachable(self.url(), &error))
    }
}

fn too_old(error: Error) -> Error {
    match error {
        Error::Refused { status, problem }
            if problem.message.starts_with("there is no such route")
                || problem.message.contains("unknown field") =>
        {
            let message = "the manager is too old for that, so nothing was done; upgrade it".into();
            Error::Refused { status, problem: Problem { code: "manager-too-old".into(), message } }
        }
        other => other,
    }
}
