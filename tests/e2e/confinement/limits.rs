//! Requests that would take too much memory, or take it for too long.

use std::io::{BufRead, BufReader, Read, Write};

use reqwest::Method;

use crate::fixture::*;
use crate::protocol::connect;

const OURS: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces/fleet-default";
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

fn peak_mebibytes(hub: &Hub) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", hub.upstream.process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

/// A list of about this size.
fn tiny_values(bytes: usize) -> String {
    format!("[{}0]", r#"{"a":0},"#.repeat(bytes / 8))
}

fn bundle_with(values: &str) -> String {
    format!(r#"{{"metadata":{{"name":"big"}},"spec":{{"helm":{{"values":{values}}}}}}}"#)
}

fn send(hub: &Hub, method: Method, path: &str, media_type: &str, body: String) -> (u16, Value) {
    let request = hub.http().request(method, hub.admin_url(path)).bearer_auth(hub.admin_token());
    answer(request.header("content-type", media_type).body(body))
}

#[test]
fn tiny_values_are_refused_cheaply_on_every_route_also_when_they_come_at_once() {
    let hub = Hub::new("");
    let caller = hub.caller("shop", json!({}));
    hub.admin.apply(&resource("Bundle", "big", json!({}), json!({}))).unwrap();
    let before = peak_mebibytes(&hub);

    let large = bundle_with(&format!(r#"{{"list":{}}}"#, tiny_values(10 << 20)));
    let small = format!(
        r#"{{"metadata":{{"name":"c"}},"spec":{{"templateValues":{{"list":{}}}}}}}"#,
        tiny_values(2 << 20)
    );
    let bundles = format!("{OURS}/bundles");
    let big = format!("{bundles}/big");
    let own = "/pinnace/v1/namespaces/fleet-default";
    let requests = [
        (Method::POST, bundles.clone(), JSON, large.clone()),
        (Method::POST, bundles.clone(), "application/yaml", large.clone()),
        (Method::PUT, big.clone(), JSON, large.clone()),
        (Method::PATCH, big.clone(), MERGE_PATCH, large.clone()),
        (Method::PATCH, big.clone(), "application/json-patch+json", tiny_values(10 << 20)),
        (
            Method::PUT,
            format!("{own}/applied/big"),
            "application/protobuf",
            format!(r#"{{"bundles":[{large}]}}"#),
        ),
        (Method::POST, format!("{OURS}/clusters"), JSON, small.clone()),
        (Method::DELETE, format!("{OURS}/clusters/shop"), JSON, small.clone()),
        (Method::POST, format!("{own}/approve"), JSON, small),
    ];
    std::thread::scope(|scope| {
        for (method, path, media_type, body) in requests {
            let hub = &hub;
            scope.spawn(move || {
                let (code, refusal) = send(hub, method, &path, media_type, body);
                assert_eq!(code, 413, "{path} {refusal}");
                assert_has(refusal["message"].as_str().unwrap(), &["too many values"]);
            });
        }
    });

    let status = format!(r#"{{"cluster":{{"deployed":[{}{{}}]}}}}"#, "{},".repeat(300_000));
    assert_eq!(answer(caller.request(Method::POST, "/v1/status").body(status)).0, 413);

    let growth = peak_mebibytes(&hub) - before;
    assert!(growth < 64, "{growth} MiB");
}

#[test]
fn patches_cannot_add_up_to_more_than_one_object_may_take() {
    let hub = Hub::new("");
    let bundles = format!("{OURS}/bundles");
    let with_key = |key: &str| bundle_with(&format!(r#"{{"{key}":{}}}"#, tiny_values(300 << 10)));

    assert_eq!(send(&hub, Method::POST, &bundles, JSON, with_key("one")).0, 201);
    assert_eq!(send(&hub, Method::PATCH, &format!("{bundles}/big"), MERGE_PATCH, with_key("two")).0, 413);
}

#[test]
fn large_bundles_that_come_at_once_are_all_taken_and_a_repeated_key_is_not() {
    let hub = Hub::new("");
    let bundles = format!("{OURS}/bundles");

    std::thread::scope(|scope| {
        for (name, media_type) in [("a", JSON), ("b", JSON), ("c", JSON), ("d", "application/yaml")] {
            let files = json!([{"name": "a.txt", "content": name.repeat(12 << 20)}]);
            let body = resource("Bundle", name, json!({}), json!({"resources": files}));
            let (hub, bundles) = (&hub, &bundles);
            scope.spawn(move || assert_eq!(send(hub, Method::POST, bundles, media_type, body).0, 201));
        }
    });

    for media_type in [JSON, "application/yaml"] {
        let (code, refusal) = send(&hub, Method::POST, &bundles, media_type, bundle_with(r#"{"a":1,"a":2}"#));
        assert_eq!(code, 400);
        assert_has(refusal["message"].as_str().unwrap(), &["is there twice"]);
    }
}

#[test]
fn an_admin_who_stalls_in_a_body_or_a_reply_is_cut_off_and_a_watch_goes_on() {
    const SIZE: usize = 24 << 20;
    let mut hub = Hub::new("");
    let files = json!([{"name": "a.txt", "content": "x".repeat(SIZE)}]);
    let big = resource("Bundle", "big", json!({}), json!({"resources": files}));
    assert_eq!(send(&hub, Method::POST, &format!("{OURS}/bundles"), JSON, big).0, 201);

    let mut watch = hub.admin.command("get clusters --watch").unwrap();
    let mut watch = Process::start(&mut watch, &hub.path("watch.log")).unwrap();

    let headers = format!("HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\n", hub.admin_token());
    let mut reader = connect(&hub, hub.upstream.admin_port);
    write!(reader, "GET {OURS}/bundles/big {headers}\r\n").unwrap();
    let mut writer = connect(&hub, hub.upstream.admin_port);
    write!(writer, "POST {OURS}/bundles {headers}content-length: {SIZE}\r\n\r\n{}", " ".repeat(1 << 20))
        .unwrap();

    hub.admin.apply(&resource("Cluster", "meanwhile", json!({}), json!({}))).unwrap();
    assert_has(&BufReader::new(writer).lines().next().unwrap().unwrap(), &["408"]);

    hub.upstream.process.await_log("cut off a client").unwrap();
    let mut received = Vec::new();
    let _ = reader.read_to_end(&mut received);
    assert!(received.len() < SIZE);

    hub.admin.apply(&resource("Cluster", "afterwards", json!({}), json!({}))).unwrap();
    watch.await_log("afterwards").unwrap();
}
