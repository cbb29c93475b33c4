//! Finished runs as OpenTelemetry traces: OTLP over HTTP, in its JSON encoding.
//!
//! Spans hold names, times and counts. No prompt, tool input, output or reason is ever in one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use std::time::Duration;

use harness_model::activity::Action;
use harness_model::job::Job;
use harness_model::{Env, Error};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::run_dir::{self, RunDir};
use crate::show::{Stored, Timed, log, report};
use harness_egress::client::Outbound;
use harness_model::run::Status;
use harness_model::text::word;

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const MAX_TOOL_SPANS: usize = 2_000;
const MAX_TOOL_NAME_BYTES: usize = 64;
const INTERNAL_KIND: u8 = 1;
const ERROR_STATUS: u8 = 2;

/// Sends runs, each a directory and the name of its report. Does nothing unless a collector is named.
pub async fn export(env: &Env, outbound: &Outbound, runs: &[(PathBuf, &str)]) -> Result<(), Error> {
    let Some(endpoint) = &endpoint(env).filter(|_| !runs.is_empty()) else { return Ok(()) };
    if setting(env, "PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc")) {
        return Err(Error::usage(
            "gRPC is not spoken; name the collector's HTTP port, and set \
                 OTEL_EXPORTER_OTLP_PROTOCOL=http/json",
        ));
    }
    let timeout = setting(env, "TIMEOUT").and_then(|ms| ms.parse().ok()).filter(|ms| *ms > 0);
    let timeout = Duration::from_millis(timeout.unwrap_or(DEFAULT_TIMEOUT_MS));
    let mut request = outbound.http().map_err(Error::failed)?.post(endpoint).timeout(timeout);
    for (name, value) in pairs(setting(env, "HEADERS")) {
        // A header is most likely a key, so it goes only where a forge's token could.
        harness_forge::address("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)?;
        request = request.header(name, value);
    }
    let mut spans = Vec::new();
    for (dir, name) in runs {
        spans.extend(spans_of(dir, name, env)?);
    }
    let mut resource = BTreeMap::from([("service.name".to_owned(), "harness".to_owned())]);
    resource.extend(pairs(env.get("OTEL_RESOURCE_ATTRIBUTES")));
    resource.extend(env.get("OTEL_SERVICE_NAME").map(|it| ("service.name".into(), it.into())));
    let scope = json!({"name": "harness", "version": env!("CARGO_PKG_VERSION")});
    let body = json!({"resourceSpans": [{
        "resource": {"attributes": attributes(&json!(resource))},
        "scopeSpans": [{"scope": scope, "spans": spans}],
    }]});
    let answer = request.json(&body).send().await.and_then(|it| it.error_for_status());
    answer.map(drop).map_err(|error| {
        let cause = error.without_url();
        Error::failed(format!("{cause}; check the OTEL_EXPORTER_OTLP variables"))
    })
}

fn endpoint(env: &Env) -> Option<String> {
    let is = |name, value| env.get(name).map(|it: &str| it.to_lowercase().contains(value));
    if is("OTEL_SDK_DISABLED", "true") == Some(true)
        || is("OTEL_TRACES_EXPORTER", "otlp") == Some(false)
    {
        return None;
    }
    let base = || env.get("OTEL_EXPORTER_OTLP_ENDPOINT");
    let exact = env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").map(str::to_owned);
    exact.or_else(|| Some(format!("{}/v1/traces", base()?.trim_end_matches('/'))))
}

fn setting<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    let general = || env.get(&format!("OTEL_EXPORTER_OTLP_{name}"));
    env.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(general)
}

/// Reads `a=b,c=d%20e`.
fn pairs(text: Option<&str>) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = text.unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(move |(name, value)| (decode(name), decode(value)))
}

