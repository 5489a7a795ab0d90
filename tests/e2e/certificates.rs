//! Whom an agent trusts, and how certificates and CAs change under it.

use std::path::Path;

use pinnace_protocol::certificates;

use crate::fixture::*;
use crate::relay::{Fate, Pki, relay};

const WRONG_CA: &str = "is not signed by the CA in apiServerCA";
const CONNECTED: &str = "connected to the upstream";

fn ca_status(hub: &Hub) -> Value {
    serde_json::from_str(&hub.pinnace("ca status -o json").ok().unwrap()).unwrap()
}

fn await_behind(hub: &Hub, count: usize) {
    await_that("that many clusters are behind", || {
        ca_status(hub)["behind"].as_array().unwrap().len() == count
    });
}

fn served_certificate(hub: &Hub) -> Vec<u8> {
    let reply =
        hub.http_builder().tls_info(true).build().unwrap().get(hub.agent_url("/healthz")).send().unwrap();
    reply.extensions().get::<reqwest::tls::TlsInfo>().unwrap().peer_certificate().unwrap().into()
}

/// rancher/rancher#30727
#[test]
fn a_publicly_trusted_certificate_needs_the_system_store_or_its_ca_in_the_values() {
    let mut hub = Hub::new("");
    let (public, ours) = (Pki::new(&hub.path(""), "public", "127.0.0.1"), hub.values["apiServerCA"].take());
    hub.set_values(json!({"apiServerCA": ours}));
    let (balancer, direct) = (relay(&hub, &public, |_| Fate::Pass), hub.agent_url(""));
    let mut site = Site::start(hub, shared_plane(), "");
    site.agent.await_log("learnt the upstream's CAs").unwrap();
    let both = json!(format!("{}\n{}", public.ca_text(), ours.as_str().unwrap()));
    for (url, ca, mode, system_store, expected) in [
        (&balancer, &ours, "", public.ca.as_path(), WRONG_CA),
        (&balancer, &ours, "strict", &public.ca, WRONG_CA),
        (&balancer, &ours, "system-store", &public.ca, CONNECTED),
        (&balancer, &json!(""), "", &public.ca, CONNECTED),
        (&balancer, &ours, "system-store", Path::new("/dev/null"), WRONG_CA),
        (&balancer, &both, "strict", Path::new("/dev/null"), CONNECTED),
        (&direct, &both, "strict", Path::new("/dev/null"), CONNECTED),
        (&direct, &ours, "insecure", &public.ca, "neither strict nor system-store"),
    ] {
        site.set_values(json!({"apiServerURL": url, "apiServerCA": ca, "agentTLSMode": mode}));
        site.restart_agent_with("", &[("SSL_CERT_FILE", system_store.to_str().unwrap())]);
        site.agent.await_log(expected).unwrap();
    }
}

#[test]
fn the_ca_is_replaced_ahead_and_a_box_that_slept_through_it_catches_up() {
    let mut site = Site::start(Hub::new(""), shared_plane(), "--client-id sleeper");
    site.deploy("app", "", &config_map("a", "1"));
    await_behind(&site, 0);
    let (old_admin, first) = (site.path("old.kubeconfig"), ca_status(&site)["current"].take());
    std::fs::copy(&site.admin.kubeconfig, &old_admin).unwrap();
    assert_has(&refused(Ok(site.pinnace("ca switch"))), &["no CA is prepared"]);

    site.agent.kill();
    let name = pinnace_crds::names::cluster("sleeper");
    site.pinnace("ca prepare").ok().unwrap();
    assert_has(&site.pinnace("ca status").ok().unwrap(), &["Next CA", "0/1 clusters", &name]);
    assert_has(&refused(Ok(site.pinnace("ca switch"))), &["1 cluster(s) have not learnt"]);
    site.restart_agent("");
    await_behind(&site, 0);
    site.pinnace("ca switch").ok().unwrap();
    await_behind(&site, 0);

    site.agent.kill();
    site.pinnace("ca prepare").ok().unwrap();
    site.pinnace("ca switch --force").ok().unwrap();
    site.upstream.restart("").unwrap();
    site.restart_agent("");
    await_behind(&site, 0);
    site.deploy("app", "", &config_map("a", "2"));
    assert_ne!(ca_status(&site)["current"], first);
    Kubectl::new(&old_admin, &site.path("")).run("get clusters").unwrap();

    // Neither a token's values nor the agent keeps an old CA.
    let trust = site.stored_identity()["learnt"]["trust"].take();
    assert_eq!(
        (
            certificates(trust["ca"].as_str().unwrap()).unwrap().len(),
            trust["retired"].as_array().unwrap().len()
        ),
        (1, 2)
    );
    let values = site.admin.run("get secret enrol -o go-template={{.data.values|base64decode}}").unwrap();
    assert_eq!(pinnace_yaml::read_one(values.as_bytes()).unwrap().0["apiServerCA"], trust["ca"]);
}

