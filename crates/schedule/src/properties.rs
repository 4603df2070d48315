//! What the scheduler promises. Every simulated run also checks that no card, limit or group is overfilled, that the
//! run ends, and that each test ends once.

use super::simulation::{Event, Machine, Outcome, PATIENCE, Test, seconds};
use super::*;
use fastrand::Rng;
use rlit_base::units::Bytes;

fn gib_for(gib: u64, hold: f64) -> Test {
    Test::timed(Bytes::gib(gib), seconds(hold))
}

fn leased_at(outcome: &Outcome, task: usize) -> Duration {
    outcome.fates[task].leased.as_ref().unwrap().0
}

/// Unlike cards in overlapping pools, with groups, limits, builds and estimates that are wrong or missing.
fn random_case(rng: &mut Rng) -> (Machine, Vec<Test>) {
    let totals: Vec<_> = (0..rng.usize(1..=8)).map(|_| Bytes::gib(8 << rng.u32(0..3))).collect();
    let pools: Vec<_> = (0..rng.usize(1..=4))
        .map(|_| {
            let some = rng.usize(1..=totals.len());
            let cards = rng.choose_multiple((0..totals.len()).map(CardId), some);
            let count = rng.usize(1..=some.min(3));
            Pool { cards, count }
        })
        .collect();
    let groups = vec![1, rng.u64(1..5)];
    let tests = (0..rng.usize(0..80))
        .map(|_| {
            let pool = PoolId(rng.usize(..pools.len()));
            let cards = pools[pool].cards.iter();
            let total = cards.map(|&card| totals[card]).min().unwrap();
            let demand = Demand {
                pool,
                memory: Bytes(rng.u64(..=total.0) >> rng.u32(0..6)),
                limit: [1, 4, u32::MAX, u32::MAX][rng.usize(..4)],
                duration: rng.bool().then(|| seconds(rng.f64() * 10.0)),
                head_start: Duration::from_millis(200 * rng.u64(..2)),
                deferred: rng.u8(..10) == 0,
            };
            Test {
                group: (rng.u8(..4) == 0).then(|| rng.usize(..groups.len())),
                build: Duration::from_secs(rng.u64(..3)),
                demand: (rng.u8(..5) > 0).then_some(demand),
                hold: seconds(rng.f64() * 10.0),
                host: HostDemand::default(),
            }
        })
        .collect();
    let machine = Machine { totals, pools, groups, workers: rng.usize(1..=24), ..Machine::default() };
    (machine, tests)
}

#[test]
fn left_in_peace_every_test_gets_its_lease() {
    for seed in 0..300 {
        let (machine, tests) = random_case(&mut Rng::with_seed(seed));
        for (fate, test) in machine.run(&tests).fates.iter().zip(&tests) {
            assert_eq!(fate.leased.is_some(), test.demand.is_some(), "seed {seed}");
        }
    }
}

#[test]
fn host_resources_cores_and_dependencies_never_overfill_or_stick() {
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (mut machine, mut tests) = random_case(rng);
        machine.groups.extend([1, 16, rng.u64(1..100)]);
        // Dependencies follow a shuffled order, so that they point both ways in the run's order but form no cycle.
        let mut order: Vec<usize> = (0..tests.len()).collect();
        rng.shuffle(&mut order);
        for (place, &test) in order.iter().enumerate() {
            let host = &mut tests[test].host;
            for resource in 2..5 {
                host.shares.extend((rng.u8(..3) == 0).then(|| (ResourceId(resource), rng.u64(1..20))));
            }
            let earlier = rng.usize(..=place.min(2));
            host.after = rng.choose_multiple(order[..place].iter().copied().map(TaskId), earlier);
            host.cores = [1, 1, 1, 1, 2, 5, usize::MAX][rng.usize(..7)];
        }
        for (fate, test) in machine.run(&tests).fates.iter().zip(&tests) {
            assert_eq!(fate.leased.is_some(), test.demand.is_some(), "seed {seed}");
        }
    }
}

