//! Image scans against a registry that wants a token, and one whose answers are too large.

use crate::fixture::*;
use crate::forge::nginx;
use crate::relay::Pki;

const DIGEST: &str = "sha256:0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a";

/// It has the images `app` and `endless`, and the hub gets its login as the Secret `pull`. Returns its host too.
fn start_registry(hub: &Hub) -> (Process, String) {
    let port = free_port().unwrap();
    let host = format!("127.0.0.1:{port}");
    let folder = hub.directory(&[
        ("users", "clerk:{PLAIN}word\n"),
        ("token", r#"{"token": "granted"}"#),
        ("v2/app/tags/list", r#"{"tags": ["1.0.0", "1.1.0"]}"#),
        ("v2/app/manifests/1.1.0", "{}"),
        ("v2/endless/tags/list", &format!(r#"{{"tags": ["{}"]}}"#, "1".repeat(9 << 20))),
    ]);
    let pki = Pki::new(&folder, "own", "127.0.0.1");

    let server = format!(
        r#"root {};
           location /token {{ auth_basic registry; auth_basic_user_file users; }}
           location /v2/ {{
             add_header WWW-Authenticate 'Bearer realm="https://{host}/token",service="test"' always;
             add_header Docker-Content-Digest {DIGEST};
             if ($http_authorization != "Bearer granted") {{ return 401; }}
           }}"#,
        folder.display()
    );

    let auths = json!({"auths": {&host: {"username": "clerk", "password": "word"}}});
    let data = json!({".dockerconfigjson": auths.to_string(), "ca.crt": pki.ca_text()});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "stringData": data});
    hub.admin.apply(&secret.to_string()).unwrap();

    (nginx(&folder, port, "$status $request_uri", &server), host)
}

#[test]
fn a_scan_reads_no_answer_beyond_the_limit_and_names_a_gitrepo_that_is_not_there() {
    let hub = Hub::new("--scan-images");
    let (_registry, host) = start_registry(&hub);
    let repo = |name: &str| {
        resource("GitRepo", name, json!({}), json!({"repo": format!("https://{host}/none.git")}))
    };
    hub.admin.apply(&repo("shop")).unwrap();

    for name in ["app", "endless"] {
        let spec = json!({"image": format!("{host}/{name}"), "tagName": name, "gitrepoName": "shpo", "secretRef": {"name": "pull"}});
        hub.admin.apply(&resource("ImageScan", name, json!({}), spec)).unwrap();
    }

    let endless = await_field(&hub.admin, "imagescan endless", "/status/conditions/0/reason", "ScanFailed");
    assert_has(&endless["status"].to_string(), &["larger than the limit"]);

    let app = await_field(&hub.admin, "imagescan app", "/status/conditions/0/reason", "NoGitRepo");
    assert_has(&app["status"].to_string(), &["did you mean", "app:1.1.0", DIGEST]);

    hub.admin.apply(&repo("shpo")).unwrap();
    await_field(&hub.admin, "imagescan app", "/status/conditions/0/status", "True");
}
