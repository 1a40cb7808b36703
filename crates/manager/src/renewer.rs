//! Keeping jobs' HDFS tokens alive until they end, and then cancelling them.
//!
//! Only the tokens are stored. A new term renews each at once, and so learns when it expires.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use creel_storage::{HDFS_TOKEN, Renewer};
use creel_types::{Finding, JobId, Severity, Span, Time, printable};
use creel_yarn::messages::Token;
use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::sleep;

use crate::lock;
use crate::site::clock::wall_time;
use crate::site::job_tokens::JobTokens;
use crate::store::records;
use crate::term::Term;

const FINDING: &str = "token-not-renewed";
const CALLS_AT_ONCE: usize = 32;
const SHORTEST_WAIT: Span = Span::seconds(1);
const LONGEST_WAIT: Span = Span::hours(1);
const LONGEST_RETRY: Span = Span::minutes(1);
/// With less than this left, a name node's absence is critical.
const SOON: Span = Span::minutes(10);
/// The job's node still needs them to remove its staging folder.
const GRACE: Duration = Duration::from_secs(5);
const CANCEL_TRIES: u32 = 6;

struct Keeper<'a> {
    term: &'a Term,
    renewer: Option<Renewer>,
    calls: Semaphore,
    /// By identifier and password. A job that submits another passes its tokens on.
    holders: Mutex<HashMap<[Vec<u8>; 2], Holders>>,
}

#[derive(Default)]
struct Holders {
    jobs: usize,
    /// One of them asked that it not be cancelled.
    is_spared: bool,
}

pub type Arrivals = mpsc::UnboundedReceiver<(JobId, JobTokens)>;

/// Runs for as long as the term does.
pub async fn work(term: &Term, mut arrivals: Arrivals) {
    let renewer = (term.site.kerberos.as_ref())
        .map(|it| Renewer { keytab: it.keytab.clone(), principal: it.principal.clone() });
    let calls = Semaphore::new(CALLS_AT_ONCE);
    let keeper = Keeper { term, renewer, calls, holders: Mutex::default() };
    let arrivals = futures_util::stream::poll_fn(|context| arrivals.poll_recv(context));
    arrivals.for_each_concurrent(None, |(job, tokens)| keeper.keep(job, tokens)).await;
}

fn key(token: &Token) -> [Vec<u8>; 2] {
    [token.identifier.clone(), token.password.clone()]
}

