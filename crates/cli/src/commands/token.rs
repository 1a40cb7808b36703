//! `creel token`.

use std::process::ExitCode;

use anyhow::Result;
use creel_api::{NewToken, Token, TokenRole};

use crate::locate::Target;
use crate::output::{Format, now, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print its secret, which is never shown again
    Create {
        /// Whom it names; jobs run as this user
        user: String,
        /// It may manage every job, node, queue and token
        #[arg(long, conflicts_with = "agent")]
        admin: bool,
        /// It may join nodes to the cluster, and nothing else
        #[arg(long)]
        agent: bool,
    },
    List,
    /// Refuse a token from now on, on open connections too
    Revoke {
        id: u32,
    },
}

pub fn run(Args { action, target, format }: Args) -> Result<ExitCode> {
    target.with_client(async |client| match action {
        Action::Create { user, admin, agent } => {
            let role = match (admin, agent) {
                (true, _) => TokenRole::Admin,
                (_, true) => TokenRole::Agent,
                _ => TokenRole::User,
            };
            format.print(&client.create_token(&NewToken { user, role }).await?, |token| {
                token.secret.clone().unwrap_or_default()
            })
        }
        Action::List => format.print(&client.tokens().await?, |tokens| {
            table(["ID", "USER", "ROLE", "AGE", "STATE"], tokens.iter().map(row))
        }),
        Action::Revoke { id } => format.print(&client.revoke_token(id).await?, |token| {
            format!("revoked token {id}, {}'s", token.user)
        }),
    })
}

fn row(token: &Token) -> [String; 5] {
    let state = if token.revoked { "revoked" } else { "valid" };
    [
        token.id.to_string(),
        token.user.clone(),
        format!("{:?}", token.role).to_lowercase(),
        (now() - token.created_ms).to_string(),
        state.into(),
    ]
}
