//! Large or costly input deploys or is set aside, and nothing crashes.

use crate::charts::*;
use crate::fixture::*;

/// Lower than the chart's, so that the bundles can be smaller.
const LIMIT_MIB: usize = 200;

/// An agent with that limit, and a small bundle that has the ConfigMap `small`.
fn limited_site() -> Site {
    let mut site = Site::start(Hub::new(""), shared_plane(), &format!("--memory-limit {LIMIT_MIB}Mi"));
    site.agent.await_log("connected to the upstream").unwrap();
    site.deploy("small", "", &config_map("small", "1"));
    site
}

/// The agent has kept to its limit, and still repairs.
#[track_caller]
fn assert_unharmed(site: &mut Site) {
    site.prove_repair("small");
    site.agent.check_running().unwrap();

    let status = std::fs::read_to_string(format!("/proc/{}/status", site.agent.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak: usize = peak.trim().trim_end_matches(" kB").parse().unwrap();
    assert!(peak >> 10 < LIMIT_MIB, "the agent has taken {} MiB", peak >> 10);
}

/// Publishes ConfigMaps of a megabyte, each in a file of its own.
fn publish_megabytes(site: &Site, bundle: &str, count: usize) {
    let text = format!("    {}\n", "x".repeat(995)).repeat(1000);
    let file = |index| {
        let head = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {bundle}{index}}}\n");
        (format!("{index}.yaml"), format!("{head}data:\n  key: |\n{text}"))
    };
    let files = Vec::from_iter((0..count).map(file));
    site.publish_files(bundle, "", &Vec::from_iter(files.iter().map(|(name, text)| (&**name, &**text))));
}

#[test]
fn a_bundle_that_is_too_large_for_the_agent_is_refused_and_the_deployed_version_stays() {
    let mut site = limited_site();
    site.deploy("large", "", &config_map("first", "1"));
    publish_megabytes(&site, "large", 90);
    let reason = ["ErrApplied", "under the agent's limit of 200 MiB", "raise resources.limits.memory"];
    site.await_message("large", &reason);
    site.prove_repair("first");
    assert_unharmed(&mut site);
}

#[test]
fn several_large_bundles_deploy_at_once_and_are_repaired_after_a_restart() {
    let mut site = limited_site();
    let bundles = ["one", "two", "three"];
    site.agent.kill();
    for bundle in bundles {
        publish_megabytes(&site, bundle, 15);
    }
    for _ in 0..2 {
        site.restart_agent(&format!("--memory-limit {LIMIT_MIB}Mi"));
        for bundle in bundles {
            site.await_ready(bundle);
            await_names(&site.edge, &format!("configmap {bundle}7"), &[&format!("{bundle}7")]);
        }
        assert_unharmed(&mut site);
        site.agent.kill();
        site.edge.run("delete configmap one7 two7 three7").unwrap();
    }
}

#[test]
fn a_little_text_that_takes_much_memory_is_refused_before_that_is_spent() {
    let mut site = limited_site();
    let holding =
        |list: String| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\nlist: {list}\n");
    let tiny_maps = |count| holding(format!("\n{}", "- a: 0\n".repeat(count)));
    let tiny_objects = String::from_iter((0..25_000).map(|index| config_map(&format!("a{index}"), "")));

    site.publish("maps", "", &tiny_maps(200_000));
    site.publish("flow", "", &holding(format!("[{}]", "{a: 0}, ".repeat(110_000))));
    site.publish("objects", "", &tiny_objects);
    site.publish("object", "", &tiny_maps(60_000));
    site.publish_chart(
        "values",
        &format!("helm: {{values: {{list: [{}]}}}}", "{a: 0}, ".repeat(60_000)),
        "",
        &[],
    );
    for (bundle, step) in [
        ("maps", "rendering it"),
        ("flow", "rendering it"),
        ("objects", "rendering it"),
        ("object", "applying its largest objects"),
        ("values", "reading its options"),
    ] {
        site.await_message(bundle, &[step, "under the agent's limit"]);
    }
    assert_unharmed(&mut site);
}

#[test]
fn a_chart_that_takes_or_writes_too_much_is_set_aside() {
    let mut site = limited_site();
    let greedy =
        r#"{{ $all := list }}{{ range until 900 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}"#;
    site.publish_chart("greedy", "", greedy, &[]);
    site.await_message("greedy", &["helm needs more than", "under the agent's limit"]);

    site.publish_chart("wordy", "", &showing(r#"{{ repeat 45000000 "x" }}"#), &[]);
    site.await_message("wordy", &["helm", "under the agent's limit"]);

    site.publish_chart("fine", "", &showing("fine"), &[]);
    site.await_seen("fine");
    assert_unharmed(&mut site);
}
