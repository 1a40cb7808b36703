//! `creel login`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::locate::{Login, Target, block_on, read_token};
use crate::output::{Format, note};

#[derive(clap::Args)]
#[command(after_help = "Without --token, the token is read from standard input.")]
pub struct Args {
    /// Save only the address, and sign in with the ticket from `kinit`
    #[arg(long)]
    kerberos: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(Args { kerberos, target, format }: Args) -> Result<ExitCode> {
    let url = target.url.context("name the manager with --url")?;
    let token = match target.token {
        Some(_) if kerberos => {
            bail!("--kerberos takes no token; leave out --token and CREEL_TOKEN")
        }
        None if kerberos => None,
        Some(token) => Some(token),
        None => {
            if io::stdin().is_terminal() {
                note("paste the token, then press Enter");
            }
            Some(read_token(io::stdin()).context("no token came on standard input")?)
        }
    };
    let login = Login::new(&url, token);
    let cluster = block_on(async { Ok(login.client()?.cluster().await?) })?;
    login.save()?;
    format.print(&cluster, |cluster| {
        format!(
            "Logged in to {} as {}. Saved in {}",
            login.url,
            cluster.user,
            Login::path().display()
        )
    })
}