#[test]
fn a_cycle_is_named_without_the_tasks_that_only_wait_for_it() {
    let after =
        |tasks: &[usize]| HostDemand { after: tasks.iter().copied().map(TaskId).collect(), ..Default::default() };
    let host = [(0, after(&[2])), (2, after(&[1, 3])), (3, after(&[4])), (4, after(&[2]))];
    let tasks = Tasks { count: 5, host: host.map(|(task, demand)| (TaskId(task), demand)).into(), ..Tasks::default() };
    let cycle = Scheduler::new(tasks, 1, Packer::new(&[], Vec::new(), PATIENCE)).err();
    assert_eq!(cycle, Some(Cycle([2, 3, 4].map(TaskId).into())));
}

#[test]
fn small_shares_do_not_starve_a_large_one() {
    let machine = Machine { groups: vec![8], workers: 8, ..Machine::default() };
    let test = |amount| {
        let host = HostDemand { shares: vec![(ResourceId(0), amount)], ..Default::default() };
        Test { host, build: seconds(1.0), ..Test::default() }
    };
    let tests: Vec<_> = [1, 8].into_iter().chain([1; 100]).map(test).collect();
    assert_eq!(machine.run(&tests).fates[1].ended, Some(seconds(2.0)));
}

#[test]
fn with_other_programs_and_dying_cards_only_what_cannot_run_is_refused() {
    let (mut short, mut lost) = (0, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (mut machine, tests) = random_case(rng);
        for _ in 0..rng.usize(1..10) {
            let card = CardId(rng.usize(..machine.totals.len()));
            let event = match rng.u8(..8) {
                0 => Event::Retire(card),
                _ => Event::Outside(card, Bytes(rng.u64(..=machine.totals[card].0))),
            };
            machine.events.push((seconds(rng.f64() * 100.0), event));
        }
        for (fate, test) in machine.run(&tests).fates.iter().zip(&tests) {
            let Some(refusal) = fate.refused else {
                continue;
            };
            let (demand, ended) = (test.demand.unwrap(), fate.ended.unwrap());
            let pool = &machine.pools[demand.pool];
            if let Refusal::Short { available, .. } = refusal {
                short += 1;
                assert!(available < demand.memory, "seed {seed}");
                assert!(ended >= PATIENCE, "seed {seed}");
            } else {
                lost += 1;
                let past = || machine.events.iter().filter(|event| event.0 <= ended);
                let live = |card: &&CardId| past().all(|event| event.1 != Event::Retire(**card));
                assert!(pool.cards.iter().filter(live).count() < pool.count);
            }
        }
    }
    assert!(short > 100 && lost > 100, "{short} short, {lost} lost");
}

#[test]
fn a_stream_of_small_tests_does_not_starve_a_large_one() {
    let wide = gib_for(1, 1.0).with(|demand| demand.pool = PoolId(1));
    let alone = gib_for(0, 1.0).with(|demand| demand.limit = 1);
    for (seed, large) in (0..60).zip([gib_for(7, 1.0), wide, alone].iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let mut machine = Machine::new(2, Bytes::gib(8), 32);
        let cards = vec![CardId(0), CardId(1)];
        machine.pools.push(Pool { cards, count: 2 });
        // Each lasts up to 2 s, whatever was expected.
        let small = |_| {
            let expected = (seed % 2 == 0 && rng.bool()).then(|| seconds(rng.f64() * 2.0));
            gib_for(1, rng.f64() * 2.0).with(|demand| demand.duration = expected)
        };
        let mut tests: Vec<Test> = (0..500).map(small).collect();
        tests[16] = large.clone();
        let waited = leased_at(&machine.run(&tests), 16);
        assert!(waited <= seconds(6.0), "seed {seed}: {waited:?}");
    }
}

#[test]
fn a_gap_is_filled_only_by_what_delays_nobody() {
    let (long, short) = (gib_for(3, 20.0), gib_for(2, 5.0));
    let tests = [gib_for(5, 10.0), gib_for(7, 1.0), long, short, gib_for(1, 99.0)];
    let outcome = Machine::new(1, Bytes::gib(8), 8).run(&tests);
    let starts: Vec<_> = (0..5).map(|n| leased_at(&outcome, n).as_secs()).collect();
    assert_eq!(starts, [0, 10, 11, 0, 0]);
}

