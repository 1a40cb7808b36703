//! `creel yarn-site`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use creel_queuefile::{SiteReport, Status, check_site_path};
use creel_types::printable;

use crate::output::{Format, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say which settings are honoured, not needed or unsupported. Needs no cluster
    Check { file: PathBuf },
}

pub fn run(Args { action: Action::Check { file }, format }: Args) -> Result<ExitCode> {
    format.print(&check_site_path(&file)?, describe)
}

fn describe(report: &SiteReport) -> String {
    let rows = report.settings.iter().map(|setting| {
        let status = match setting.status {
            Status::Honoured => "honoured",
            Status::NotNeeded => "not needed",
            Status::Unsupported => "unsupported",
        };
        [status.into(), setting.key.clone(), setting.note.clone()]
    });
    let words = |flags: &[String]| {
        let shown: Vec<_> = flags.iter().map(|flag| printable(flag)).collect();
        shlex::try_join(shown.iter().map(String::as_str)).expect("printable text holds no NUL")
    };
    format!(
        "{}\n\nTo start Creel with these settings:\n  creel manager {}\n  creel agent {}",
        table(["STATUS", "SETTING", "NOTE"], rows),
        words(&report.manager_flags),
        words(&report.agent_flags)
    )
}
