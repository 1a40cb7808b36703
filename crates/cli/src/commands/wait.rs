//! `creel wait`.

use std::process::ExitCode;

use anyhow::Result;
use creel_types::JobState;

use super::OneJob;
use crate::output::note;
use crate::streams::patiently;

pub fn run(args: OneJob) -> Result<ExitCode> {
    args.target.with_client(async |client| {
        // A manager that is not there at all is reported at once; one that goes away is waited for.
        let id = client.job(&args.job).await?.job.application_id;
        let job = patiently(async || client.wait(&id).await).await?;
        args.format.print(&job, |job| format!("job {} {}", job.id, job.state))?;
        if job.state == JobState::Succeeded {
            return Ok(ExitCode::SUCCESS);
        }
        let why = client.why(&id).await?;
        note(format!("{}\n{}", why.message, why.remedy));
        Ok(ExitCode::FAILURE)
    })
}
