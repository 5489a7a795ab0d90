//! Links that are slow, metered, cut or dead, and an upstream that is too busy.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinnace_crds::Digest;
use reqwest::Method;

use crate::fixture::*;
use crate::link::Link;
use crate::relay::{Fate, Pki, relay};

#[test]
fn the_poll_shortens_to_what_the_path_allows() {
    let (link, mut site) = Link::with_site("", "");
    link.set(|line| line.idle_limit = Some(Duration::from_millis(6500)));
    site.agent.await_log("polls now last 5 seconds").unwrap();
    site.deploy("app", "", &config_map("a", "1"));
    let connections = link.line().connections;
    for _ in 0..2 {
        link.cost(|| {
            let before = link.line().bytes;
            await_that("a poll has run its time", || link.line().bytes > before);
        });
    }
    assert_eq!(link.line().connections, connections);
}

#[test]
fn a_connection_that_died_without_a_word_is_replaced() {
    let (link, mut site) = Link::with_site("", "--poll-wait 2s");
    link.set(|line| line.forget());
    site.agent.await_log("nothing has come for 30 seconds").unwrap();
    site.deploy("app", "", &config_map("a", "1"));
}

#[test]
fn a_download_that_takes_longer_than_any_deadline_is_not_cut_off() {
    let (link, site) = Link::with_site("", "--poll-wait 2s");
    let connections = link.line().connections;
    link.set(|line| line.bytes_per_second = Some(5000));
    // 200 kB when packed, which is 40 seconds.
    site.deploy("app", "", &noise("a", 400_000));
    assert_eq!(link.line().connections, connections);
    assert!(!site.agent.log().contains("cannot"), "{}", site.agent.log());
}

#[test]
fn a_download_resumes_after_each_break() {
    let (link, site) = Link::with_site("", "");
    link.set(|line| line.byte_limit = Some(200_000));
    let cost = link.cost(|| drop(site.deploy("app", "", &noise("a", 1_000_000))));
    assert!(link.line().connections >= 3 && cost < 700_000, "{cost} bytes for 520 kB");
}

/// rancher/rancher#41908
#[test]
fn a_small_change_costs_little_whatever_the_size_and_the_number_of_bundles() {
    let (link, mut site) = Link::with_site("", "");
    let small: Vec<_> = (0..19)
        .flat_map(|n| {
            [
                (format!("b{n}/fleet.yaml"), format!("defaultNamespace: {}", site.id)),
                (format!("b{n}/a.yaml"), config_map(&format!("b{n}"), "1")),
            ]
        })
        .collect();
    let small: Vec<_> = small.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    site.upstream.apply("small", &site.directory(&small), "--all-clusters --wait").unwrap().ok().unwrap();
    let change = |site: &Site, line: &str, value: &str| {
        let files = [
            ("Chart.yaml", "{apiVersion: v2, name: big, version: 1.0.0}"),
            ("templates/line.yaml", &config_map("line", &format!("{line}-{{{{ .Values.word }}}}"))),
            ("templates/rest.yaml", &noise("rest", 1_000_000)),
        ];
        site.publish_files("big", &format!("helm: {{values: {{word: {value}}}}}"), &files);
    };
    let deploy = |site: &Site, line: &str, value: &str| {
        change(site, line, value);
        await_field(&site.edge, "configmap line", "/data/key", format!("{line}-{value}"));
        site.await_ready("big");
    };
    assert!(link.cost(|| deploy(&site, "one", "a")) > 500_000);
    let costs = [link.cost(|| deploy(&site, "two", "a")), link.cost(|| deploy(&site, "two", "b"))];
    println!("a line of the files: {} bytes; a value: {} bytes", costs[0], costs[1]);
    assert!(costs.iter().all(|cost| *cost <= 4000), "{costs:?}");

    // The base is stored, and may be of any age.
    site.agent.kill();
    (0..3).for_each(|number| change(&site, &format!("missed{number}"), "b"));
    let cost = link.cost(|| {
        site.restart_agent("");
        deploy(&site, "three", "b");
    });
    assert!(cost < 40_000, "{cost}");
    let cost = link.cost(|| {
        site.agent.kill();
        site.agent_state().run("delete secrets -l pinnace/state!=head,pinnace/state!=identity").unwrap();
        change(&site, "four", "b");
        site.restart_agent("");
        deploy(&site, "four", "b");
    });
    assert!(cost > 500_000, "{cost}");
}