#[test]
fn the_users_certificate_and_ca_are_replaced_without_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let [live, old, new] = ["live", "old", "new"].map(|name| Pki::new(folder.path(), name, "127.0.0.1"));
    let install = |pki: &Pki| {
        [(&pki.certificate, &live.certificate), (&pki.key, &live.key)]
            .map(|(from, to)| std::fs::copy(from, to).unwrap())
    };
    install(&old);
    std::fs::write(&live.ca, old.ca_text()).unwrap();
    let flags = format!("--tls-cert {} --tls-key {}", live.certificate.display(), live.key.display());
    let error = Upstream::start(&folder.path().join("no-ca"), &flags).err().unwrap();
    assert_has(&format!("{error:#}"), &["agents would refuse it, since no CA in --tls-ca has signed it"]);

    let mut site =
        Site::start(Hub::new(&format!("{flags} --tls-ca {}", live.ca.display())), shared_plane(), "");
    site.deploy("app", "", &config_map("a", "1"));
    install(&new);
    site.upstream.process.await_log("the certificates stay as they were").unwrap();
    install(&old);
    // As an editor on Windows saves it, and with a key that must not travel.
    let pasted =
        format!("\u{feff}{}{}{}", old.ca_text(), std::fs::read_to_string(&old.key).unwrap(), new.ca_text());
    std::fs::write(&live.ca, pasted.replace('\n', " \r\n")).unwrap();
    site.upstream.process.await_log("announcing the new --tls-ca").unwrap();
    await_behind(&site, 0);
    assert!(!site.stored_identity().to_string().contains("PRIVATE"));
    install(&new);
    std::fs::write(&live.ca, new.ca_text()).unwrap();
    site.upstream.process.await_log("serving the new --tls-cert").unwrap();
    await_behind(&site, 0);
    site.restart_agent("");
    site.deploy("app", "", &config_map("a", "2"));

    // The values file still names the old CA, but whoever has its key can no longer pose as the upstream.
    site.set_values(json!({"apiServerCA": format!("{}{}", old.ca_text(), new.ca_text())}));
    let impostor = relay(&site, &old, |_| Fate::Pass);
    site.set_values(json!({"apiServerURL": impostor}));
    site.restart_agent("");
    site.agent.await_log(WRONG_CA).unwrap();
}

#[test]
fn a_certificate_from_another_ca_in_one_step_strands_nobody() {
    let mut site = Site::new();
    for (name, trust) in [("first", "--tls-ca"), ("second", "--tls-ca"), ("public", "")] {
        site.agent.kill();
        let own = Pki::new(&site.path(""), name, "127.0.0.1");
        let trust = if trust.is_empty() {
            "--agent-tls-mode system-store".into()
        } else {
            format!("{trust} {}", own.ca.display())
        };
        let flags =
            format!("--tls-cert {} --tls-key {} {trust}", own.certificate.display(), own.key.display());
        site.upstream.restart(&flags).unwrap();
        site.restart_agent("");
        site.agent.await_log(WRONG_CA).unwrap();
        site.deploy("app", "", &config_map("a", name));
        await_behind(&site, 0);
    }
}

