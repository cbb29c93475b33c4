//! The faults that a seed stands for, and playing them.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use harness_testkit::Output;
use harness_testkit::server::Reply;
use harness_testkit::traffic::{Call, Exchange, Fault, Traffic};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::chain::{Chain, Site, Stage, Start};
use super::shown;

const MOST_APPLIES: usize = 4;
const PATIENCE: Duration = Duration::from_secs(120);
/// The client's time limit in a schedule that outlasts it.
const TIMEOUT_SECONDS: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mishap {
    LostReply,
    LostRequest,
    RateLimit,
    ErrorBeforeStoring,
    ErrorAfterStoring,
    /// More errors in a row than the client will sit through.
    Outage,
    ExpiredToken,
    Slow,
    /// Stored after the client has given up on it.
    Late,
    KilledBeforeStoring,
    KilledAfterStoring,
    Terminated,
}

use Mishap::*;

const MISHAPS: [Mishap; 12] = [
    LostReply,
    LostRequest,
    RateLimit,
    ErrorBeforeStoring,
    ErrorAfterStoring,
    Outage,
    ExpiredToken,
    Slow,
    Late,
    KilledBeforeStoring,
    KilledAfterStoring,
    Terminated,
];
const OUTAGE_REQUESTS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
enum At {
    Write(usize),
    Request(usize),
}

/// What befalls one stage.
#[derive(Debug, Clone)]
struct Trouble {
    /// Two is an event that was delivered twice.
    machines: usize,
    mishaps: Vec<(At, Mishap)>,
}

impl Trouble {
    fn draw(random: &mut TestRng, stage: &Stage) -> Self {
        let machines = 1 + usize::from(random.random_ratio(1, 4));
        let count = random.random_range(1..=3);
        let mishap = |_| {
            let at = match random.random_ratio(2, 3) {
                true => At::Write(random.random_range(1..=stage.writes)),
                false => At::Request(random.random_range(1..=stage.requests)),
            };
            (at, MISHAPS[random.random_range(0..MISHAPS.len())])
        };
        Self { machines, mishaps: (0..count).map(mishap).collect() }
    }

    fn is_late(&self) -> bool {
        self.mishaps.iter().any(|(_, mishap)| *mishap == Late)
    }
}

/// Takes the chain up at its first disturbed stage, and on to its end.
pub(super) fn play(chain: &Chain, seed: u64) -> Result<(), String> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let first = random.random_range(0..chain.stages.len());
    chain.rewind(first);
    let mut raced = false;
    for (index, stage) in chain.stages.iter().enumerate().skip(first) {
        chain.prepare(index);
        let disturbed = index == first || random.random_ratio(1, 4);
        let trouble = disturbed.then(|| Trouble::draw(&mut random, stage));
        let mut log = Vec::new();
        let rested = match &trouble {
            Some(trouble) => {
                raced |= trouble.machines > 1 || trouble.is_late();
                let red = disturb(chain, index, trouble);
                log = writes(chain);
                recover(chain, index, red, &mut log)
            }
            None => succeeds(chain, chain.begin(index, 0), &mut log),
        };
        let now = shown::of(chain, raced);
        if !rested || now != stage.shown {
            let (lost, extra) = (without(&stage.shown, &now), without(&now, &stage.shown));
            return Err(format!(
                "stage {index} ({}) under {trouble:?}\nrested: {rested}\nlost: {lost:#?}\nextra: {extra:#?}\n{}",
                stage.name,
                log.join("\n"),
            ));
        }
    }
    Ok(())
}

/// Whether the run came to rest: applying it writes nothing more, and its event runs nothing more.
fn recover(chain: &Chain, index: usize, red: bool, log: &mut Vec<String>) -> bool {
    let from_event = chain.start == Start::Event;
    if from_event && let Err(why) = chain.reach_result(index, red) {
        log.push(why);
        return false;
    }
    let mut rests = |_| succeeds(chain, chain.apply(index, 0), log) && writes(chain).is_empty();
    (0..MOST_APPLIES).any(&mut rests)
        && (!from_event || succeeds(chain, chain.deliver_again(index), log))
}

fn succeeds(chain: &Chain, mut command: Command, log: &mut Vec<String>) -> bool {
    chain.traffic().for_each(Traffic::reset);
    let output = Output::of(&mut command);
    log.push(format!("-- {:?}: {:?}", command.get_args().next().unwrap(), output.status));
    log.extend(
        (output.status != Some(0)).then_some(output.stderr).into_iter().chain(writes(chain)),
    );
    output.status == Some(0)
}

