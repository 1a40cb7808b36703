//! An application's lifetime, as YARN's clients read it and change it.

use chrono::DateTime;
use creel_control::{JobRecord, Refused};
use creel_types::Time;
use creel_yarn::messages::more::*;
use prost::Message;

use super::client::job_named;
use crate::site::access::Viewer;
use crate::term::Term;
use crate::views::View;

const FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";
const LIFETIME: i32 = ApplicationTimeoutType::AppTimeoutLifetime as i32;

pub fn report(view: View, job: &JobRecord) -> GetApplicationReportResponse {
    let date = |expiry: Time| DateTime::from_timestamp_millis(view.wall(expiry).0.try_into().ok()?);
    let expiry = job.expiry().and_then(date).map(|date| date.format(FORMAT).to_string());
    let left = |expiry: Time| if job.outcome.is_some() { 0 } else { (expiry - view.now).0 / 1000 };
    let timeout = ApplicationTimeout {
        kind: LIFETIME,
        expiry: Some(expiry.unwrap_or("UNLIMITED".into())),
        seconds_left: Some(job.expiry().map_or(-1, |expiry| left(expiry) as i64)),
    };
    let timeouts = vec![AppTimeoutsMap { kind: Some(LIFETIME), timeout: Some(timeout) }];
    GetApplicationReportResponse {
        report: Some(ApplicationReport { timeouts, client_token: None }),
    }
}

pub async fn update(
    term: &Term,
    by: Viewer,
    UpdateApplicationTimeoutsRequest { application, timeouts }: UpdateApplicationTimeoutsRequest,
) -> Result<Vec<u8>, Refused> {
    let id = job_named(term, Some(application))?;
    let date = timeouts.last().and_then(|it| DateTime::parse_from_str(it.expiry(), FORMAT).ok());
    let date = date.ok_or_else(|| {
        Refused::new("bad-request", "give a lifetime's end, such as 2031-01-02T03:04:05.000+0000")
    })?;
    let wall = Time(date.timestamp_millis().try_into().unwrap_or(0));
    let updated = term.engine.try_call(move |state, now| {
        let view = state.view(now);
        view.job_to_change(&by, id)?;
        let expiry = now + (wall - view.wall(now));
        state.cluster.set_expiry(now, id, expiry)
    });
    updated.await.map(|()| UpdateApplicationTimeoutsResponse { timeouts }.encode_to_vec())
}
