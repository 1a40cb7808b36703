//! Seeded fault simulation: a random cluster, load and run of bad luck, played through the real
//! control plane, with the invariants checked after every step.

mod agent;
mod checks;
mod clocks;
mod flows;
mod loans;
mod master;
mod properties;
mod reference;
mod runs;
mod script;
mod store;
mod world;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use loans::LoanTally;
use script::Script;
use serde::Serialize;
use world::World;

/// One seed in this many is played twice, to see that it has one history.
const REPLAYED: u64 = 8;
/// One in this many also tries the default policy on a cluster that is never out of work.
const BUSY: u64 = 8;
/// One in this many is played again with dependencies, caps on running copies, and pauses.
const WITH_FLOWS: u64 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Invariant {
    /// The books equal a recount, nothing is over its limit, and nothing waits that fits.
    Books,
    /// Decisions equal the naive scheduler's, and keep to priority and order of arrival.
    Reference,
    /// Removing the stated cause starts the job or changes the reason.
    Explanation,
    /// Once faults stop, every feasible job finishes, and no stream of work starves one.
    Liveness,
    Promise,
    /// No acknowledged job is lost, none succeeds without having run, and none runs out of turn.
    Durability,
    Determinism,
    NoPanic,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Broken(Invariant, String);

type Checked<T = ()> = Result<T, Broken>;

fn require(is_so: bool, invariant: Invariant, problem: impl FnOnce() -> String) -> Checked {
    if is_so { Ok(()) } else { Err(Broken(invariant, problem())) }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Failure {
    pub seed: u64,
    pub invariant: Invariant,
    pub problem: String,
    /// The cluster, and as few of the seed's events as still break the invariant.
    pub history: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "seed {} breaks the invariant {:?}: {}",
            self.seed, self.invariant, self.problem
        )?;
        self.history.iter().try_for_each(|line| writeln!(f, "  {line}"))
    }
}

/// How much happened, as evidence that the checks had something to check.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub jobs: u64,
    pub containers: u64,
    pub steps: u64,
    pub faults: u64,
    pub promises_kept: u64,
    pub explanations_tested: u64,
    pub reference_grants: u64,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally {
            jobs,
            containers,
            steps,
            faults,
            promises_kept,
            explanations_tested,
            reference_grants,
        } = self;
        write!(
            f,
            "{jobs} jobs, {containers} containers, {faults} faults, {steps} steps audited, \
             {promises_kept} promises kept, {explanations_tested} explanations tested, \
             {reference_grants} grants compared with the reference"
        )
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.jobs += other.jobs;
        self.containers += other.containers;
        self.steps += other.steps;
        self.faults += other.faults;
        self.promises_kept += other.promises_kept;
        self.explanations_tested += other.explanations_tested;
        self.reference_grants += other.reference_grants;
    }
}

pub fn simulate(seed: u64) -> Result<Tally, Failure> {
    let failure =
        |Broken(invariant, problem), history| Failure { seed, invariant, problem, history };
    let (mut tally, _) = play_or_shrink(&Script::generate(seed))?;
    if seed.is_multiple_of(WITH_FLOWS) {
        tally += play_or_shrink(&Script::generate(seed).with_flows())?.0;
    }
    let case = reference::Case::generate(seed);
    let reference_grants = without_panic(|| case.compare()).map_err(|broken| {
        let with = |jobs: &[_]| reference::Case { jobs: jobs.to_vec(), ..case.clone() };
        let (jobs, broken) =
            shrink(case.jobs.clone(), broken, |jobs| without_panic(|| with(jobs).compare()).err());
        failure(broken, with(&jobs).describe())
    })?;
    tally.reference_grants = reference_grants;
    if seed.is_multiple_of(BUSY) {
        let load = properties::Load::generate(seed);
        tally += without_panic(|| load.play()).map_err(|broken| {
            let with = |jobs: &[_]| properties::Load { jobs: jobs.to_vec(), ..load.clone() };
            let (jobs, broken) =
                shrink(load.jobs.clone(), broken, |jobs| without_panic(|| with(jobs).play()).err());
            failure(broken, with(&jobs).describe())
        })?;
    }
    Ok(tally)
}

/// Plays the seed's cluster and faults again, with right-sizing and with jobs that outgrow it.
pub fn simulate_right_sizing(seed: u64) -> Result<(Tally, LoanTally), Failure> {
    play_or_shrink(&Script::generate(seed).right_sized())
}

fn play_or_shrink(script: &Script) -> Result<(Tally, LoanTally), Failure> {
    play(script).map_err(|broken| {
        let with = |actions: &[_]| Script { actions: actions.to_vec(), ..script.clone() };
        let (actions, Broken(invariant, problem)) =
            shrink(script.actions.clone(), broken, |actions| play(&with(actions)).err());
        Failure { seed: script.seed, invariant, problem, history: with(&actions).describe() }
    })
}

fn play(script: &Script) -> Checked<(Tally, LoanTally)> {
    let once = || without_panic(|| World::new(script).run());
    let (tally, loans, digest) = once()?;
    if script.seed.is_multiple_of(REPLAYED) {
        require(once()? == (tally, loans, digest), Invariant::Determinism, || {
            "a second run differed".into()
        })?;
    }
    Ok((tally, loans))
}

fn without_panic<T>(run: impl FnOnce() -> Checked<T>) -> Checked<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let literal = panic.downcast_ref::<&str>().map(|text| text.to_string());
        Err(Broken(
            Invariant::NoPanic,
            literal.or(panic.downcast_ref().cloned()).unwrap_or_default(),
        ))
    })
}

/// Drops events one at a time for as long as the same invariant still breaks.
fn shrink<T: Clone>(
    mut events: Vec<T>,
    mut broken: Broken,
    run: impl Fn(&[T]) -> Option<Broken>,
) -> (Vec<T>, Broken) {
    loop {
        let before = events.len();
        for position in (0..before).rev() {
            let fewer = [&events[..position], &events[position + 1..]].concat();
            if let Some(still) = run(&fewer).filter(|still| still.0 == broken.0) {
                (events, broken) = (fewer, still);
            }
        }
        if events.len() == before {
            return (events, broken);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_shrinks_to_the_events_that_matter() {
        let broken = Broken(Invariant::Books, String::new());
        let run =
            |events: &[u8]| (events.contains(&3) && events.contains(&7)).then(|| broken.clone());
        assert_eq!(shrink((0..10).collect(), broken.clone(), run).0, [3, 7]);
    }
}
