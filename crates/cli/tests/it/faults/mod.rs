//! What goes wrong around a run: the forge, the machine, and the input.

mod chain;
mod events;
mod limits;
mod machine;
mod parsers;
mod races;
mod schedule;
mod shown;

use std::sync::Mutex;

use chain::{Chain, SITES, Start};

/// Enough to disturb every site and most stages. `make faults` asks for more.
const QUICK: u64 = 16;
const STARTS: [Start; 2] = [Start::Apply, Start::Event];
/// A schedule mostly waits, so a long run has several chains on each site at once.
const SCHEDULES_PER_CHAIN: usize = 64;

/// `FAULT_SEEDS` is one seed, or a range such as `0..1000`.
fn seeds() -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("FAULT_SEEDS") else { return 0..QUICK };
    let number = |text: &str| text.parse::<u64>().expect("FAULT_SEEDS is N or N..M");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn no_schedule_of_faults_leaves_a_duplicate_lost_or_ungranted_write() {
    let failures = Mutex::new(Vec::new());
    let play = |site, start, seeds: &[u64]| {
        let chain = Chain::plan(site, start);
        for seed in seeds {
            if let Err(why) = schedule::play(&chain, *seed) {
                let report = format!("FAULT_SEEDS={seed} fails on {site:?} from {start:?}: {why}");
                failures.lock().unwrap().push(report);
            }
        }
    };
    std::thread::scope(|scope| {
        let kinds = STARTS.map(|start| SITES.map(|site| (site, start))).concat();
        for (index, &(site, start)) in kinds.iter().enumerate() {
            let own: Vec<_> =
                seeds().filter(|seed| *seed as usize % kinds.len() == index).collect();
            for batch in own.chunks(SCHEDULES_PER_CHAIN).map(<[u64]>::to_vec) {
                scope.spawn(move || play(site, start, &batch));
            }
        }
    });
    let failures = failures.into_inner().unwrap();
    let (failed, all) = (failures.len(), seeds().count());
    assert!(all > 0 && failed == 0, "{}\n\n{failed} of {all} failed", failures.join("\n\n"));
}
