use super::*;
use crate::lease::ManualClock;
use crate::lease::shared::Page;
use other_runs::WAITING_LIFE_MS;

const CARD: CardId = CardId(0);
const TASK: TaskId = TaskId(0);

fn table(cards: u32, change: fn(&mut Device)) -> Table {
    let card = |index| {
        let mut device = Device::sample(index, Bytes::gib(8));
        change(&mut device);
        Arc::new(device)
    };
    Table::new(&(0..cards).map(card).collect::<Vec<_>>(), Arc::new(ManualClock::default()))
}

fn reading(free: u64, processes: &[u32]) -> Reading {
    Reading {
        free: Some(Bytes::gib(free)),
        processes: Some(processes.iter().map(|&pid| (pid, Bytes::mib(1))).collect()),
    }
}

fn grant(table: &mut Table, gib: u64) {
    table.grant(TASK, "a".into(), vec![CARD], Load::memory(Bytes::gib(gib)));
}

#[test]
fn host_memory_promised_on_one_apu_is_not_promised_on_another() {
    let mut table = table(2, |device| device.shares_host_memory = true);
    table.digest(CardId(1), &reading(8, &[]));
    grant(&mut table, 6);
    for (host, taken) in [(8, 6), (10, 4), (64, 0)] {
        table.host_memory = Some(Bytes::gib(host));
        assert_eq!(table.view(CardId(1)).others.memory, Bytes::gib(taken));
    }
}

#[test]
fn the_memory_of_a_process_that_will_not_die_stays_taken() {
    let mut table = table(1, |_| ());
    grant(&mut table, 6);
    table.release(TASK, true);
    table.digest(CARD, &reading(8, &[]));
    assert_eq!(table.view(CARD).outside, Bytes::gib(6));
}

#[test]
fn a_process_that_another_run_has_yet_to_list_is_not_another_programs() {
    for listed in [vec![], vec![6]] {
        let mut table = table(1, |_| ());
        let (card, load) = (table.accounts[0].device.card.clone(), Load::memory(Bytes::gib(6)));
        let lease = SharedLease { card, test: "a".into(), load, pids: Some(listed) };
        table.set_peers(Peers { pages: vec![Page { leases: vec![lease], ..Page::default() }], unreadable: None });
        table.digest(CARD, &reading(2, &[7]));
        assert_eq!((table.view(CARD).outside, table.view(CARD).others.memory), (Bytes::ZERO, Bytes::gib(6)));
    }
}

#[test]
fn another_programs_process_takes_all_of_a_card_that_admits_one() {
    let mut table = table(1, |device| device.single_process = true);
    table.digest(CARD, &reading(7, &[1]));
    assert_eq!(table.view(CARD).outside, Bytes::gib(8));
    table.digest(CARD, &reading(8, &[]));
    assert_eq!(table.view(CARD).outside, Bytes::ZERO);
}

#[test]
fn memory_that_comes_back_late_is_another_programs_only_after_a_second() {
    let mut table = table(1, |device| device.behaviour.frees_memory_late = true);
    table.digest(CARD, &reading(8, &[]));
    grant(&mut table, 6);
    table.release(TASK, false);
    for (step_ms, outside) in [(0, 0), (400, 0), (400, 0), (400, 0), (20, 6)] {
        table.clock.sleep(Duration::from_millis(step_ms));
        table.digest(CARD, &reading(2, &[]));
        assert_eq!(table.view(CARD).outside, Bytes::gib(outside));
    }
}

#[test]
fn another_runs_request_for_room_lapses_unless_it_is_renewed() {
    let mut table = table(1, |_| ());
    let loads = vec![(table.accounts[0].device.card.clone(), Load::memory(Bytes::gib(6)))];
    let page = Page { waiting_for: Some(WaitingFor { since: 0, renewed: 0, loads }), ..Page::default() };
    table.set_peers(Peers { pages: vec![page], unreadable: None });
    assert_eq!(table.view(CARD).others.memory, Bytes::gib(6));
    table.clock.sleep(Duration::from_millis(WAITING_LIFE_MS));
    assert_eq!(table.view(CARD).others.memory, Bytes::ZERO);
}

#[test]
fn a_page_that_cannot_be_read_closes_the_card() {
    let mut table = table(1, |_| ());
    table.set_peers(Peers { pages: Vec::new(), unreadable: Some("1-a.json".into()) });
    assert_eq!(table.view(CARD).outside, Bytes::gib(8));
}

#[test]
fn each_case_of_a_batch_has_its_own_neighbours_and_times() {
    let mut table = table(1, |_| ());
    grant(&mut table, 1);
    table.grant(TaskId(1), "b".into(), vec![CARD], Load::memory(Bytes::gib(2)));
    table.release(TaskId(1), false);
    table.clock.sleep(Duration::from_secs(3));
    let (first, second) = (table.take_observed(TASK), table.take_observed(TASK));
    assert_eq!((first.beside.len(), first.by_others.seen, first.until.as_secs()), (1, Bytes::gib(2), 3));
    assert_eq!((second.beside.len(), second.from.as_secs(), second.before), (0, 3, vec!["b".into()]));
}

#[test]
fn a_test_that_no_reading_showed_may_have_used_the_card_only_if_the_readings_stalled() {
    let gaps_ms: [(&[u64], bool); 5] =
        [(&[5], false), (&[20, 20, 20, 20], false), (&[80], true), (&[20, 80], true), (&[80, 20, 1], true)];
    for (gaps, may_have) in gaps_ms {
        let mut table = table(1, |_| ());
        table.clock.sleep(Duration::from_secs(1));
        grant(&mut table, 0);
        for &gap in gaps {
            table.digest(CARD, &reading(8, &[]));
            table.clock.sleep(Duration::from_millis(gap));
        }
        table.release(TASK, false);
        assert_eq!(table.left_unmeasured(CARD, TaskId(1), Duration::ZERO), may_have, "{gaps:?}");
    }
}

#[test]
fn a_neighbours_reservation_is_evidence_only_beyond_the_cost_of_a_process() {
    let cost = Bytes::mib(256);
    for (reserved, free_gib, evident) in
        [(cost, 8, Bytes::ZERO), (cost, 5, Bytes::gib(3)), (Bytes::gib(2), 8, Bytes::gib(2))]
    {
        let mut table = table(1, |_| ());
        grant(&mut table, 0);
        table.grant(TaskId(1), "b".into(), vec![CARD], Load { memory: reserved, tests: 1, limit: u32::MAX });
        table.digest(CARD, &reading(free_gib, &[]));
        assert_eq!(table.release(TASK, false).by_others.evident(cost), evident);
    }
}

#[test]
fn the_last_reading_before_a_test_shows_what_others_had() {
    let mut table = table(2, |_| ());
    table.digest(CARD, &reading(3, &[]));
    table.digest(CardId(1), &reading(6, &[]));
    grant(&mut table, 0);
    for observed in [table.take_observed(TASK), table.release(TASK, false)] {
        assert_eq!((observed.by_others.seen, observed.on_other_cards.seen), (Bytes::gib(5), Bytes::gib(2)));
    }
}
