//! Several upstreams on one PostgreSQL database.

use reqwest::Method;
use rustix::process::Signal;

use crate::fixture::*;
use crate::link::Link;

const LEADS: &str = "this replica leads";

fn flags(url: &str) -> String {
    format!("--database-url {url}")
}

fn replica(hub: &Hub, name: &str, url: &str) -> Upstream {
    Upstream::start(&hub.path(name), &flags(url)).unwrap()
}

/// The database's URL, by way of a link.
fn linked(database: &Postgres) -> (Link, String) {
    let link = Link::to(database.port);
    let url = database.url().replace(&format!(":{}/", database.port), &format!(":{}/", link.port));
    (link, url)
}

fn publish(upstream: &Upstream, hub: &Hub, value: &str) {
    let directory = hub.directory(&[("a.yaml", &config_map("a", value))]);
    eventually(|| upstream.apply("app", &directory, "--all-clusters")?.ok()).unwrap();
}

#[test]
fn any_replica_serves_any_agent_or_admin_and_another_leads_when_the_leader_dies() {
    let database = Postgres::start("").unwrap();
    let (mut hub, port) = (Hub::new(&flags(&database.url())), free_port().unwrap());
    let mut second = replica(&hub, "second", &database.url());
    let mut serve = command("pinnace").unwrap();
    serve.env("PINNACE_DATABASE_URL", database.url()).args([
        "serve",
        "--agents-only",
        "--listen",
        &format!("127.0.0.1:{port}"),
    ]);
    let mut edge = Process::start(&mut serve, &hub.path("edge.log")).unwrap();
    edge.await_log("agents connect to").unwrap();
    hub.set_values(json!({"apiServerURL": format!("https://127.0.0.1:{port}")}));
    let mut site = Site::start(hub, shared_plane(), "");
    site.deploy("app", "", &config_map("a", "1"));
    let watch = Process::start(
        &mut second.kubectl.command("get bundles --watch -o name").unwrap(),
        &site.path("watch.log"),
    );
    site.deploy("other", "", &config_map("b", "1"));
    watch.unwrap().await_log("bundle.fleet.cattle.io/other").unwrap();
    assert!(!second.process.log().contains(LEADS));

    site.upstream.process.kill();
    second.process.await_log(LEADS).unwrap();
    let fleet = format!("defaultNamespace: {}", site.id);
    let directory = site.directory(&[("fleet.yaml", &fleet), ("a.yaml", &config_map("a", "2"))]);
    second.apply("app", &directory, "--all-clusters --wait").unwrap().ok().unwrap();
    await_field(&site.edge, "configmap a", "/data/key", "2");
    assert!(
        ![LEADS, "manage it with", "hush"].iter().any(|text| edge.log().contains(text)),
        "{}",
        edge.log()
    );
    assert_has(
        &refused(second.kubectl.attempt("get --raw /api/v1/namespaces?continue=WzEsIiIsIlx1MDAwMCJd", "")),
        &["NUL"],
    );
}

#[test]
fn a_replica_that_is_behind_gives_no_older_order_and_loses_no_report() {
    let database = Postgres::start("").unwrap();
    let (hub, (link, url)) = (Hub::new(&flags(&database.url())), linked(&database));
    let (behind, caller) = (replica(&hub, "behind", &url), hub.caller("a", json!({})));
    let moved = caller.at(behind.agent_port);
    moved.await_bundles(&[]);
    link.set(|line| line.is_stalled = true);
    publish(&hub.upstream, &hub, "1");
    let desired = caller.await_bundles(&["app"]);
    let (order, position) = (&desired["deployments"][0], desired["position"].as_str().unwrap());
    std::thread::scope(|scope| {
        let poll = scope
            .spawn(|| answer(moved.request(Method::GET, "/v1/desired").header("pinnace-position", position)));
        let content = scope.spawn(|| {
            answer(moved.request(Method::GET, &format!("/v1/content/{}", order["content"].as_str().unwrap())))
        });
        scope.spawn(|| moved.report(order, json!({})));
        // So that all three find it behind.
        std::thread::sleep(std::time::Duration::from_secs(1));
        link.set(|line| line.is_stalled = false);
        assert_eq!((poll.join().unwrap(), content.join().unwrap().0), ((200, desired.clone()), 200));
    });
    hub.await_ready("app");
}

