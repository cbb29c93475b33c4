//! One budget for every request of a run, however many are under way at once.

use std::collections::BTreeMap;
use std::sync::Mutex;

use harness_model::usage::{Budget, Usage};
use tokio::sync::Notify;

use super::lock;
use super::meter::Tokens;
use super::refusal::Refusal;
use super::screen::Screened;

/// Bounds the connections and buffers that an agent can make us hold.
const MAX_OPEN_REQUESTS: usize = 32;

/// So that others can run beside it, one answer may take only this part of the money that is left,
/// or `AMPLE_OUTPUT` tokens if that is more.
const OUTPUT_SHARE: f64 = 0.125;
const AMPLE_OUTPUT: u64 = 32_000;

pub(super) struct Ledger {
    budget: Budget,
    books: Mutex<Books>,
    closed: Notify,
    /// A request was admitted or has ended. It keeps a permit for its one waiter.
    pub(super) changed: Notify,
}

#[derive(Default)]
struct Books {
    spent: Usage,
    open: BTreeMap<u64, Open>,
    next_id: u64,
    /// By model, the most input that an answer has reported to be in the provider's cache.
    cached: BTreeMap<String, u64>,
}

struct Open {
    model: String,
    worst: Usage,
    so_far: Usage,
}

impl Ledger {
    pub(super) fn new(budget: Budget) -> Self {
        Self { budget, books: Mutex::default(), closed: Notify::new(), changed: Notify::new() }
    }

    pub(super) fn usage(&self) -> Usage {
        let books = lock(&self.books);
        books.open.values().fold(books.spent, |sum, open| sum + open.so_far)
    }

    /// A request runs beside others only if the worst case of them all fits the budget. Otherwise
    /// it waits to run alone, with its output limited to what is left.
    pub(super) async fn admit(&self, request: &mut Screened) -> Result<Ticket<'_>, Refusal> {
        loop {
            let closed = self.closed.notified();
            if let Some(ticket) = self.try_admit(request)? {
                return Ok(ticket);
            }
            closed.await;
        }
    }

    fn try_admit(&self, request: &mut Screened) -> Result<Option<Ticket<'_>>, Refusal> {
        let mut books = lock(&self.books);
        let cached = books.cached.get(&request.model.id).copied().unwrap_or_default();
        let cache_read = cached.min(request.input_tokens);
        let uncached = request.input_tokens - cache_read;
        let likely = Tokens { uncached, cache_read, ..Tokens::default() };
        let share = (self.budget.max_cost_usd - books.spent.cost_usd) * OUTPUT_SHARE;
        request.lower_output_limit(times(share, output_price(request)).max(AMPLE_OUTPUT));
        if books.open.is_empty() {
            let output = self.affordable_output(books.spent, likely, request)?;
            request.lower_output_limit(output);
        }
        let output = request.output_limit().min(u32::MAX.into());
        let worst = Tokens { cache_write: request.input_tokens, output, ..Tokens::default() };
        let worst = worst.priced(&request.model);
        let promised = books.open.values().fold(books.spent + worst, |sum, open| sum + open.worst);
        let fits = self.exceeded(promised).is_none() && books.open.len() < MAX_OPEN_REQUESTS;
        if !fits && !books.open.is_empty() {
            return Ok(None);
        }

        let output = books.spent.output_tokens / books.spent.turns.max(1);
        let typical = Tokens { output, ..likely }.priced(&request.model);
        let used = books.open.values().fold(books.spent + typical, |sum, open| sum + open.so_far);
        let id = books.next_id;
        books.next_id += 1;
        let model = request.model.id.clone();
        books.open.insert(id, Open { model, worst, so_far: likely.priced(&request.model) });
        self.changed.notify_one();
        Ok(Some(Ticket { ledger: self, id, turns_left: self.room_for(typical, used) }))
    }

    fn affordable_output(
        &self,
        spent: Usage,
        input: Tokens,
        request: &Screened,
    ) -> Result<u64, Refusal> {
        let after = |output| spent + Tokens { output, ..input }.priced(&request.model);
        let least = request.least_output();
        if let Some(limit) = self.exceeded(after(least)) {
            return Err(Refusal::Spent(limit.explain(self.budget, spent)));
        }
        let before = after(0);
        let by_cost = times(self.budget.max_cost_usd - before.cost_usd, output_price(request));
        Ok(by_cost.min(self.budget.max_tokens - before.tokens()).max(least))
    }

    /// How many more requests like `typical` fit after `used`.
    fn room_for(&self, typical: Usage, used: Usage) -> u64 {
        let by_turns = self.budget.max_turns.saturating_sub(used.turns);
        let tokens_left = self.budget.max_tokens.saturating_sub(used.tokens());
        let by_cost = times(self.budget.max_cost_usd - used.cost_usd, typical.cost_usd);
        by_turns.min(tokens_left / typical.tokens().max(1)).min(by_cost)
    }

    fn exceeded(&self, usage: Usage) -> Option<Limit> {
        if usage.turns > self.budget.max_turns {
            Some(Limit::Turns)
        } else if usage.tokens() > self.budget.max_tokens {
            Some(Limit::Tokens)
        } else {
            // Written so that a limit which is not a number allows nothing.
            let within = usage.cost_usd <= self.budget.max_cost_usd;
            (!within).then_some(Limit::Cost)
        }
    }
}

fn output_price(request: &Screened) -> f64 {
    request.model.rates(request.input_tokens).map_or(0.0, |rates| rates.output / 1e6)
}

/// How many times `price` goes into `money`.
fn times(money: f64, price: f64) -> u64 {
    if price > 0.0 { (money / price) as u64 } else { u64::MAX }
}

enum Limit {
    Turns,
    Tokens,
    Cost,
}

impl Limit {
    fn explain(self, budget: Budget, spent: Usage) -> String {
        match self {
            Self::Turns => format!(
                "all {} turns are used; raise --max-turns or `budget.max_turns`",
                budget.max_turns
            ),
            Self::Tokens => format!(
                "{} of {} tokens are used and the next request would not fit; raise \
                 `budget.max_tokens`",
                spent.tokens(),
                budget.max_tokens
            ),
            Self::Cost => format!(
                "${:.2} of the ${} cost limit is used and the next request would not fit; raise \
                 --max-cost or `budget.max_cost_usd`",
                spent.cost_usd, budget.max_cost_usd
            ),
        }
    }
}

/// An admitted request. Dropping it charges what it has used so far.
pub(super) struct Ticket<'a> {
    ledger: &'a Ledger,
    id: u64,
    pub(super) turns_left: u64,
}

impl Ticket<'_> {
    pub(super) fn update(&self, so_far: Usage) {
        if let Some(open) = lock(&self.ledger.books).open.get_mut(&self.id) {
            open.so_far = so_far;
        }
    }

    /// For a request that no model worked on.
    pub(super) fn refund(self) {
        self.update(Usage::default());
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut books = lock(&self.ledger.books);
        if let Some(open) = books.open.remove(&self.id) {
            books.spent += open.so_far;
            let cached = books.cached.entry(open.model).or_default();
            *cached = (open.so_far.cache_read_tokens + open.so_far.cache_write_tokens).max(*cached);
        }
        self.ledger.closed.notify_waiters();
        self.ledger.changed.notify_one();
    }
}
