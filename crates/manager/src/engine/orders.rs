//! The cluster's effects as orders to nodes.

use std::collections::BTreeMap;

use creel_api::link::extended::Order;
use creel_api::link::{Grant, Program, ToAgent};
use creel_control::{Container, Effect, Submission, Terms};
use creel_core::NodeId;
use creel_types::JobId;

use crate::site::tokens::master_context;
use crate::views::View;

/// What each job that has not settled runs.
pub type Programs = BTreeMap<JobId, Program>;

pub fn order_for(view: View, programs: &Programs, effect: Effect) -> Option<(NodeId, Order)> {
    let limited = |&Terms { container, .. }: &Terms, message| {
        let loan = view.cluster.container(container).and_then(Container::loan);
        match (view.cluster.time_limit(view.now, container), loan) {
            (limit, Some(loan)) => Order::Lent(message, limit, loan),
            (Some(limit), None) => Order::Limited(message, limit),
            (None, None) => Order::Plain(message),
        }
    };
    Some(match effect {
        Effect::Launch { node, terms, copy, gang_hosts } => {
            let submitted = programs.get(&terms.container.job)?;
            let program = program(view, submitted, &terms, copy, gang_hosts.as_deref())?;
            (node, limited(&terms, ToAgent::Launch(grant(view, &terms)?, program)))
        }
        Effect::Reserve { node, terms } => {
            (node, limited(&terms, ToAgent::Reserve(grant(view, &terms)?)))
        }
        Effect::Stop { node, container, grace } => {
            (node, ToAgent::Stop { container, grace }.into())
        }
        Effect::Retime { node, container } => {
            (node, Order::Retime(container, view.cluster.time_limit(view.now, container)?))
        }
        Effect::Acknowledge { .. } => unreachable!("the history takes those"),
        Effect::CleanUp { node, job } => (node, ToAgent::JobEnded(job).into()),
    })
}

fn grant(view: View, terms: &Terms) -> Option<Grant> {
    let &Terms { container, ref resources, extra_heap, end_thrash } = terms;
    let Submission { user, end_stalls, .. } = &view.cluster.job(container.job)?.record.submission;
    Some(Grant {
        container,
        user: user.clone(),
        resources: resources.as_ref().clone(),
        extra_heap,
        end_thrash,
        end_stalls: *end_stalls,
    })
}

fn program(
    view: View,
    submitted: &Program,
    terms: &Terms,
    copy: Option<u32>,
    gang_hosts: Option<&[String]>,
) -> Option<Program> {
    let record = &view.cluster.job(terms.container.job)?.record;
    let mut program = submitted.clone();
    match &mut program {
        Program::Yarn(context) => *context = master_context(view.site, context, record)?,
        Program::Native { environment, .. } => {
            let mut set =
                |name: &str, value: String| environment.insert(format!("CREEL_{name}"), value);
            set("JOB", record.id.to_string());
            set("INDEX", copy?.to_string());
            set("COUNT", record.submission.sweep_size().to_string());
            set("MEMORY_MB", terms.resources.memory.0.to_string());
            set("CORES", terms.resources.cpu.as_cores().to_string());
            gang_hosts.map(|hosts| set("GANG_HOSTS", hosts.join(",")));
        }
    }
    Some(program)
}
