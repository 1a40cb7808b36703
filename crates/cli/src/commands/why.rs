//! `creel why`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::Why;

use super::OneJob;
use crate::output::lines;

pub fn run(args: OneJob) -> Result<ExitCode> {
    let why = args.target.with_client(async |client| Ok(client.why(&args.job).await?))?;
    args.format.print(&why, describe)
}

fn describe(why: &Why) -> String {
    let field = |name: &str, text: &str| {
        if text.is_empty() {
            String::new()
        } else {
            format!("{name:<10}{}\n", lines(text, "          "))
        }
    };
    let mut text =
        field("Reason", &why.reason) + &field("", &why.message) + &field("Remedy", &why.remedy);
    for finding in &why.findings {
        text += "\n";
        text += &field(
            finding.severity.to_string().as_str(),
            &format!("{}: {}", finding.code, finding.message),
        );
        text += &field("Evidence", &finding.evidence.join("\n"));
        text += &field("Fix", &finding.fix);
    }
    text
}