fn spans_of(dir: &Path, name: &str, env: &Env) -> Result<Vec<Value>, Error> {
    let job = RunDir::open(dir)?.1.job;
    let Some(report) = report(dir, name)? else { return Ok(Vec::new()) };
    let (trace, parent) = place_of(&job, env);
    let span = |parent: &Value, name: &str, times: [Timestamp; 2], failed: bool, facts: Value| {
        let [start, end] = times.map(|time| time.as_nanosecond().to_string());
        json!({
            "traceId": trace, "spanId": format!("{:016x}", fastrand::u64(1..)), "parentSpanId": parent,
            "name": name, "kind": INTERNAL_KIND, "startTimeUnixNano": start, "endTimeUnixNano": end,
            "attributes": attributes(&facts), "status": {"code": if failed { ERROR_STATUS } else { 0 }},
        })
    };
    let Stored { status, usage, sandbox, .. } = &report;
    let ran = name == run_dir::REPORT;
    let facts = json!({
        "gen_ai.operation.name": ran.then_some("invoke_agent"), "gen_ai.agent.name": job.agent,
        "gen_ai.request.model": report.model, "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens, "harness.cost_usd": usage.cost_usd,
        "harness.turns": usage.turns, "harness.run": job.run, "harness.target": report.target,
        "harness.status": word(status), "harness.effects": report.provenance.headlines.len(),
        "harness.sandbox.backend": sandbox.as_ref().map(|it| it.enforcement.backend),
        "harness.sandbox.refusals": sandbox.as_ref().map(|it| it.refusals.len()),
    });
    let title = format!("{} {}", if ran { "invoke_agent" } else { "apply" }, job.agent);
    let whole = [report.at(0), report.at(report.timings.total_ms)];
    let mut spans = vec![span(&parent.into(), &title, whole, *status == Status::Failed, facts)];
    if ran {
        spans[0]["spanId"] = run_span(&job).into();
    }
    for (phase, start, end) in report.phases() {
        let own = span(&spans[0]["spanId"], phase, [start, end], false, json!({}));
        let calls = if phase == "agent" { tool_calls(dir) } else { Vec::new() };
        for (tool, times, failed) in calls.into_iter().take(MAX_TOOL_SPANS) {
            let facts = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool});
            spans.push(span(&own["spanId"], &format!("execute_tool {tool}"), times, failed, facts));
        }
        spans.push(own);
    }
    Ok(spans)
}

/// A job's trace, and the span that it lies in if there is one.
fn place_of<'a>(job: &Job, env: &'a Env) -> (String, &'a str) {
    // The steps of a flow, and the jobs of a split run, share the start of their ids, and so a trace.
    let own = hex::encode(&Sha256::digest(job.run.split('-').next().unwrap_or_default())[..16]);
    let given = env.get("TRACEPARENT").and_then(traceparent);
    given.map_or((own, ""), |(trace, parent)| (trace.to_owned(), parent))
}

fn run_span(job: &Job) -> String {
    hex::encode(&Sha256::digest(format!("{} {}", job.run, job.started_at))[..8])
}

/// The `TRACEPARENT` that puts another program's spans below the run's.
pub fn context_of(job: &Job, env: &Env) -> String {
    format!("00-{}-{}-01", place_of(job, env).0, run_span(job))
}

/// Each call's tool, start and end, and whether it failed.
pub fn tool_calls(dir: &Path) -> Vec<(String, [Timestamp; 2], bool)> {
    let (mut open, mut calls) = (BTreeMap::new(), Vec::new());
    for Timed { at, activity } in log(dir, run_dir::TRANSCRIPT).unwrap_or_default() {
        match activity.action {
            Action::ToolCall { id, name, .. } => {
                let name = harness_model::text::truncate(&name, MAX_TOOL_NAME_BYTES).to_owned();
                open.insert((activity.by, id), (name, at));
            }
            Action::ToolResult { id, is_error, .. } => {
                let call = open.remove(&(activity.by, id));
                calls.extend(call.map(|(name, start)| (name, [start, at], is_error)));
            }
            _ => {}
        }
    }
    calls
}

/// The trace and the span of a W3C `traceparent`.
fn traceparent(text: &str) -> Option<(&str, &str)> {
    let mut parts = text.split('-').skip(1);
    let mut id = |digits| {
        let is_id = |id: &&str| hex::decode(id).is_ok_and(|id| id.iter().any(|byte| *byte != 0));
        parts.next().filter(|id| id.len() == digits).filter(is_id)
    };
    Some((id(32)?, id(16)?))
}

fn attributes(facts: &Value) -> Value {
    let facts = facts.as_object().into_iter().flatten().filter_map(|(key, value)| {
        let value = match value {
            Value::String(text) => json!({"stringValue": text}),
            Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
            Value::Number(number) => json!({"intValue": number.to_string()}),
            _ => return None,
        };
        Some(json!({"key": key, "value": value}))
    });
    facts.collect()
}
