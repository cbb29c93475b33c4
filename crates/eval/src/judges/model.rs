//! The judge that asks a model. It runs as any agent does, in a sandbox and under a budget.

use async_trait::async_trait;
use harness_engine::{Options, Runner, new_job};
use harness_model::Error;
use harness_model::job::{Job, Trigger};
use harness_stock::{Agent, Checkout, Context, Gathered, Planner, Work};
use serde_json::Value;

use super::Judging;
use crate::results::Judgement;
use crate::suite_file::Judge;
use crate::template;

const AGENT: &str = "_judge";

impl Judging<'_> {
    pub(super) async fn ask(
        &self,
        judge: &Judge,
        prompt: &str,
        index: usize,
    ) -> Result<Judgement, Error> {
        let (low, high) = judge.score_range.unwrap_or((1.0, 5.0));
        let task = template::render(prompt, &self.evidence.outputs, &self.case.annotations)
            .map_err(Error::failed)?;
        let asking =
            Asking { task: format!("{task}\n\nThe score runs from {low} to {high}."), low, high };
        let options = Options {
            out: Some(self.dir.join(format!("judge-{}", index + 1))),
            ..self.options.clone()
        };
        let job = new_job(AGENT, self.scene.target.clone(), Trigger::by_hand(None));
        let runner =
            Runner { ctx: self.ctx, options: &options, extensions: harness_compat::EXTENSIONS };
        let (result, report) = runner.ask(self.ctx.agent(AGENT)?, Box::new(asking), job).await?;
        let score = result["score"].as_f64();
        let floor = self.suite.thresholds().get(&judge.name).and_then(|floor| floor.min_mean);
        let passed = score.is_some_and(|score| score >= floor.unwrap_or(low.midpoint(high)));
        let reason = result["reason"].as_str().unwrap_or_default().to_owned();
        Ok(Judgement {
            score,
            cost_usd: report.usage.cost_usd,
            ..Judgement::new(&judge.name, passed, reason)
        })
    }
}

struct Asking {
    task: String,
    low: f64,
    high: f64,
}

#[async_trait]
impl Agent for Asking {
    async fn gather(&self, _: harness_stock::Run<'_>) -> Result<Gathered, harness_stock::Error> {
        let task = self.task.clone();
        Ok(Gathered::Proceed(Context { task, checkout: Checkout::Nothing, ..Context::default() }))
    }

    fn check_result(&self, _: &Job, result: &Value) -> Result<(), String> {
        let score = result["score"].as_f64().filter(|it| (self.low..=self.high).contains(it));
        score
            .map(drop)
            .ok_or_else(|| format!("the score must be from {} to {}", self.low, self.high))
    }

    async fn observe(
        &self,
        _: harness_stock::Run<'_>,
        _: Work,
    ) -> Result<Planner, harness_stock::Error> {
        Err(harness_stock::Error::Failed("a judge writes nothing".to_owned()))
    }
}