#[test]
fn a_replica_that_is_cut_off_hands_out_no_removal_and_sends_its_agents_away() {
    let database = Postgres::start("").unwrap();
    let (hub, (link, url)) = (Hub::new(&flags(&database.url())), linked(&database));
    let (mut cut_off, caller) = (replica(&hub, "cut-off", &url), hub.caller("a", json!({})));
    let path = Link::to(cut_off.agent_port);
    let moved = caller.at(path.port);
    let poll = || answer(moved.request(Method::GET, "/v1/desired"));
    publish(&hub.upstream, &hub, "1");
    caller.report(&moved.await_bundles(&["app"])["deployments"][0], json!({}));
    hub.admin.run("delete bundle app --wait=false").unwrap();
    assert_eq!(moved.await_bundles(&[])["removals"][0]["name"], "app");
    link.set(|line| line.is_down = true);
    publish(&hub.upstream, &hub, "1");
    caller.await_bundles(&["app"]);
    assert_eq!((poll().0, path.line().connections), (503, 1));

    cut_off.process.await_log("sent to try another replica").unwrap();
    await_that("it ends the connection", || {
        let _ = moved.request(Method::GET, "/healthz").send();
        path.line().connections > 1
    });
    link.set(|line| line.is_down = false);
    await_that("it catches up", || poll().1["deployments"][0]["name"] == "app");
}

#[test]
fn a_rollout_outlasts_the_database_dying_and_its_connections_vanishing() {
    let mut database = Postgres::start("").unwrap();
    let (link, url) = linked(&database);
    let mut hub = Hub::new(&flags(&url));
    let mut sim = hub.simulate("--agents 50 --apply-delay 0s..4s");
    sim.await_log("50 connected").unwrap();
    let mut apply = command("pinnace").unwrap();
    apply.env("KUBECONFIG", &hub.admin.kubeconfig).args(["apply", "--all-clusters", "--wait", "app"]);
    let apply = apply.arg(hub.directory(&[("a.yaml", &config_map("a", "1"))]));
    let mut apply = Process::start(apply, &hub.path("apply.log")).unwrap();
    apply.await_log("clusters ready").unwrap();
    sim.await_log("100 downloads").unwrap();
    database.kill();
    hub.upstream.process.await_log("lost the database").unwrap();
    assert_eq!(answer(hub.http().get(hub.agent_url("/readyz"))).0, 503);
    database.start_again().unwrap();
    apply.await_log("is ready on 50/50 clusters").unwrap();

    // As after a failover to another host: no answer, and no reset either.
    link.set(|line| line.forget());
    database
        .sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pinnace'")
        .unwrap();
    publish(&hub.upstream, &hub, "2");
    sim.await_log("50 deployments ready, 150 downloads").unwrap();
    hub.await_ready("app");
    assert!(!hub.upstream.process.log().contains("hush"));
}

#[test]
fn a_leader_that_is_frozen_is_replaced_and_does_not_lead_beside_its_successor() {
    let database = Postgres::start("").unwrap();
    let mut hub = Hub::new(&flags(&database.url()));
    let (mut second, caller) = (replica(&hub, "second", &database.url()), hub.caller("a", json!({})));
    hub.upstream.process.signal(Signal::STOP).unwrap();
    second.process.await_log(LEADS).unwrap();
    publish(&second, &hub, "1");
    let desired = caller.at(second.agent_port).await_bundles(&["app"]);
    hub.upstream.process.signal(Signal::CONT).unwrap();
    hub.upstream.process.await_log("starting over").unwrap();
    assert_eq!(caller.await_bundles(&["app"])["deployments"], desired["deployments"]);
    assert_eq!(hub.upstream.process.log().matches(LEADS).count(), 1);
}