impl Keeper<'_> {
    async fn keep(&self, job: JobId, kept: JobTokens) {
        let tokens = kept.tokens();
        for token in &tokens {
            let mut all = lock(&self.holders);
            let holders = all.entry(key(token)).or_default();
            holders.jobs += 1;
            holders.is_spared |= !kept.cancels;
        }
        let troubles = Mutex::new(vec![None; tokens.len()]);
        let renewals = tokens.iter().enumerate().map(|(index, token)| {
            let troubles = &troubles;
            self.renew(token, move |trouble| {
                if !kept.has_keytab {
                    self.tell(job, &mut lock(troubles), index, trouble);
                }
            })
        });
        let ended = self.term.engine.watch(job, LONGEST_WAIT.into(), move |state, _, _| {
            state.cluster.job(job).is_none_or(|job| job.is_settled()).then_some(())
        });
        let ended = tokio::select! {
            ended = ended => ended,
            _ = async { (join_all(renewals).await, std::future::pending::<()>().await) } => return,
        };
        if ended.is_ok() {
            sleep(GRACE).await;
            join_all(tokens.iter().map(|token| self.let_go(job, token))).await;
            self.term.engine.tell(move |state, _| state.save(records::job_tokens(job, None)));
        }
    }

    /// Returns once nothing more can be done for the token.
    async fn renew(&self, token: &Token, report: impl Fn(Option<Finding>)) {
        let trouble = |severity, what: String, fix: &str| {
            let name = printable(&format!("Its {} for {:.200}", token.kind, token.service));
            report(Some(Finding::new(FINDING, severity, format!("{name} {what}."), fix)))
        };
        let own_keytab =
            "Submit a long job with --principal and --keytab, so that it gets new tokens.";
        let renewer = match &self.renewer {
            Some(renewer) if token.kind == HDFS_TOKEN => renewer,
            Some(_) => {
                let what = "is of a kind that Creel does not renew, and lapses, as a rule in a day";
                return trouble(Severity::Warning, what.into(), own_keytab);
            }
            None => {
                let what = "will lapse, as a rule in a day, since the manager has no keytab";
                let fix = "Have an operator start `creel manager` with --keytab.";
                return trouble(Severity::Warning, what.into(), fix);
            }
        };
        let (mut expires, mut retry) = (None::<Time>, SHORTEST_WAIT);
        loop {
            let renewed = self.in_turn(renewer.renew(token)).await.map(Time);
            let left = |expires: Time| expires - wall_time();
            let date = |expires: Time| {
                let date = chrono::DateTime::from_timestamp_millis(expires.0 as i64);
                date.unwrap_or_default().format("%Y-%m-%d %H:%M:%S UTC")
            };
            let wait = match renewed {
                Ok(last) if expires == Some(last) => {
                    let what = format!("has reached its longest life, and ends at {}", date(last));
                    return trouble(Severity::Critical, what, own_keytab);
                }
                Ok(later) => {
                    report(None);
                    (expires, retry) = (Some(later), SHORTEST_WAIT);
                    Span(left(later).0 / 3).min(LONGEST_WAIT)
                }
                Err(error) => {
                    let until = expires.map(|it| format!(", and ends at {}", date(it)));
                    let why = printable(&error.to_string());
                    let what = format!("cannot be renewed{}: {why}", until.unwrap_or_default());
                    if error.is_final {
                        let fix = format!(
                            "Submit the job again with a new token, whose renewer \
                             (yarn.resourcemanager.principal) is {}.",
                            renewer.principal
                        );
                        return trouble(Severity::Critical, what, &fix);
                    }
                    let is_soon = expires.is_some_and(|it| left(it) < SOON);
                    let severity = if is_soon { Severity::Critical } else { Severity::Warning };
                    trouble(severity, what, "The manager keeps trying; tell an operator.");
                    retry = Span(retry.0 * 2).min(LONGEST_RETRY);
                    let ahead = expires.map(left).filter(|left| *left > Span::ZERO);
                    ahead.map_or(retry, |left| retry.min(Span(left.0 / 3)))
                }
            };
            sleep(wait.max(SHORTEST_WAIT).into()).await;
        }
    }

    /// A job has one such finding: the worst of its tokens', or the last one marked as passed.
    fn tell(&self, job: JobId, all: &mut [Option<Finding>], index: usize, now: Option<Finding>) {
        let before = std::mem::replace(&mut all[index], now);
        if before == all[index] {
            return;
        }
        let worst = all.iter().flatten().min_by_key(|finding| finding.severity).cloned();
        let passed = before.map(|mut finding| {
            finding.mark_passed();
            finding
        });
        if let Some(finding) = worst.or(passed) {
            tracing::warn!("job {job}: {}", finding.message);
            self.term.engine.tell(move |state, _| state.cluster.job_finding(job, finding));
        }
    }

    /// Cancels the token if no other job needs it.
    async fn let_go(&self, job: JobId, token: &Token) {
        let last = {
            let (mut all, key) = (lock(&self.holders), key(token));
            let holders = all.get_mut(&key).expect("this job is one of them");
            holders.jobs -= 1;
            if holders.jobs == 0 { all.remove(&key) } else { None }
        };
        let is_due = last.is_some_and(|it| !it.is_spared) && token.kind == HDFS_TOKEN;
        let Some(renewer) = self.renewer.as_ref().filter(|_| is_due) else { return };
        for tries in 1..=CANCEL_TRIES {
            // Or a job could have anyone's token cancelled by naming it.
            let cancel = async {
                renewer.renew(token).await?;
                renewer.cancel(token).await
            };
            match self.in_turn(cancel).await {
                Err(error) if !error.is_final && tries == CANCEL_TRIES => {
                    let why = printable(&error.to_string());
                    tracing::warn!("a token of job {job} is left to lapse: {why}");
                }
                Err(error) if !error.is_final => sleep(GRACE * tries * tries).await,
                _ => return,
            }
        }
    }

    async fn in_turn<T>(&self, call: impl Future<Output = T>) -> T {
        let _turn = self.calls.acquire().await;
        Box::pin(call).await
    }
}
