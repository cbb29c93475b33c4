//! `providers/prices/*.yaml`: what each model costs, and its sizes.

use std::collections::BTreeMap;

use harness_model::inference::{Rates, Thinking};
use serde::Deserialize;

use super::{check_version, matches, trusted_files};
use crate::yaml::{self, Located};
use crate::{Config, Diagnostic, Diagnostics};

const STOCK: &str = "providers/prices/stock.yaml";

/// Every turn pays for the whole conversation again, so a long one is dear even at a flat price.
const COMPACT_AT: u64 = 200_000;

#[derive(Deserialize)]
struct PriceFile {
    version: Located<u32>,
    /// When the prices were read. Of two files that name a model, the later counts.
    #[serde(default)]
    date: String,
    models: BTreeMap<String, Located<Facts>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Facts {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    long: Option<Long>,
    pub(super) context: Option<u64>,
    pub(super) max_output: Option<u64>,
    pub(super) thinking: Option<Thinking>,
    /// The prices are a cautious guess.
    pub(super) assumed: bool,
    compact_at: Option<u64>,
    pub(super) cache_seconds: Option<u64>,
}

/// The prices of a request with more than `above` tokens of input.
#[derive(Clone, Copy, Deserialize)]
struct Long {
    above: u64,
    input: f64,
    output: f64,
}

impl Facts {
    pub(super) fn tiers(&self) -> Vec<(u64, Rates)> {
        let Some((base, output)) = self.input.zip(self.output) else { return Vec::new() };
        let rates = |input: f64, output| {
            let scale = if base > 0.0 { input / base } else { 1.0 };
            Rates {
                input,
                output,
                cache_read: self.cache_read.map_or(input, |price| price * scale),
                cache_write: self.cache_write.map_or(input * 1.25, |price| price * scale),
                cache_write_1h: input * 2.0,
            }
        };
        let long = self.long.map(|long| (long.above, rates(long.input, long.output)));
        std::iter::once((0, rates(base, output))).chain(long).collect()
    }

    /// Unless it is given, well before the dearer prices of a long request begin.
    pub(super) fn compact_at(&self) -> Option<u64> {
        let dear = self.long.map_or(u64::MAX, |long| long.above / 5 * 4);
        self.compact_at.or(Some(dear.min(COMPACT_AT)))
    }

    /// With what it leaves out taken from `older`. Prices are replaced together.
    fn over(self, older: Self) -> Self {
        let prices = if self.input.is_some() { self } else { older };
        Self {
            context: self.context.or(older.context),
            max_output: self.max_output.or(older.max_output),
            thinking: self.thinking.or(older.thinking),
            compact_at: self.compact_at.or(older.compact_at),
            cache_seconds: self.cache_seconds.or(older.cache_seconds),
            ..prices
        }
    }
}

fn check(facts: &Located<Facts>) -> Result<(), Diagnostic> {
    let long = facts.long.iter().flat_map(|long| [long.input, long.output]);
    let set = [facts.input, facts.output, facts.cache_read, facts.cache_write];
    let prices: Vec<f64> = set.into_iter().flatten().chain(long).collect();
    if !prices.is_empty() && facts.input.and(facts.output).is_none() {
        Err(facts.error("price", "half of a price").help("give both `input` and `output`"))
    } else if prices.iter().any(|price| !price.is_finite() || *price < 0.0) {
        Err(facts.error("price", "a negative price").help("write US dollars for a million tokens"))
    } else if [facts.context, facts.max_output, facts.compact_at].contains(&Some(0)) {
        Err(facts.error("size", "a size of zero").help("write the number of tokens"))
    } else if facts.cache_seconds == Some(0) {
        Err(facts.error("size", "a time of zero").help("write how long the cache keeps a prompt"))
    } else {
        Ok(())
    }
}

/// By `spelling` of `id`, `provider/id` or a pattern.
pub(super) struct Prices(BTreeMap<String, Facts>);

impl Prices {
    pub(super) fn load(config: &Config) -> Result<Self, Diagnostics> {
        let mut problems = Diagnostics::default();
        let mut lists = Vec::new();
        for file in trusted_files(config, "providers/prices", "set the prices of models")? {
            let list = problems.take(yaml::parse::<PriceFile>(&file));
            lists.extend(list.map(|list| (file.path() != STOCK, list)));
        }
        lists.sort_by_key(|(is_own, list)| (*is_own, list.date.clone()));
        let mut prices = BTreeMap::<String, Facts>::new();
        for (_, list) in lists {
            problems.take(check_version(&list.version));
            for (name, facts) in list.models {
                problems.take(check(&facts));
                let known = prices.entry(spelling(&name)).or_default();
                *known = facts.value.over(*known);
            }
        }
        problems.or(Self(prices))
    }

    pub(super) fn find(&self, provider: &str, id: &str) -> Facts {
        let id = spelling(id);
        let names = [maker_id(&id), &id, &format!("{}/{id}", spelling(provider))];
        let mut families: Vec<_> = self.0.iter().filter(|(key, _)| key.contains('*')).collect();
        families.retain(|(pattern, _)| names.iter().any(|name| matches(pattern, name)));
        families.sort_by_key(|(pattern, _)| (pattern.contains('/'), pattern.len()));
        let exact = names.into_iter().filter_map(|name| self.0.get(name));
        let found = families.into_iter().map(|(_, facts)| facts).chain(exact);
        found.fold(Facts::default(), |general, particular| particular.over(general))
    }
}

/// Resellers write `claude-haiku-4.5` for `claude-haiku-4-5`.
fn spelling(id: &str) -> String {
    id.trim().to_ascii_lowercase().replace('.', "-")
}

/// The id without a reseller's prefix, a snapshot's date or Bedrock's version.
fn maker_id(id: &str) -> &str {
    let id = id.rsplit('/').next().unwrap_or(id);
    let id = id.rsplit("anthropic-").next().unwrap_or(id);
    let id = id.split('@').next().unwrap_or(id);
    let id = id.trim_end_matches(":0").trim_end_matches("-v1");
    let is_date =
        |text: &str| text.len() >= 8 && text.chars().all(|c| c.is_ascii_digit() || c == '-');
    id.split_once("-20").filter(|(_, rest)| is_date(&format!("20{rest}"))).map_or(id, |(id, _)| id)
}
