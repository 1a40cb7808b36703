//! The Standard Workload Format of the Parallel Workloads Archive: one job a line, 18 numbers
//! each, with -1 for what is unknown.

use creel_types::{Mebibytes, Millicores, Resources, Time};

use super::{Machine, TraceJob, Workload, alike_nodes, number, seconds};
use crate::Error;

const FIELDS: usize = 18;
const SUBMITTED: usize = 1;
const RUN_TIME: usize = 3;
const ALLOCATED_PROCESSORS: usize = 4;
const USED_KB_EACH: usize = 6;
const REQUESTED_PROCESSORS: usize = 7;
const REQUESTED_TIME: usize = 8;
const REQUESTED_KB_EACH: usize = 9;
const USER: usize = 11;
const PROGRAM: usize = 13;
const QUEUE: usize = 14;

pub fn parse(text: &str, machine: Machine) -> Result<Workload, Error> {
    let mut workload = Workload::default();
    let counts_memory = matches!(machine, Machine::Nodes(_));
    let mut processors = None;
    for (line, line_number) in
        text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1u64..)
    {
        if let Some(comment) = line.strip_prefix([';', '#']) {
            processors = processors.or_else(|| max_processors(comment));
        } else if !line.is_empty() {
            let fields =
                fields(line).map_err(|it| Error::at(format_args!("line {line_number}"), it))?;
            match job(&fields, counts_memory) {
                Ok(job) => workload.jobs.push(job),
                Err(cause) => workload.skip(cause),
            }
        }
    }
    let one_node =
        |cores| alike_nodes(1, &Resources::new(Mebibytes::ZERO, Millicores::cores(cores)));
    workload.nodes = match (machine, processors) {
        (Machine::Nodes(nodes), _) => nodes,
        (Machine::Processors(cores), _) | (Machine::FromTrace, Some(cores)) => one_node(cores),
        (Machine::FromTrace, None) if workload == Workload::default() => Vec::new(),
        (Machine::FromTrace, None) => {
            return Err(Error::new(
                "it has no `MaxProcs` header; say how many processors there are with --processors",
            ));
        }
    };
    Ok(workload)
}

fn max_processors(comment: &str) -> Option<u64> {
    let (key, value) = comment.split_once(':')?;
    let count = value.split_whitespace().next()?.parse().ok().filter(|&count| count > 0);
    count.filter(|_| key.trim().eq_ignore_ascii_case("MaxProcs"))
}

fn fields(line: &str) -> Result<[f64; FIELDS], String> {
    let (mut fields, mut count) = ([0.0; FIELDS], 0);
    for word in line.split_whitespace() {
        let value = number(word).ok_or_else(|| {
            format!("field {}, `{word:.40}`, is not a number; mend or remove the line", count + 1)
        })?;
        fields[count.min(FIELDS - 1)] = value;
        count += 1;
    }
    match count {
        FIELDS => Ok(fields),
        _ => {
            Err(format!("a job has {FIELDS} fields, but this line has {count}; mend or remove it"))
        }
    }
}

fn job(fields: &[f64; FIELDS], counts_memory: bool) -> Result<TraceJob, &'static str> {
    let known = |field: usize| Some(fields[field]).filter(|&value| value > 0.0);
    let run_time = seconds(known(RUN_TIME).ok_or("no-run-time")?);
    let processors =
        known(REQUESTED_PROCESSORS).or(known(ALLOCATED_PROCESSORS)).ok_or("no-processors")?;
    if fields[SUBMITTED] < 0.0 {
        return Err("no-submit-time");
    }
    let kb_each = known(REQUESTED_KB_EACH).or(known(USED_KB_EACH)).filter(|_| counts_memory);
    let memory = Mebibytes((kb_each.unwrap_or(0.0) * processors / 1024.0).ceil() as u64);
    let time_limit = known(REQUESTED_TIME).map(seconds);
    Ok(TraceJob {
        submitted: Time(0) + seconds(fields[SUBMITTED]),
        run_time,
        time_limit,
        raised_limit: Some(run_time).filter(|&run_time| time_limit.is_none_or(|it| it < run_time)),
        resources: Resources::new(memory, Millicores::cores(processors.ceil() as u64)),
        copies: 1,
        user: format!("user{}", fields[USER] as i64),
        name: known(PROGRAM).map(|program| (program as u64).to_string()).unwrap_or_default(),
        queue: Some(fields[QUEUE]).filter(|&queue| queue >= 0.0).map(|it| (it as u64).to_string()),
        ..TraceJob::default()
    })
}
