//! Joins a caller to a node, for a command inside a running container.
//!
//! The node calls back on a connection of its own, so a slow terminal never holds its link up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use creel_api as api;
use creel_api::exec::{self, Choice};
use creel_api::link::extended::Order;
use creel_control::{Container, Job, Refused, Role};
use creel_types::ContainerId;
use creel_types::node::capability;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::reply::{Encoded, NamedJob, Params, bad_request};
use crate::lock;
use crate::site::access::{Caller, Viewer};
use crate::term::Term;

const NODE_PATIENCE: Duration = Duration::from_secs(10);
const MOST_LISTED: usize = 5;
/// Each takes a process and open files from a node's agent.
const MOST_OF_A_USER: usize = 64;

#[derive(Clone, Default)]
pub struct Sessions {
    /// Callers whose nodes have yet to call back, by a number that only that node is told.
    waiting: Arc<Mutex<HashMap<u64, oneshot::Sender<OnUpgrade>>>>,
    places: Arc<Mutex<HashMap<String, Arc<Semaphore>>>>,
}

impl Sessions {
    /// Takes a node's call.
    pub fn answer(&self, session: u64, request: Request) -> Encoded {
        let caller = lock(&self.waiting).remove(&session);
        let joined = caller.and_then(|caller| caller.send(hyper::upgrade::on(request)).ok());
        joined.map(|()| switch()).ok_or_else(|| bad_request("nobody waits for that session"))
    }

    fn place_for(&self, user: &str) -> Result<OwnedSemaphorePermit, Refused> {
        let all = || Semaphore::new(MOST_OF_A_USER).into();
        let places = lock(&self.places).entry(user.into()).or_insert_with(all).clone();
        places.try_acquire_owned().map_err(|_| {
            cannot(format!("you have {MOST_OF_A_USER} commands in containers already; end some"))
        })
    }

    fn open(&self) -> (u64, oneshot::Receiver<OnUpgrade>) {
        let (session, (caller, call)) = (rand::random(), oneshot::channel());
        let mut sessions = lock(&self.waiting);
        sessions.retain(|_, caller| !caller.is_closed());
        sessions.insert(session, caller);
        (session, call)
    }
}

fn switch() -> Response {
    let headers = [(CONNECTION, "upgrade"), (UPGRADE, exec::PROTOCOL)];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

/// Upgrades to a session of `creel exec`. Only the job's owner or an administrator may.
#[utoipa::path(get, path = "/jobs/{id}/exec", params(("id" = String, Path), Choice), responses((status = SWITCHING_PROTOCOLS), (status = "4XX", body = api::Problem)))]
pub async fn exec(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    Extension(sessions): Extension<Sessions>,
    by: Viewer,
    NamedJob(id): NamedJob,
    Params(choice): Params<Choice>,
    request: Request,
) -> Encoded {
    let found = term.engine.try_call(move |state, now| {
        let Container { id, node, .. } = choose(state.view(now).own_job(&by, id)?, &choice)?;
        let cluster = &state.cluster;
        if !cluster.find_node(node).is_some_and(|it| cluster.node(it).has(capability::EXEC)) {
            return Err(cannot(format!(
                "{node} cannot run a command in a container; that takes a current Creel agent"
            )));
        }
        Ok((*id, node.clone(), state.link_to(node)))
    });
    let (container, node, link): (ContainerId, _, _) = found.await?;
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != exec::PROTOCOL) {
        return Err(bad_request("this route is for `creel exec`"));
    }
    let silent = || cannot(format!("the agent of {node} does not answer; see `creel nodes`"));
    let (place, (session, call)) = (sessions.place_for(&caller.user)?, sessions.open());
    link.ok_or_else(silent)?.send(Order::Exec { session, container });
    let of_node =
        timeout(NODE_PATIENCE, call).await.ok().and_then(Result::ok).ok_or_else(silent)?;
    tracing::info!("{} runs a command in container {container}", caller.user);
    tokio::spawn(async move {
        let join = async {
            let (one, other) = tokio::try_join!(hyper::upgrade::on(request), of_node).ok()?;
            copy_bidirectional(&mut TokioIo::new(one), &mut TokioIo::new(other)).await.ok()
        };
        tokio::select! {
            _ = join => {}
            _ = term.site.access.revocation(&caller) => {}
            () = term.ended.cancelled() => {}
        }
        drop(place);
    });
    Ok(switch())
}

fn cannot(message: String) -> Refused {
    Refused::new("cannot-exec", message)
}

fn choose<'a>(job: &'a Job, choice: &Choice) -> Result<&'a Container, Refused> {
    let id = job.record.id;
    // A worker has room before its master launches it. A copy is about to start.
    let runs =
        |it: &&Container| it.end.is_none() && (it.role != Role::Worker || it.started.is_some());
    let running = job.containers().filter(runs);
    let found = match (choice.container, choice.index) {
        (Some(container), _) => running.clone().find(|it| it.id == container),
        (None, Some(index)) => running.clone().find(|it| it.role == Role::Copy(index)),
        (None, None) if running.clone().nth(1).is_none() => running.clone().next(),
        (None, None) => running.clone().find(|it| it.role == Role::Master),
    };
    found.ok_or_else(|| {
        let flags = Vec::from_iter(running.take(MOST_LISTED).map(|it| match it.role {
            Role::Copy(index) => format!("--index {index}"),
            _ => format!("--container {}", it.id),
        }));
        cannot(match flags.is_empty() {
            true => format!("job {id} has no running container; `creel why {id}` says why"),
            false => {
                format!("name a container of job {id} that runs, such as {}", flags.join(" or "))
            }
        })
    })
}
