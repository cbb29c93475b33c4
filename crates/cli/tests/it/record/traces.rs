//! OpenTelemetry, against a collector on loopback.

use harness_testkit::server::{Reply, Server};
use serde_json::Value;

use super::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

fn quick(stage: &Stage) -> Output {
    stage.run("triage", &stage.repo.item(1).url(), &verdict("question"), &[]).ok()
}

#[test]
fn a_run_is_one_trace_that_holds_no_content() {
    let (mut stage, collector) = (with_issue(), Server::http(|_| Reply::json(200, &json!({}))));
    stage.world.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}/base/", collector.url()));
    stage.world.set("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20abc, x-team = core");
    stage.world.set("OTEL_SERVICE_NAME", "agents");
    stage.world.set("TRACEPARENT", format!("00-{TRACE}-{PARENT}-01"));
    triage(&mut stage, "echo private-words", &["--prompt", "private-words"]);

    let [request] = collector.requests().try_into().ok().unwrap();
    assert_eq!(request.path, "/base/v1/traces");
    let headers = ["authorization", "x-team", "content-type"].map(|name| request.header(name));
    assert_eq!(headers, ["Bearer abc", "core", "application/json"].map(Some));
    let sent = &request.json()["resourceSpans"][0];
    assert_eq!(sent["resource"]["attributes"][0]["value"]["stringValue"], "agents");
    assert_holds(&sent.to_string(), &["gen_ai.usage.input_tokens"], &["private-words", "Verdict"]);
    let spans = sent["scopeSpans"][0]["spans"].as_array().unwrap();
    let named = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap();
    let time = |span: &Value, key: &str| span[key].as_str().unwrap().parse::<u64>().unwrap();
    let root = "invoke_agent triage";
    assert_eq!(named(root)["parentSpanId"], PARENT);
    for (child, parent) in
        [("pre", root), ("agent", root), ("post", root), ("execute_tool bash", "agent")]
    {
        let (child, parent) = (named(child), named(parent));
        assert_eq!((&child["traceId"], &child["parentSpanId"]), (&json!(TRACE), &parent["spanId"]));
        assert!(time(parent, "startTimeUnixNano") <= time(child, "startTimeUnixNano"));
        assert!(time(child, "startTimeUnixNano") <= time(parent, "endTimeUnixNano"));
    }
}

#[test]
fn a_failing_collector_is_a_warning_and_a_disabled_one_hears_nothing() {
    let (mut stage, collector) = (with_issue(), Server::http(|_| Reply::new(500, "")));
    stage.world.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/exact", collector.url()));
    quick(&stage).says("the trace was not exported");
    stage.world.set("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    quick(&stage).says("gRPC is not spoken");
    stage.world.unset("OTEL_EXPORTER_OTLP_PROTOCOL").set("OTEL_SDK_DISABLED", "True");
    quick(&stage).never_says("trace");
    let paths: Vec<_> = collector.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/exact"]);
}
