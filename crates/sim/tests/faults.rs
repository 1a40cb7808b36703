//! A few hundred seeds of the fault simulation. `make faults` plays 100,000.

use creel_sim::faults::{Tally, simulate};

fn play(seeds: std::ops::Range<u64>) {
    let mut all = Tally::default();
    for seed in seeds {
        all += simulate(seed).unwrap_or_else(|failure| panic!("{failure}"));
    }
    let checked = [all.faults, all.promises_kept, all.explanations_tested, all.reference_grants];
    assert!(checked.iter().all(|&count| count > 0), "{all}");
}

#[test]
fn the_first_hundred_seeds_keep_every_invariant() {
    play(0..100);
}

#[test]
fn the_second_hundred_seeds_keep_every_invariant() {
    play(100..200);
}

#[test]
fn a_requeued_master_does_not_preempt_its_way_back_for_ever() {
    simulate(6163).unwrap_or_else(|failure| panic!("{failure}"));
}
