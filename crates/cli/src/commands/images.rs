//! A node's flags for container images, and `creel sandbox`, which its supervisor starts.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use creel_agent::ImagePolicy;
use creel_api::image::Mount;

use crate::daemon::own_command;

#[derive(clap::Args)]
#[group(id = "images")]
#[command(next_help_heading = "Images")]
pub struct Args {
    /// Run no container images
    #[arg(long, conflicts_with_all = ["image_runtime", "image_mounts", "image_registries"])]
    no_images: bool,
    /// An OCI runtime that takes runc's flags [default: runc, if it is installed]
    #[arg(long, value_name = "PROGRAM")]
    image_runtime: Option<PathBuf>,
    /// Let jobs mount this path, or anything in it, into their images; with :rw, for writing too
    #[arg(long = "image-mount", value_name = "PATH[:rw]", value_delimiter = ',')]
    image_mounts: Vec<Mount>,
    /// Pull only from these; http://HOST is reached without TLS [default: any]
    #[arg(long = "image-registry", value_name = "HOST[/PREFIX]", value_delimiter = ',')]
    image_registries: Vec<String>,
}

impl Args {
    pub fn policy(&self) -> Result<Option<ImagePolicy>> {
        let name = self.image_runtime.clone().unwrap_or("runc".into());
        // Debian has runc in a folder that is not on a user's PATH.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(["/usr/sbin".into(), ".".into()]);
        let folders = folders.filter(|it| it.is_absolute() || name.components().count() > 1);
        let runtime = folders.map(|folder| folder.join(&name)).find(|file| file.is_file());
        let is_asked_for = self.image_runtime.is_some()
            || !self.image_mounts.is_empty()
            || !self.image_registries.is_empty();
        if self.no_images || runtime.is_none() && !is_asked_for {
            return Ok(None);
        }
        let runtime = runtime
            .with_context(|| format!("images need {}, which is not installed", name.display()))?;
        for Mount { source, destination, .. } in &self.image_mounts {
            ensure!(
                source == destination,
                "--image-mount takes a path alone; each job says where it appears"
            );
        }
        let mut policy = ImagePolicy::new(std::path::absolute(runtime)?, own_command("sandbox")?);
        (policy.mounts, policy.registries) =
            (self.image_mounts.clone(), self.image_registries.clone());
        Ok(Some(policy))
    }
}

#[derive(clap::Args)]
pub struct Sandbox {
    bundle: PathBuf,
    #[arg(long, requires = "command")]
    terminal: Option<String>,
    /// To run in a container that has started
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn sandbox(args: Sandbox) -> ! {
    match args.command.is_empty() {
        true => creel_agent::run_sandbox(&args.bundle),
        false => creel_agent::enter_sandbox(&args.bundle, args.terminal.as_deref(), &args.command),
    }
}
