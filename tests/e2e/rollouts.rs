//! Rollouts over simulated fleets, rollbacks, and the content that they leave behind.

use crate::fixture::*;

fn publish(hub: &Hub, strategy: &str, value: &str) {
    let files =
        [("fleet.yaml", &*format!("rolloutStrategy: {strategy}")), ("a.yaml", &config_map("a", value))]
            .map(|(name, text)| (name, text.to_owned()));
    let directory = hub.directory(&files.each_ref().map(|(name, text)| (*name, text.as_str())));
    hub.upstream.apply("app", &directory, "--all-clusters").unwrap().ok().unwrap();
}

#[track_caller]
fn await_status(hub: &Hub, pointer: &str, expected: impl Into<Value>) -> Value {
    await_field(&hub.admin, "bundle app", &format!("/status{pointer}"), expected)["status"].take()
}

/// The clusters that were told more than this often to have a version, in the order of their names.
fn told_more_than(hub: &Hub, times: u64) -> Vec<usize> {
    let columns = "-o custom-columns=:.metadata.generation --sort-by .metadata.labels.fleet\\.cattle\\.io/cluster --no-headers";
    let generations = hub.admin.run(&format!("get bundledeployments -A {columns}")).unwrap();
    generations
        .lines()
        .enumerate()
        .filter(|(_, line)| line.trim().parse::<u64>().unwrap() > times)
        .map(|(place, _)| place)
        .collect()
}

#[test]
fn of_a_thousand_clusters_a_bad_version_reaches_one_partition_and_a_good_one_all_that_are_online() {
    let hub = Hub::new("");
    publish(&hub, "{}", "first");
    let (_fleet, mut tenth) = (
        hub.simulate("--agents 900 --fail-on poison"),
        hub.simulate("--agents 100 --fail-on poison --poll-wait 5s"),
    );
    await_status(&hub, "/summary/ready", 1000);

    let strategy = "{autoPartitionSize: 10%, maxUnavailable: 10%, autoRollback: true, progressDeadline: 3s}";
    publish(&hub, strategy, "poison");
    let status = await_status(&hub, "/rollout/phase", "RolledBack");
    assert_has(
        status["conditions"][0]["message"].as_str().unwrap(),
        &["version 1 stands in for version 2", "failed on 10 clusters"],
    );
    await_status(&hub, "/summary/ready", 1000);
    assert_eq!(told_more_than(&hub, 1), Vec::from_iter(0..10));

    // Nobody knows yet that they are gone, so some of them get a turn.
    tenth.kill();
    std::thread::sleep(std::time::Duration::from_secs(1));
    publish(&hub, &strategy.replace("3s", "15m"), "good");
    await_status(&hub, "/summary/offline", 100);
    await_status(&hub, "/summary/ready", 900);
    let status = await_status(&hub, "/rollout/phase", "Complete");
    assert_eq!(
        [&status["rollout"]["skipped"], &status["unavailable"], &status["partitions"][9]["count"]],
        [100, 0, 100]
    );
}

/// rancher/fleet#2891
#[test]
fn a_first_partition_that_never_becomes_ready_stops_the_rest_also_after_a_restart() {
    let mut hub = Hub::new("");
    let mut sim = hub.simulate("--agents 200 --fail-on poison");
    sim.await_log("200/200 agents enrolled").unwrap();
    publish(&hub, "{autoPartitionSize: 10%, maxUnavailable: 10%}", "poison");
    let before = await_status(&hub, "/summary/errApplied", 20);
    assert_has(
        before["rollout"]["message"].as_str().unwrap(),
        &["20 clusters of partition \"Partition 0 - 20\""],
    );
    hub.upstream.restart("").unwrap();
    // This is answered only once the new process has placed the bundle.
    publish(&hub, "{autoPartitionSize: 10%, maxUnavailable: 10%, maxNew: 500}", "poison");
    let after = await_status(&hub, "/maxNew", 500);
    assert_eq!((&after["rollout"], &after["summary"]["pending"]), (&before["rollout"], &json!(180)));
    assert_has(&hub.admin.run("get bundledeployments -A").unwrap(), &["waits for this cluster's turn"]);
    assert_has(&hub.pinnace("rollback app").stderr, &["no earlier version"]);
}

#[test]
fn a_rollback_is_at_once_lasts_until_the_source_changes_and_its_content_outlives_the_rest() {
    let mut hub = Hub::new("--collect-interval 5s");
    let [canary, shop] = ["canary", "shop"].map(|name| hub.caller(name, json!({})));
    let order = |caller: &Caller| caller.await_bundles(&["app"])["deployments"][0].take();
    publish(&hub, "{}", "1");
    let first = order(&shop);
    [&canary, &shop].into_iter().for_each(|caller| caller.report(&order(caller), json!({})));
    await_status(&hub, "/rollout/phase", "Complete");

    let strategy = "{soakTime: 2s, partitions: [{name: canary, clusterName: canary}, {name: rest, clusterSelector: {}}]}";
    for number in 2..=13 {
        publish(&hub, strategy, &number.to_string());
    }
    assert_eq!(order(&shop)["content"], first["content"]);
    await_that("the soak time has passed", || {
        canary.report(&order(&canary), json!({}));
        order(&shop)["content"] != first["content"]
    });
    // The first, and the last ten.
    await_that("two versions are collected", || {
        hub.admin.run("get contents -o name").unwrap().lines().count() == 11
    });

    assert_has(&hub.pinnace("rollback app --to 2").stderr, &["no version 2", "1, 4, 5"]);
    assert_has(&hub.pinnace("rollback app --to 4").stderr, &["version 4 is not known to be good"]);
    assert_has(&hub.pinnace("rollback bundle/app").ok().unwrap(), &["from version 13 to version 1,"]);
    hub.upstream.restart("").unwrap();
    publish(&hub, strategy, "13");
    assert_has(&hub.pinnace("rollback app").ok().unwrap(), &["is at version 1 already"]);
    assert_has(&hub.pinnace("rollback app --list").ok().unwrap(), &["Good        *", "RolledBack"]);
    for caller in [&canary, &shop] {
        await_that("it is back", || order(caller)["content"] == first["content"]);
        for digest in [&first["content"], &first["options"]] {
            assert_eq!(
                answer(
                    caller
                        .request(reqwest::Method::GET, &format!("/v1/content/{}", digest.as_str().unwrap()))
                )
                .0,
                200
            );
        }
    }
    publish(&hub, strategy, "14");
    await_that("the canary has the new one", || order(&canary)["content"] != first["content"]);
    assert_eq!(order(&shop)["content"], first["content"]);
}