#[test]
fn a_delta_is_made_once_and_only_against_what_the_cluster_was_given() {
    let hub = Hub::new("--log-level debug");
    let [a, b, stranger] = ["a", "b", "stranger"]
        .map(|name| hub.caller(name, json!({"early": (name != "stranger").to_string()})));
    let publish = |line: &str, targets: &str| {
        let directory = hub.directory(&[("a.yaml", &(config_map("line", line) + &noise("rest", 100_000)))]);
        hub.upstream.apply("app", &directory, targets).unwrap().ok().unwrap();
    };
    let content = |caller: &Caller| {
        caller.await_bundles(&["app"])["deployments"][0]["content"].as_str().unwrap().to_owned()
    };
    let fetch = |caller: &Caller, base: &str| {
        let reply = caller
            .request(Method::GET, &format!("/v1/content/{}", content(caller)))
            .header("pinnace-base", base)
            .send()
            .unwrap();
        (
            format!("{} {}", content(caller), reply.headers()["pinnace-receipt"].to_str().unwrap()),
            reply.bytes().unwrap(),
        )
    };
    publish("1", "-l early=true");
    let [(receipt_a, whole), (receipt_b, _)] = [&a, &b].map(|caller| fetch(caller, ""));
    publish("2", "--all-clusters");
    stranger.await_bundles(&["app"]);
    let [(_, delta), (_, same)] = [fetch(&a, &receipt_a), fetch(&b, &receipt_b)];
    let new = pinnace_protocol::delta::decode(&zstd::decode_all(&whole[..]).unwrap(), &delta).unwrap();
    assert_eq!((Digest::of(new).to_string(), delta.len() < 200, delta == same), (content(&a), true, true));
    assert_eq!(hub.upstream.process.log().matches("made a delta").count(), 1);
    assert!(fetch(&stranger, &receipt_a).1.len() > 50_000 && fetch(&b, &receipt_a).1.len() > 50_000);

    let resumed = |etag: &str| {
        let request = a.request(Method::GET, &format!("/v1/content/{}", content(&a)));
        request.header("range", "bytes=10-").header("if-range", etag).send().unwrap()
    };
    let other = resumed("\"of other bytes\"");
    assert_eq!([other.status(), resumed(other.headers()["etag"].to_str().unwrap()).status()], [200, 206]);
}

#[test]
fn a_busy_upstream_says_when_to_come_back_and_a_fleet_gets_through() {
    let hub = Hub::new("--max-queue 2");
    let caller = hub.caller("known", json!({}));
    let report = |number: usize| {
        let body = json!({"cluster": {"readyNodes": number}}).to_string();
        caller.request(Method::POST, "/v1/status").body(body).send().unwrap()
    };
    let shed = eventually(|| {
        let replies: Vec<_> = std::thread::scope(|scope| {
            let calls: Vec<_> = (0..30).map(|number| scope.spawn(move || report(number))).collect();
            calls.into_iter().map(|call| call.join().unwrap()).collect()
        });
        replies
            .into_iter()
            .find(|reply| reply.status() == 503)
            .ok_or_else(|| anyhow::anyhow!("none was refused"))
    });
    let shed = shed.unwrap();
    assert_eq!(shed.headers()["retry-after"], "10");
    assert_has(&shed.text().unwrap(), &["Overloaded"]);

    hub.admin.run("delete cluster known").unwrap();
    let _sim = hub.simulate("--agents 40");
    await_field(&hub.admin, "clusters", "/items/39/kind", "Cluster");
    hub.upstream
        .apply("app", &hub.directory(&[("a.yaml", &config_map("a", "1"))]), "--all-clusters")
        .unwrap()
        .ok()
        .unwrap();
    hub.await_ready("app");
}

#[test]
fn an_agent_waits_as_long_as_it_is_told() {
    let (mut hub, polls) = (Hub::new(""), Arc::new(Mutex::new(Vec::new())));
    let (pki, seen) = (Pki::new(&hub.path(""), "relay", "127.0.0.1"), polls.clone());
    let url = relay(&hub, &pki, move |path| {
        let mut seen = seen.lock().unwrap();
        seen.extend((path == "/v1/desired").then(Instant::now));
        match path == "/v1/desired" && seen.len() <= 2 {
            true => {
                Fate::Answer("HTTP/1.1 429 Too Many Requests\r\nretry-after: 4\r\ncontent-length: 0\r\n\r\n")
            }
            false => Fate::Pass,
        }
    });
    hub.set_values(json!({"apiServerURL": url, "apiServerCA": pki.ca_text()}));
    Site::start(hub, shared_plane(), "").deploy("app", "", &config_map("a", "1"));
    let polls = polls.lock().unwrap();
    assert!(polls[..3].windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(4)), "{polls:?}");
}

#[test]
fn a_flapping_object_uses_up_its_ration_and_holds_up_no_other_news() {
    let (link, site) = Link::with_site("", "");
    let (id, group) = (&site.id, format!("{}.example.com", site.id));
    site.deploy("flaps", "", &(widget_crd(&group) + &widget(&group, "w", "{}")));
    site.deploy("calm", "correctDrift: {enabled: false}", &config_map("a", "1"));
    let (http, server) = direct(&site.edge);
    let cost = link.cost(|| {
        for turn in 0..300 {
            let status = json!({"status": {"conditions": [{"type": "Ready", "status": (["False", "True"][turn % 2])}]}});
            let request = http.patch(format!("{server}/apis/{group}/v1/namespaces/{id}/widgets/w/status"));
            assert_eq!(answer(request.header("content-type", "application/merge-patch+json").body(status.to_string())).0, 200);
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    assert!(cost < 64_000, "{cost}");
    assert_has(
        site.await_status("flaps", "/observedGeneration", 1)["warnings"][0].as_str().unwrap(),
        &["keeps changing"],
    );
    site.edge.run("delete configmap a").unwrap();
    site.await_status("calm", "/display/state", "Modified");
    site.deploy("flaps", "", &(widget_crd(&group) + &widget(&group, "w", "{size: 2}")));
    site.await_ready("flaps");
}
