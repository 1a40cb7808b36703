//! What is run to enter a container.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::account::Account;

/// A program to start in the container's control group.
pub struct Entry {
    pub arguments: Vec<String>,
    pub environment: Vec<(OsString, OsString)>,
    pub directory: PathBuf,
    /// `None` for the agent's own rights.
    pub account: Option<Account>,
}

/// Where the container's first process is, and as whom.
pub struct Inside {
    pub environment: Vec<(OsString, OsString)>,
    pub directory: PathBuf,
    pub account: Option<Account>,
}

pub fn entry(start: &creel_api::exec::Start, inside: Inside) -> Entry {
    let Inside { mut environment, directory, account } = inside;
    environment.extend(start.terminal.iter().map(|it| ("TERM".into(), it.kind.clone().into())));
    Entry { arguments: start.command.clone(), environment, directory, account }
}

/// `sandbox` is the command that started the container. Given another, it runs that beside it.
pub fn entry_to_image(start: &creel_api::exec::Start, sandbox: Vec<String>) -> Entry {
    let terminal = start.terminal.iter().map(|it| format!("--terminal={}", it.kind));
    let words =
        sandbox.into_iter().chain(terminal).chain(["--".into()]).chain(start.command.clone());
    Entry {
        arguments: words.collect(),
        environment: Vec::new(),
        directory: "/".into(),
        account: None,
    }
}