#[test]
fn certificates_as_openssl_makes_them_work_or_get_a_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let key = "-newkey rsa:2048 -nodes -subj /CN=localhost";
    let own = "-addext subjectAltName=DNS:localhost";
    for arguments in [
        format!("req -x509 {key} {own} -keyout ca.key -out ca.crt"),
        format!("req -x509 {key} {own} -addext basicConstraints=CA:FALSE -keyout right.key -out right.crt"),
        format!("req -new {key}/O=other -keyout bare.key -out bare.csr"),
        "x509 -req -in bare.csr -CA ca.crt -CAkey ca.key -out bare.crt".into(),
    ] {
        run(system_command("openssl").unwrap().current_dir(&folder).args(arguments.split(' ')), "")
            .unwrap()
            .ok()
            .unwrap();
    }
    let start = |name: &str, key: &str, ca: &str| {
        let flags =
            format!("--url https://localhost --tls-cert {name}.crt --tls-key {key}.key --tls-ca {ca}.crt");
        Upstream::start(folder.path(), &flags).err().map(|error| format!("{error:#}")).unwrap_or_default()
    };
    assert_eq!(start("right", "right", "right"), "");
    assert_has(&start("ca", "ca", "ca"), &["it is a CA's certificate"]);
    assert_has(&start("bare", "bare", "ca"), &["bare.crt"]);
    assert_has(&start("right", "ca", "right"), &["ca.key: it is not the key"]);
}

#[test]
fn an_agent_keeps_a_retired_ca_that_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let proxy = Pki::new(folder.path(), "proxy", "127.0.0.1");
    let mut hub = Hub::new(&format!("--tls-ca {}", proxy.ca.display()));
    let url = relay(&hub, &proxy, |_| Fate::Pass);
    hub.set_values(json!({"apiServerURL": url}));
    let mut site = Site::start(hub, shared_plane(), "");
    site.agent.await_log("learnt the upstream's CAs").unwrap();
    site.upstream.restart("").unwrap();
    site.agent.await_log("so the earlier ones stay").unwrap();
    await_behind(&site, 0);
    site.restart_agent("");
    site.deploy("app", "", &config_map("a", "1"));
}

#[test]
fn the_servers_certificate_renews_by_itself() {
    let hub = Hub::new("--tls-lifetime 12s");
    let mut seen = vec![served_certificate(&hub)];
    // Each call verifies it, and by the fifth the first has expired.
    await_that("it has been renewed four times", || {
        seen.push(served_certificate(&hub));
        seen.dedup();
        seen.len() >= 5
    });
    hub.admin.run("get clusters").unwrap();
}

#[test]
fn a_cluster_whose_clock_has_fallen_back_to_1970_still_connects() {
    let folder = tempfile::tempdir().unwrap();
    let own = Pki::new(folder.path(), "own", "127.0.0.1");
    let flags = format!(
        "--tls-cert {} --tls-key {} --tls-ca {}",
        own.certificate.display(),
        own.key.display(),
        own.ca.display()
    );
    let faketime = system_file("/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1").unwrap();
    let clock = [
        ("LD_PRELOAD", faketime.to_str().unwrap()),
        ("FAKETIME", "@1970-01-01 00:00:10"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    for flags in ["", &flags] {
        let mut site = Site::start(Hub::new(flags), shared_plane(), "");
        site.restart_agent_with("", &clock);
        site.deploy("app", "", &config_map("a", "1"));
        site.prove_repair("a");
        assert!(site.agent.await_log(CONNECTED).unwrap().starts_with("1970-01-01"));
    }
}
