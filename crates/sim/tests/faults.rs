//! A few hundred seeds of the fault simulation. `make faults` plays 100,000 new ones.

use creel_sim::faults::{LoanTally, Tally, simulate, simulate_right_sizing};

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
fn the_first_hundred_seeds_keep_them_when_right_sized_too() {
    let mut all = LoanTally::default();
    for seed in 0..100 {
        all += simulate_right_sizing(seed).unwrap_or_else(|failure| panic!("{failure}")).1;
    }
    assert!([all.lent, all.lowered, all.reclaimed].iter().all(|&count| count > 0), "{all:?}");
}

fn replay(seeds: &[u64]) {
    for &seed in seeds {
        simulate(seed).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

fn replay_right_sized(seeds: &[u64]) {
    for &seed in seeds {
        simulate_right_sizing(seed).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

#[test]
fn a_requeued_master_does_not_preempt_its_way_back_for_ever() {
    replay(&[6163]);
}

#[test]
fn a_hold_that_waits_for_one_starved_masters_quota_makes_way_for_another() {
    replay(&[24120]);
}

#[test]
fn a_grown_gang_fits_or_is_told_that_it_never_will() {
    replay(&[27883, 31435, 67966, 94719, 96374, 97984]);
}

#[test]
fn a_gang_member_replaced_after_an_overrated_outage_keeps_its_nodes_limit() {
    replay(&[57411, 1_798_552_000_026_854]);
}

#[test]
fn a_hold_is_given_up_when_its_queue_shrinks_below_it() {
    replay(&[70672]);
}

#[test]
fn a_gang_that_is_missing_a_member_never_deadlocks_with_another_job() {
    replay(&[33139, 77170, 79691, 94761]);
}

#[test]
fn a_starved_jobs_hold_does_not_wait_for_a_gang_that_is_missing_a_member() {
    replay(&[6318, 47472, 54483, 79918]);
}

#[test]
fn a_hold_moves_to_the_first_of_equally_good_nodes() {
    replay(&[32689, 95251]);
}

#[test]
fn a_promised_start_lets_in_no_workers_of_a_master_that_it_does_not_wait_for() {
    replay(&[121_921, 173_283]);
}

#[test]
fn no_start_is_promised_on_a_victim_that_another_hold_may_spare() {
    replay(&[184_262]);
}

#[test]
fn holds_that_a_shrunken_queue_could_never_pay_for_are_given_up() {
    replay(&[1_798_557_000_179_258]);
}

#[test]
fn a_promised_start_that_preempts_keeps_its_quota() {
    replay(&[1_798_557_000_233_644]);
}

#[test]
fn a_promise_outlasts_a_guess_that_room_will_come_sooner() {
    replay(&[5_003_487, 5_049_789]);
}

#[test]
fn a_higher_priority_does_not_keep_out_the_workers_of_a_master_that_it_waits_for() {
    replay(&[363, 1144, 1225, 2561]);
}

#[test]
fn a_request_stops_waiting_for_a_host_that_is_drained() {
    replay(&[5122, 5664]);
}

#[test]
fn a_lower_prioritys_hold_waits_for_a_higher_priority_in_line() {
    replay(&[664, 688, 936, 2184, 2256]);
}

#[test]
fn equal_jobs_keep_their_order_when_holds_change_hands_for_priority() {
    replay(&[7_000_010_720, 7_000_013_232, 7_000_024_424]);
}

#[test]
fn a_holder_that_prefers_some_places_takes_room_as_soon_as_it_is_freed() {
    replay(&[7_000_018_592, 7_000_023_729, 7_000_026_638, 7_000_031_817, 7_000_035_105]);
}

#[test]
fn a_job_may_be_stopped_and_granted_in_one_round() {
    replay(&[1_798_552_000_014_688, 1_798_552_000_160_576]);
}

#[test]
fn a_promised_start_outlasts_a_change_of_prediction() {
    replay_right_sized(&[1_798_556_000_001_390, 1_798_556_000_010_982]);
}

#[test]
fn a_promised_job_overfills_no_node_that_cannot_lend() {
    replay_right_sized(&[1_798_677_301_019_783]);
}

#[test]
fn placeholders_never_take_a_loan_in_place_of_equal_workers() {
    replay(&[1_798_678_841_021_998]);
}

#[test]
fn preempting_for_a_second_container_does_not_delay_a_promised_first() {
    replay(&[1_798_678_841_042_226]);
}