#[test]
fn a_database_that_goes_back_under_running_replicas_moves_no_cluster_back() {
    let mut database = Postgres::start("").unwrap();
    let site = Site::start(Hub::new(&flags(&database.url())), shared_plane(), "");
    site.deploy("app", "", &config_map("a", "old"));
    let mut swap = |script: &str| {
        database.kill();
        run(system_command("sh").unwrap().args(["-ec", script]).current_dir(database.data().join("..")), "")
            .unwrap()
            .ok()
            .unwrap();
        database.start_again().unwrap();
        eventually(|| site.admin.run("annotate bundle app touched=yes --overwrite")).unwrap();
    };
    swap("cp -a data standby");
    site.deploy("app", "", &config_map("a", "new"));
    swap("mv data failed; mv standby data");
    await_field(&site.admin, "clusters", "/items/0/status/display/state", "Restored");
    site.prove_repair("a");
    await_field(&site.edge, "configmap a", "/data/key", "new");
}

#[test]
fn a_backup_from_sqlite_restores_into_postgresql_and_agents_go_on() {
    let (database, mut site) = (Postgres::start("").unwrap(), Site::new());
    site.deploy("app", "", &config_map("a", "1"));
    let (url, file, before) = (flags(&database.url()), site.path("backup"), site.stored_identity());
    site.pinnace(&format!("backup --plain {}", file.display())).ok().unwrap();
    let restore = format!("restore {} {url}", file.display());
    assert_has(&refused(Ok(site.pinnace(&format!("{restore} --data scratch")))), &["both a folder"]);
    assert_has(&site.pinnace(&restore).ok().unwrap(), &["restored the backup", "into pinnace at 127.0.0.1"]);
    assert_has(&refused(Ok(site.pinnace(&restore))), &["has used that database"]);
    assert_has(
        &site.upstream.restart(&url).map_err(|error| format!("{error:#}")).unwrap_err(),
        &["has a database of its own"],
    );

    std::fs::rename(site.path("data"), site.path("old")).unwrap();
    site.upstream.restart(&url).unwrap();
    site.deploy("app", "", &config_map("a", "2"));
    await_field(&site.edge, "configmap a", "/data/key", "2");
    assert_eq!(site.stored_identity(), before);
}

#[test]
fn a_database_that_cannot_be_used_is_named_and_its_password_is_not() {
    let database = Postgres::start("").unwrap();
    database.sql("CREATE DATABASE old OWNER pinnace TEMPLATE template0 ENCODING 'LATIN1'; CREATE DATABASE foreign_one").unwrap();
    let (good, data) = (database.url(), tempfile::tempdir().unwrap());
    for (url, why) in [
        (good.replace("%401", "-wrong"), "password authentication failed"),
        (good.replace("%2F", "/"), "write @ as %40"),
        (good.replace(&format!(":{}", database.port), &format!(":{}", free_port().unwrap())), "refused"),
        (format!("{good}_missing"), "does not exist"),
        (format!("{}old", good.trim_end_matches("pinnace")), "its encoding is LATIN1"),
        (format!("{}foreign_one", good.trim_end_matches("pinnace")), "permission denied"),
        (format!("{good}?sslmode=require"), "TLS"),
        (format!("{good}?sslmode=require&sslrootcert=ca.crt"), "only sslmode=verify-full"),
        (format!("{good}?sslmode=verify-full&sslrootcert=nope.crt"), "cannot read the CA file nope.crt"),
    ] {
        let mut serve = command("pinnace").unwrap();
        serve.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--admin-listen",
            "127.0.0.1:0",
            "--database-url",
            &url,
            "--data",
        ]);
        let error = refused(run(serve.arg(data.path()), ""));
        assert!(error.contains(why) && !error.contains("hush") && !error.contains("at line"), "{error}");
    }
    assert_eq!(run(command("pinnace").unwrap().args(["serve", "--agents-only"]), "").unwrap().code, Some(2));
}