#[test]
fn waiting_for_a_card_or_a_group_holds_no_worker() {
    let mut machine = Machine::new(1, Bytes::gib(8), 3);
    machine.groups = vec![1];
    let plain = |group| Test { group, build: seconds(10.0), ..Test::default() };
    let large = || gib_for(8, 10.0);
    let tests = [large(), large(), plain(Some(0)), plain(Some(0)), plain(None)];
    assert_eq!(machine.run(&tests).fates[4].ended, Some(seconds(10.0)));
}

#[test]
fn a_shortage_is_waited_out_once_and_smaller_tests_go_on() {
    let mut machine = Machine::new(1, Bytes::gib(8), 1);
    machine.groups = vec![1];
    machine.events = vec![(Duration::ZERO, Event::Outside(CardId(0), Bytes::gib(6)))];
    // The group brings them to the card one after another.
    let mut tests = [7, 6, 5, 4, 3, 1].map(|gib| gib_for(gib, 1.0));
    tests[..5].iter_mut().for_each(|test| test.group = Some(0));
    let outcome = machine.run(&tests);
    assert_eq!((leased_at(&outcome, 5), outcome.elapsed), (Duration::ZERO, PATIENCE));
    let (card, available) = (CardId(0), Bytes::gib(2));
    for fate in &outcome.fates[..5] {
        assert_eq!(fate.refused, Some(Refusal::Short { card, available }));
    }
}

#[test]
fn a_new_shortage_gets_a_new_wait() {
    let mut machine = Machine::new(1, Bytes::gib(8), 2);
    machine.events = [(0.0, 1), (100.0, 7), (130.0, 1)]
        .map(|(at, gib)| (seconds(at), Event::Outside(CardId(0), Bytes::gib(gib))))
        .to_vec();
    let mut late = gib_for(4, 1.0);
    late.build = seconds(110.0);
    let outcome = machine.run(&[gib_for(8, 1.0), late]);
    assert!(outcome.fates[0].refused.is_some());
    assert_eq!(leased_at(&outcome, 1), seconds(130.0));
}

/// Sizes from 64 MiB to the whole card and durations from 0.1 s to 100 s, each even on a log scale.
fn skewed(count: usize) -> Vec<Test> {
    let rng = &mut Rng::with_seed(1);
    let test = |_| {
        let memory = Bytes::mib((64.0 * 1024f64.powf(rng.f64())) as u64);
        Test::timed(memory, seconds(0.1 * 1000f64.powf(rng.f64())))
    };
    (0..count).map(test).collect()
}

/// No schedule beats the total of memory, nor of workers, nor the longest test.
fn over_lower_bound(machine: &Machine, tests: &[Test], outcome: &Outcome) -> f64 {
    let memory: f64 = machine.totals.iter().map(|total| total.0 as f64).sum();
    let (mut by_memory, mut by_workers, mut longest) = (0.0, 0.0, 0f64);
    for test in tests {
        let hold = test.hold.as_secs_f64();
        by_memory += hold * test.demand.unwrap().memory.0 as f64 / memory;
        by_workers += hold / machine.workers as f64;
        longest = longest.max(hold);
    }
    outcome.elapsed.as_secs_f64() / longest.max(by_memory).max(by_workers)
}

#[test]
fn a_hundred_thousand_tests_end_near_the_lower_bound_at_a_flat_cost() {
    let machine = Machine::new(8, Bytes::gib(64), 128);
    let tests = skewed(100_000);
    let outcome = machine.run_reordered(&tests);
    let ratio = over_lower_bound(&machine, &tests, &outcome);
    let tenth = machine.run_reordered(&tests[..10_000]);
    eprintln!("{ratio:.3} of the bound; effort {:.1}, and {:.1} at a tenth", outcome.effort, tenth.effort);
    assert!(ratio <= 1.10, "{ratio}");
    assert!(outcome.effort <= tenth.effort * 1.2);
}

