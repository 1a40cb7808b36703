//! Why a call to the manager failed, and what to do about it.

use crate::Problem;

pub(super) const FROZEN: &str = "it takes connections but says nothing, so it may be frozen";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{0}` is not a manager's address; write it like http://127.0.0.1:8088")]
    BadUrl(String),
    /// Trying again may help.
    #[error("no manager answers at {url} ({cause}); {}", advice(.cause))]
    Unreachable { url: String, cause: String },
    #[error("{}", .problem.message)]
    Refused { status: u16, problem: Problem },
}

fn advice(cause: &str) -> &str {
    match cause {
        FROZEN => "see to its process and its disk, and expect that a request may yet take effect",
        _ if cause.contains("UnknownIssuer") => {
            "its certificate is not trusted here; set SSL_CERT_FILE to the manager's authority.pem"
        }
        _ => "start one with `creel up`, or set CREEL_URL",
    }
}

impl Error {
    /// The manager is away, or is there but not leading.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { status: 503, .. })
    }

    /// The request never reached a manager that was at work.
    pub fn is_frozen(&self) -> bool {
        matches!(self, Self::Unreachable { cause, .. } if cause == FROZEN)
    }
}

pub(super) fn unreachable(url: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    Error::Unreachable { url: url.into(), cause: root.to_string() }
}
