//! Showing the manager a Kerberos ticket (SPNEGO), when there is no token to show.

use std::net::ToSocketAddrs;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use creel_kerberos::{Context, Login, Mechanism, Principal};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{StatusCode, Url};

use super::Error;
use crate::{PRINCIPAL_HEADER, Problem};

pub struct Tickets {
    login: Login,
    /// For each manager that has asked for a ticket, the principal that it named.
    asked: Vec<OnceLock<Principal>>,
}

impl Tickets {
    pub fn new(login: Login, managers: usize) -> Self {
        Self { login, asked: vec![OnceLock::new(); managers] }
    }

    /// Notes a refusal that asks for a ticket, and says whether it does.
    pub fn are_asked_for(&self, manager: usize, refusal: &HeaderMap) -> bool {
        let named = refusal.get(PRINCIPAL_HEADER).and_then(|it| it.to_str().ok()?.parse().ok());
        named.map(|named| self.asked[manager].get_or_init(|| named)).is_some()
    }

    /// The `Authorization` for one request, if that manager has asked for any.
    pub async fn show(&self, manager: usize, url: &Url) -> Result<Option<HeaderValue>, Error> {
        let Some(named) = self.asked[manager].get().cloned() else { return Ok(None) };
        let (login, host) = (self.login.clone(), url.host_str().unwrap_or_default().to_string());
        let made = tokio::task::spawn_blocking(move || {
            Context::initiate(&login, &server_at(&host, named), Mechanism::Spnego)
        });
        let (_, ticket) = made.await.expect("it is not cancelled").map_err(|error| {
            let (status, message) = match self.login {
                Login::Cache => (
                    StatusCode::UNAUTHORIZED,
                    format!("{error}. With a token, run `creel login` instead"),
                ),
                // A daemon sits out the KDC's absence.
                Login::Keytab(..) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
            };
            let problem = Problem { code: "unauthenticated".into(), message };
            Error::Refused { status: status.as_u16(), problem }
        })?;
        let header = format!("Negotiate {}", BASE64_STANDARD.encode(ticket));
        let mut header = HeaderValue::try_from(header).expect("base64 is plain text");
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

/// A server is believed only about principals of its own machine, or it could pass the ticket on.
fn server_at(host: &str, named: Principal) -> Principal {
    let host = host.trim_matches(['[', ']']);
    let mut addresses = (host, 0).to_socket_addrs().into_iter().flatten();
    match addresses.any(|address| named.is_at(address.ip())) {
        true => named,
        false => Principal::service("HTTP", host),
    }
}