#[test]
fn the_bound_is_near_whether_workers_or_memory_run_out_first() {
    let sizes: [fn(&mut Rng) -> u64; 3] =
        [|rng| rng.u64(1..64 << 10), |rng| rng.u64(1..16 << 10), |rng| 300 + (256 << rng.u8(..8))];
    let holds: [fn(&mut Rng) -> f64; 2] = [|_| 1.0, |rng| 0.1 + rng.f64() * 10.0];
    for (case, workers) in (0..6).flat_map(|case| [(case, 16), (case, 64)]) {
        let rng = &mut Rng::with_seed(1);
        let (size, hold) = (sizes[case / 2], holds[case % 2]);
        let test = |_| Test::timed(Bytes::mib(size(rng)), seconds(hold(rng)));
        let tests: Vec<_> = (0..5000).map(test).collect();
        let machine = Machine::new(8, Bytes::gib(64), workers);
        let ratio = over_lower_bound(&machine, &tests, &machine.run_reordered(&tests));
        assert!(ratio <= 1.10, "case {case}, {workers} workers: {ratio}");
    }
}

#[test]
fn a_head_start_ends_with_its_time_or_with_its_test() {
    let tests = [5.0, 0.25, 5.0].map(|hold| gib_for(1, hold).with(|demand| demand.head_start = seconds(1.0)));
    let mut machine = Machine { measured_start: Some(seconds(2.0)), ..Machine::new(1, Bytes::gib(8), 8) };
    let outcome = machine.run(&tests);
    assert_eq!([0, 1, 2].map(|n| leased_at(&outcome, n)), [0.0, 1.0, 1.25].map(seconds));
    machine.measured_start = Some(seconds(0.1));
    assert_eq!(leased_at(&machine.run(&tests), 2), seconds(0.15), "a quick driver needs less of a head start");
}

#[test]
fn workers_stand_by_for_built_tests_and_the_rest_compile() {
    let test = Test { build: seconds(10.0), ..gib_for(1, 5.0).with(|demand| demand.head_start = seconds(0.25)) };
    let machine = Machine { measured_start: Some(seconds(1.0)), ..Machine::new(1, Bytes::gib(64), 12) };
    let outcome = machine.run(&vec![test; 24]);
    let mut starts: Vec<_> = (0..24).map(|n| leased_at(&outcome, n)).collect();
    starts.sort();
    assert_eq!(starts[..9], Vec::from_iter((0..9).map(|n| seconds(10.0 + 0.25 * f64::from(n)))));
    assert_eq!(starts[12], seconds(20.0), "three workers had no reason to wait");
}

/// The benchmark's workload with an H200's driver, against starting everything at once with no regard for memory.
#[test]
fn the_memory_mix_keeps_the_driver_busy() {
    let mut machine = Machine::new(1, Bytes::mib(143_155), 16);
    machine.context = (seconds(0.15), seconds(0.065));
    let mut boundless = machine.clone();
    boundless.totals[0] = Bytes(u64::MAX);
    for (build, known) in [0.0, 1.5, 3.0].into_iter().flat_map(|build| [(build, false), (build, true)]) {
        let rng = &mut Rng::with_seed(7);
        let mut tests = Vec::new();
        for (count, mib) in [(32, 256), (16, 8 << 10), (10, 24 << 10), (5, 48 << 10)] {
            for _ in 0..count {
                // A recorded duration includes the wait for the driver.
                let recorded = known.then(|| seconds(1.3 + rng.f64() * 2.3));
                let mut test = Test::timed(Bytes::mib(mib + 600), seconds(1.05));
                test.build = seconds(build * (0.9 + rng.f64() * 0.2));
                tests.push(test.with(|demand| demand.duration = recorded));
            }
        }
        rng.shuffle(&mut tests);
        let careless = boundless.run(&tests).elapsed;
        for demand in tests.iter_mut().flat_map(|test| &mut test.demand) {
            demand.head_start = head_start(demand.duration, machine.workers);
        }
        let ours = machine.run_reordered(&tests).elapsed;
        assert!(ours < careless.mul_f64(0.9), "build {build}, known {known}: {ours:?} against {careless:?}");
    }
}
