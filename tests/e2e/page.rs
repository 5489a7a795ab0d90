//! The web page, in a real browser.

use crate::browser::{Browser, keys};
use crate::fixture::*;

/// How many of the map's pixels are not blank, whatever their colour.
const INK: &str = "[...document.querySelectorAll('canvas')].map(it => it.getContext('2d').getImageData(0, 0, it.width, it.height).data.filter((alpha, at) => at % 4 == 3 && alpha > 128).length).join()";

#[test]
fn a_large_fleet_updates_live_and_is_worked_by_keyboard_alone() {
    let mut hub = Hub::new("");
    let old = "rolloutStrategy: {maxUnavailable: 100%}\ntargetCustomizations: [{name: old, clusterSelector: {matchLabels: {disk: old}}, helm: {values: {k: poison}}}]";
    hub.send("web", "--all-clusters", &[("a.yaml", &config_map("a", "1"))]);
    let _sim =
        hub.simulate("--agents 200 --label-mix region=eu,us --label-mix disk=new:9,old --fail-on poison");
    let browser = Browser::start(&hub.path(""));
    browser.open(hub.ask("page").trim());
    browser.await_text("#tiles", &["200 ready", "0 failing"]);
    assert_eq!(browser.evaluate("location.hash"), "#/");
    await_that("the rollout is complete", || hub.ask_json("status web")["rollout"]["phase"] == "Complete");

    browser.tab_to("select[name=label]");
    browser.press("r");
    browser.await_text("figcaption", &["region=eu", "region=us"]);
    let before = browser.evaluate(INK);
    browser.tab_to("[role=application]");
    browser.press(&[keys::PAGE_DOWN, keys::RIGHT].concat());
    browser.await_text("#readout", &["is ready, in region=us"]);

    hub.send("web", "", &[("a.yaml", &config_map("a", "1")), ("fleet.yaml", old)]);
    let failing = hub.ask_json("status --search disk=old")["total"].take();
    browser.await_text("#failures", &[&format!("{failing} clusters ErrApplied web a simulated failure")]);
    assert_ne!(browser.evaluate(INK), before, "a health must show in its shape, and not in its colour alone");
    browser.press("n");
    let readout = browser.await_text("#readout", &["is failing"]);
    let name = readout.split(' ').next().unwrap();
    browser.press(keys::ENTER);
    browser.await_text("main", &[&format!("Cluster {name} ErrApplied"), "disk=old", "a simulated failure"]);
    browser.tab_to("a[aria-label='Why web?']");
    browser.press(keys::ENTER);
    assert!(
        !browser.await_text("main", &["gets bundle web", "applies customization \"old\""]).contains("poison")
    );

    browser.press("/we");
    browser.await_text("#bundles", &["web fleet-default 2"]);
    browser.press(&[keys::ENTER; 2].concat());
    browser.await_text("main", &["Bundle web", "Rollout of version 2", "NewVersion"]);
    browser.click("canvas", 5);
    browser.await_text("h1", &["Cluster cluster-"]);

    browser.click("#home", 5);
    let slowly = ("fleet.yaml", "rolloutStrategy: {soakTime: 1h}");
    hub.send("slow", "--all-clusters", &[("a.yaml", &config_map("b", "1")), slowly]);
    browser.await_text(
        "#rollouts",
        &["slow version 1 Soaking", "Partition 0 - 50 50 ready", "Partition 150 - 200 50 waiting"],
    );
    let bars =
        "[...document.querySelectorAll('#rollouts [role=progressbar]')].map(it => it.ariaValueNow).join()";
    assert_eq!(browser.evaluate(bars), "50,0,0,0");

    hub.upstream.process.kill();
    browser.await_text("#link", &["Out of date"]);
    hub.upstream.restart("").unwrap();
    browser.await_text("#link", &["Live"]);
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn it_needs_a_login_keeps_only_a_ticket_and_shows_markup_as_text() {
    let hub = Hub::new("");
    let markup = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>";
    hub.send(
        "web",
        "--all-clusters",
        &[
            ("a.yaml", &config_map("a", "1")),
            (
                "fleet.yaml",
                &format!(
                    "rolloutStrategy: {{partitions: [{{name: {}, clusterSelector: {{}}}}]}}",
                    json!(markup)
                ),
            ),
        ],
    );
    let caller = hub.caller("oslo", json!({}));
    caller.report(
        &caller.await_bundles(&["web"])["deployments"][0],
        json!({"error": markup, "warnings": [markup]}),
    );
    let (ann, browser) = (hub.issue("ann", "--role admin -A"), Browser::start(&hub.path("")));

    browser.open(&hub.admin_url("/#/cluster/fleet-default/oslo"));
    assert!(!browser.await_text("body", &["Log in"]).contains("oslo"));
    browser.press(&["wrong", keys::ENTER].concat());
    browser.await_text("#refusal", &["unknown"]);
    browser.press(&[&token_of(&ann), keys::ENTER].concat());
    browser.await_text("body", &["Cluster oslo ErrApplied", markup, "ann"]);
    assert!(
        !browser
            .evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
            .to_string()
            .contains(&token_of(&ann))
    );
    for (place, expected) in [
        ("", "Map"),
        ("bundle/fleet-default/web", "Versions"),
        ("clusters?text=%3Cb%3Ebold", "1 cluster for"),
    ] {
        browser.open(&hub.admin_url(&format!("/#/{place}")));
        browser.await_text("main", &[expected, markup]);
        assert_eq!(browser.evaluate("document.querySelectorAll('main img, .message b').length"), 0);
    }
    browser.open(&hub.admin_url("/#/bundle/fleet-default/wep"));
    browser.await_text("#problem", &["did you mean \"web\"?"]);
    let elsewhere = browser.evaluate(
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(location.origin)).length",
    );
    assert_eq!((elsewhere, browser.complaints()), (json!(0), Vec::new()));

    hub.ask("access revoke ann");
    assert!(!browser.await_text("body", &["Log in", "revoked"]).contains("web"));
}
