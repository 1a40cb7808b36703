//! Kerberos through the system's GSSAPI library, which is loaded when it is first needed, and
//! Hadoop's rules for turning principals into users.

mod context;
mod error;
mod keytab;
mod library;
mod principal;
mod rules;

pub use context::{Accepted, Context, Mechanism};
pub use error::Error;
pub use keytab::{Keytab, Login, default_realm};
pub use principal::Principal;
pub use rules::NameRules;