fn writes(chain: &Chain) -> Vec<String> {
    let show = |it: &Exchange| format!("{} {:?}", it.line(), it.status);
    chain.exchanges().iter().filter(|it| it.write).map(show).collect()
}

fn without<'a>(all: &'a [String], taken: &[String]) -> Vec<&'a String> {
    let mut left: Vec<_> = all.iter().collect();
    for line in taken {
        left.iter().position(|it| *it == line).map(|at| left.remove(at));
    }
    left
}

#[derive(Default)]
struct Progress {
    requests: usize,
    writes: usize,
    /// Requests that are still to be refused, and with which status.
    refusing: (usize, u16),
    machines: Vec<Child>,
}

impl Progress {
    fn next(&mut self, call: &Call, trouble: &Trouble) -> Option<Mishap> {
        self.requests += 1;
        self.writes += usize::from(call.write.is_some());
        let here = [Some(At::Request(self.requests)), call.write.map(|_| At::Write(self.writes))];
        trouble.mishaps.iter().find(|(at, _)| here.contains(&Some(*at))).map(|found| found.1)
    }

    fn signal(&mut self, signal: Signal) {
        // Until it is waited for, the id is still its own.
        if let Some(first) = self.machines.first_mut()
            && first.try_wait().unwrap().is_none()
        {
            kill(Pid::from_raw(first.id().try_into().unwrap()), signal).unwrap();
        }
    }
}

/// Returns once every process has ended and every held request has been handled, and says
/// whether a process failed.
fn disturb(chain: &Chain, index: usize, trouble: &Trouble) -> bool {
    let progress = Arc::new(Mutex::new(Progress::default()));
    let (busy, idle) = mpsc::channel::<()>();
    for traffic in chain.traffic() {
        let (progress, trouble, busy) = (progress.clone(), trouble.clone(), busy.clone());
        let (host, is_app) = (chain.host.clone(), chain.site == Site::GitHubApp);
        traffic.inject(move |call| {
            let mut now = progress.lock().unwrap();
            let mishap = now.next(call, &trouble);
            match mishap {
                Some(Outage) => now.refusing = (OUTAGE_REQUESTS, 503),
                // An App can get another token. Any other stays expired until the next apply.
                Some(ExpiredToken) if is_app => (*host).borrow().state().tokens.clear(),
                Some(ExpiredToken) => now.refusing = (usize::MAX, 401),
                Some(KilledBeforeStoring) => now.signal(Signal::SIGKILL),
                Some(Terminated) => now.signal(Signal::SIGTERM),
                _ => {}
            }
            if let (left @ 1.., status) = now.refusing {
                now.refusing.0 = left - 1;
                return Some(Fault::Answer(Reply::new(status, "").header("retry-after", 0)));
            }
            drop(now);
            let (progress, busy) = (progress.clone(), busy.clone());
            Some(match mishap? {
                LostReply => Fault::LoseReply,
                LostRequest | KilledBeforeStoring => Fault::Answer(Reply::lost()),
                RateLimit => Fault::retry_after(0),
                ErrorBeforeStoring => Fault::status(502),
                ErrorAfterStoring => Fault::FailAfter(500),
                Slow => Fault::Delay(Duration::from_millis(100)),
                Late => {
                    std::thread::sleep(Duration::from_millis(TIMEOUT_SECONDS * 1300));
                    Fault::Then(Box::new(move || drop(busy)))
                }
                KilledAfterStoring => {
                    Fault::Then(Box::new(move || progress.lock().unwrap().signal(Signal::SIGKILL)))
                }
                Outage | ExpiredToken | Terminated => return None,
            })
        });
    }
    drop(busy);
    let commands: Vec<_> = (0..trouble.machines).map(|at| chain.begin(index, at)).collect();
    for mut command in commands {
        if trouble.is_late() {
            command.env("HARNESS_FORGE_TIMEOUT_SECONDS", TIMEOUT_SECONDS.to_string());
        }
        command.stdout(Stdio::null()).stderr(Stdio::null());
        progress.lock().unwrap().machines.push(command.spawn().unwrap());
    }
    let (started, has_ended) = (Instant::now(), |it: &mut Child| it.try_wait().unwrap().is_some());
    while !progress.lock().unwrap().machines.iter_mut().all(has_ended) {
        if started.elapsed() > PATIENCE {
            progress.lock().unwrap().machines.iter_mut().for_each(|it| it.kill().unwrap());
            panic!("stage {index} hangs under {trouble:?}");
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    chain.traffic().for_each(|traffic| traffic.inject(|_| None));
    assert_eq!(idle.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    progress.lock().unwrap().machines.iter_mut().any(|it| !it.wait().unwrap().success())
}
