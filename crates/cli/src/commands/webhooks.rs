//! The flags about webhooks, which `manager` and `up` share.

use anyhow::{Context, Result};
use creel_manager::WebhookRules;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Occasion {
    /// Every job's end, and critical findings
    End,
    /// The end of a job that did not succeed, and critical findings
    Failure,
}

#[derive(clap::Args)]
#[group(id = "webhooks")]
pub struct Args {
    /// What the cluster's --webhook is told of [default: end]
    #[arg(long, value_name = "OCCASION", requires = "webhook")]
    webhook_on: Option<Occasion>,
    /// Let jobs' own webhooks reach this address and those beneath it [default: none]
    #[arg(long, value_name = "URL")]
    allow_webhook: Vec<String>,
}

impl Args {
    pub fn only_failures(&self) -> bool {
        self.webhook_on == Some(Occasion::Failure)
    }

    pub fn rules(&self) -> Result<WebhookRules> {
        let mut rules = WebhookRules::default();
        let allowed = self.allow_webhook.iter().try_for_each(|address| rules.allow(address));
        allowed.context("in --allow-webhook").map(|()| rules)
    }

    /// The same again, for a manager in another process.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let allowed = self.allow_webhook.iter().map(|it| format!("--allow-webhook={it}"));
        allowed.chain(self.only_failures().then(|| "--webhook-on=failure".into()))
    }
}
