//! Proxies on either side, and callers who have no business here.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::fixture::*;
use crate::forge::nginx;
use crate::protocol::connect;
use crate::relay::{Fate, Pki, relay};

/// kube-rs/kube#1203
#[test]
fn a_proxy_with_a_password_carries_the_upstreams_traffic_and_not_the_clusters() {
    let mut hub = Hub::new("");
    let (port, upstream) = (free_port().unwrap(), format!("localhost:{}", hub.upstream.agent_port));
    let settings = format!("Listen 127.0.0.1\nPort {port}\nBasicAuth site pass-word\nLogLevel Connect\n");
    let folder = hub.directory(&[("tinyproxy.conf", &settings)]);
    let mut command = system_command("tinyproxy").unwrap();
    let mut proxy =
        Process::start(command.args(["-d", "-c"]).arg(folder.join("tinyproxy.conf")), &folder.join("log"))
            .unwrap();
    await_port(&mut proxy, port);
    hub.set_values(json!({"apiServerURL": format!("https://{upstream}")}));

    let mut site = Site::start(hub, shared_plane(), "");
    let through = |site: &mut Site, password: &str, exempt: &str| {
        let url = format!("http://site:{password}@127.0.0.1:{port}");
        site.restart_agent_with("", &[("HTTPS_PROXY", &url), ("NO_PROXY", exempt)]);
    };
    let exempt = ".svc, .cluster.local,127.0.0.0/8";
    through(&mut site, "pass%2Dword", exempt);
    let chart = [
        ("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
        ("templates/a.yaml", &config_map("a", "1")),
    ];
    site.publish_files("app", "", &chart);
    site.await_ready("app");
    let tunnels = |proxy: &Process| {
        proxy
            .log()
            .lines()
            .filter_map(|line| Some(line.split_once("CONNECT ")?.1.to_owned()))
            .filter(|line| line.contains("HTTP/"))
            .collect::<Vec<_>>()
    };
    assert!(
        !tunnels(&proxy).is_empty() && tunnels(&proxy).iter().all(|line| line.contains(&upstream)),
        "{}",
        proxy.log()
    );

    through(&mut site, "wrong-secret", exempt);
    site.agent.await_log(&format!("(through the proxy 127.0.0.1:{port})")).unwrap();
    site.prove_repair("a");
    assert!(!site.agent.log().contains("wrong-secret"));
    through(&mut site, "wrong-secret", &format!("{exempt},localhost"));
    site.agent.await_log("connected to the upstream").unwrap();
    through(&mut site, "12/secret", exempt);
    assert!(!site.agent.await_log("HTTPS_PROXY cannot be read").unwrap().contains("secret"));
}

#[test]
fn the_long_poll_works_through_nginx_with_its_default_timeouts() {
    let folder = tempfile::tempdir().unwrap();
    let (own, port) = (Pki::new(folder.path(), "own", "127.0.0.1"), free_port().unwrap());
    let hub = Hub::new(&format!(
        "--url https://127.0.0.1:{port} --tls-ca {} --trusted-proxy 127.0.0.2",
        own.ca.display()
    ));
    let server = format!(
        "location / {{ proxy_pass {}; proxy_bind 127.0.0.2; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }}",
        hub.agent_url("")
    );
    let _nginx = nginx(folder.path(), port, "$status $uri $http_prefer", &server);

    let site = Site::start(hub, shared_plane(), "");
    site.deploy("app", "", &config_map("a", "1"));
    await_field(&site.admin, "clusterregistrations", "/items/0/status/sourceAddress", "127.0.0.1");
    let access = || std::fs::read_to_string(folder.path().join("access.log")).unwrap();
    await_that("a poll has run its whole time", || access().contains("304 /v1/desired"));
    site.deploy("app", "", &config_map("a", "2"));
    assert_has(&access(), &["304 /v1/desired wait=55,", "200 /v1/desired wait=110,"]);
    assert!(access().lines().all(|line| line.starts_with("200") || line.starts_with("304")), "{}", access());
    assert!(!site.agent.log().contains("WARN"), "{}", site.agent.log());
}

#[test]
fn an_agent_leaves_a_connection_that_a_proxy_has_misrouted() {
    let (mut hub, is_first) = (Hub::new(""), AtomicBool::new(true));
    let pki = Pki::new(&hub.path(""), "relay", "127.0.0.1");
    let url =
        relay(
            &hub,
            &pki,
            move |_| if is_first.swap(false, Ordering::Relaxed) { Fate::Misroute } else { Fate::Pass },
        );
    hub.set_values(json!({"apiServerURL": url, "apiServerCA": pki.ca_text()}));
    let mut site = Site::start(hub, shared_plane(), "");
    site.agent.await_log("HTTP 404").unwrap();
    site.agent.await_log("connected to the upstream").unwrap();
}

#[test]
fn a_flood_of_strangers_is_limited_while_a_fleet_enrols_from_the_same_address() {
    let hub = Hub::new("");
    let (port, known, done) =
        (hub.upstream.agent_port, hub.caller("known", json!({})), AtomicBool::new(false));
    // Three ways to hold a connection without showing anything.
    let (mute, mut idle, mut slow) =
        (TcpStream::connect(("127.0.0.1", port)).unwrap(), connect(&hub, port), connect(&hub, port));
    idle.write_all(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    slow.write_all(b"POST /v1/register HTTP/1.1\r\nhost: a\r\ncontent-length: 100\r\n\r\n{").unwrap();

    let guess = json!({"token": "guess", "clientID": "a", "credential": "x".repeat(32)}).to_string();
    let http = hub.http();
    let guess = || http.post(hub.agent_url("/v1/register")).body(guess.clone()).send();
    let limited = (0..2000).map(|_| guess().unwrap()).find(|reply| reply.status() != 401).unwrap();
    assert_eq!((limited.status().as_u16(), limited.headers().contains_key("retry-after")), (429, true));
    assert_has(&limited.text().unwrap(), &["UnknownToken"]);

    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                (0..1000).take_while(|_| !done.load(Ordering::Relaxed)).for_each(|_| drop(guess()))
            });
        }
        let mut sim = hub.simulate("--agents 2000");
        let enrolled = sim.await_log("2000/2000 agents enrolled");
        done.store(true, Ordering::Relaxed);
        enrolled.unwrap();
        assert!(!sim.log().contains("warning"), "an honest agent was refused: {}", sim.log());
    });
    known.await_bundles(&[]);

    mute.set_read_timeout(Some(std::time::Duration::from_secs(180))).unwrap();
    assert_eq!((&mute).read(&mut [0]).unwrap(), 0);
    for (stream, expected) in [(&mut idle, "200 OK"), (&mut slow, "did not arrive whole")] {
        let mut reply = Vec::new();
        let ended = stream.read_to_end(&mut reply);
        assert!(
            !ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
            "it is still open"
        );
        assert_has(&String::from_utf8_lossy(&reply), &[expected]);
    }
}
