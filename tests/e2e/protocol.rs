//! The agent protocol, spoken by hand.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use pinnace_crds::Digest;
use reqwest::Method;
use reqwest::blocking::Response;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::fixture::*;

fn bundle_for(cluster: &str, content: &str) -> String {
    resource(
        "Bundle",
        cluster,
        json!({}),
        json!({"namespace": cluster, "targets": [{"clusterName": cluster}], "resources": [{"name": "f.yaml", "content": config_map("f", content)}]}),
    )
}

fn poll(caller: &Caller, etag: &str, wait: u32) -> Response {
    caller
        .request(Method::GET, "/v1/desired")
        .header("if-none-match", etag)
        .header("prefer", format!("wait={wait}"))
        .send()
        .unwrap()
}

fn etag(caller: &Caller) -> String {
    poll(caller, "", 0).headers()["etag"].to_str().unwrap().into()
}

#[test]
fn a_change_ends_exactly_the_polls_that_it_concerns() {
    let hub = Hub::new("");
    let (a, b) = (hub.caller("a", json!({})), hub.caller("b", json!({})));
    let (tag_a, tag_b) = (etag(&a), etag(&b));
    std::thread::scope(|scope| {
        let (held_a, held_b) = (scope.spawn(|| poll(&a, &tag_a, 300)), scope.spawn(|| poll(&b, &tag_b, 300)));
        hub.admin.apply(&bundle_for("a", "1")).unwrap();
        assert_has(&held_a.join().unwrap().text().unwrap(), &[r#""name":"a""#]);
        hub.admin.run("label cluster b unrelated=yes").unwrap();
        assert_eq!(poll(&b, &tag_b, 1).status(), 304);
        assert!(!held_b.is_finished());
        hub.admin.run("delete cluster b").unwrap();
        assert_eq!(held_b.join().unwrap().status(), 401);
    });
}

#[test]
fn polls_and_repeated_reports_write_nothing() {
    let mut hub = Hub::new("");
    let caller = hub.caller("a", json!({}));
    hub.admin.apply(&bundle_for("a", "1")).unwrap();
    let order = caller.await_bundles(&["a"])["deployments"][0].take();
    caller.report(&order, json!({}));
    hub.await_ready("a");
    let (before, tag, seen) = (
        hub.revision(),
        etag(&caller),
        hub.admin.get("cluster a").unwrap()["status"]["agent"]["lastSeen"].take(),
    );
    let moved = eventually(|| {
        assert_eq!(poll(&caller, &tag, 0).status(), 304);
        caller.report(&order, json!({}));
        ensure!(hub.admin.get("cluster a")?["status"]["agent"]["lastSeen"] != seen, "lastSeen has not moved");
        Ok(())
    });
    moved.unwrap();
    hub.upstream.restart("").unwrap();
    assert_eq!(
        eventually(|| Ok(caller.request(Method::GET, "/v1/desired").header("if-none-match", &tag).send()?))
            .unwrap()
            .status(),
        304
    );
    assert_eq!(hub.revision(), before);
}

#[test]
fn a_cluster_reads_only_its_own_content_and_writes_only_its_own_status() {
    let hub = Hub::new("");
    let (a, b) = (hub.caller("a", json!({})), hub.caller("b", json!({})));
    hub.admin.apply(&(bundle_for("a", "for a alone") + &bundle_for("b", "for b alone"))).unwrap();
    let order = a.await_bundles(&["a"])["deployments"][0].take();
    let own = b.await_bundles(&["b"])["deployments"][0].take();
    for digest in [&order["content"], &order["options"]].map(|digest| digest.as_str().unwrap()) {
        let path = format!("/v1/content/{digest}");
        let packed = a.request(Method::GET, &path).send().unwrap().bytes().unwrap();
        assert_eq!(Digest::of(zstd::decode_all(&packed[..]).unwrap()).to_string(), digest);
        let rest = a.request(Method::GET, &path).header("range", "bytes=5-").send().unwrap();
        assert_eq!((rest.status().as_u16(), rest.bytes().unwrap()), (206, packed.slice(5..)));
        assert_eq!(answer(b.request(Method::GET, &path)).0, 404);
        assert_eq!(answer(hub.http().get(hub.agent_url(&path))).0, 401);
    }
    b.report(&order, json!({}));
    b.report(&own, json!({}));
    hub.await_ready("b");
    hub.await_message("a", &["WaitApplied(1)"]);
}

/// For a client as simple as they come, which reads nothing until it has written everything.
pub fn connect(hub: &Hub, port: u16) -> impl Read + Write + use<> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(hub.values["apiServerCA"].as_str().unwrap().as_bytes()).unwrap())
        .unwrap();
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connection = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(180))).unwrap();
    StreamOwned::new(connection, stream)
}

#[test]
fn a_request_over_the_limit_gets_413() {
    let hub = Hub::new("");
    let caller = hub.caller("a", json!({}));
    let (agents, admins, admin) = (hub.upstream.agent_port, hub.upstream.admin_port, hub.admin_token());
    let resources = "/apis/fleet.cattle.io/v1alpha1/namespaces/a";
    let chunk = format!("1000000\r\n{}\r\n0\r\n\r\n", " ".repeat(1 << 24));
    // Where a terabyte is announced, nothing follows: an answer shows that the upstream did not wait.
    let (announced, chunked) =
        (("content-length: 1099511627776", ""), ("transfer-encoding: chunked", chunk.as_str()));
    for (port, path, token, (framing, body), limit) in [
        (agents, "/v1/register", "none", announced, "64 KiB"),
        (agents, "/v1/status", &caller.credential, chunked, "1024 KiB"),
        (admins, &format!("{resources}/clusters"), &admin, chunked, "3 MiB"),
        (admins, &format!("{resources}/bundles"), &admin, announced, "195 MiB"),
    ] {
        let mut stream = connect(&hub, port);
        write!(
            stream,
            "POST {path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {token}\r\n{framing}\r\n\r\n{body}"
        )
        .unwrap();
        let mut reply = String::new();
        for byte in BufReader::new(stream).bytes() {
            reply.push(byte.unwrap().into());
            if reply.ends_with("\"}") {
                break;
            }
        }
        assert_has(&reply, &["HTTP/1.1 413", limit]);
    }
    assert_eq!(answer(caller.request(Method::POST, "/v1/status").body(vec![b' '; 2 << 20])).0, 413);
    assert_eq!(answer(caller.request(Method::POST, "/v1/status").body("{nonsense")).0, 400);
}
