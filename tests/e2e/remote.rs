//! Charts and bases from elsewhere are fetched when a bundle is built, and travel inside it.

use crate::charts::*;
use crate::fixture::*;
use crate::origin::Origin;

/// Its one ConfigMap is named for the chart, and holds its version.
fn chart(name: &str, version: &str) -> [(&'static str, String); 2] {
    [
        ("Chart.yaml", format!("{{apiVersion: v2, name: {name}, version: {version}}}")),
        ("templates/a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\ndata:\n  key: {{ .Chart.Version }}\n".into()),
    ]
}

fn origin_with(charts: &[(&str, &str)]) -> Origin {
    let origin = Origin::start();
    for (name, version) in charts {
        origin.add_chart(&chart(name, version).each_ref().map(|(name, text)| (*name, text.as_str())));
    }
    origin
}

/// Builds the bundle at `app`, and renders it from the Bundle alone. Gives each object's name and value.
#[track_caller]
fn built(origin: &Origin, files: &[(&str, &str)], flags: &str) -> Vec<String> {
    let root = folder(&[&[(".git/HEAD", "")], files].concat());
    let bundle = pinnace(root.path(), "apply app app --all-clusters -o -", "").unwrap().ok().unwrap();
    origin.requests.lock().unwrap().clear();
    let rendered = objects(pinnace(folder(&[]).path(), &format!("render --bundle-file - {flags}"), &bundle));
    assert_eq!(*origin.requests.lock().unwrap(), [""; 0]);
    let describe = |object: &Value| {
        format!(
            "{}={}",
            object["metadata"]["name"].as_str().unwrap(),
            object["data"]["key"].as_str().unwrap()
        )
    };
    let mut found: Vec<_> = rendered.iter().map(describe).collect();
    found.sort();
    found
}

#[test]
fn a_repository_gives_the_newest_chart_in_each_targets_range() {
    let origin = origin_with(&[("web", "1.0.0"), ("web", "1.4.0"), ("web", "2.0.0")]);
    let fleet = format!(
        "helm: {{repo: '{}/charts', chart: web, version: ^1.0}}\n\
         targetCustomizations: [{{clusterName: canary, helm: {{version: '>=2'}}}}]",
        origin.url
    );
    assert_eq!(built(&origin, &[("app/fleet.yaml", &fleet)], ""), ["web=1.4.0"]);
    assert_eq!(built(&origin, &[("app/fleet.yaml", &fleet)], "--cluster-name canary"), ["web=2.0.0"]);
    let absent = folder(&[("fleet.yaml", &fleet.replace("^1.0", "^9"))]);
    assert_has(&refused(pinnace(absent.path(), "render", "")), &["cannot get the chart web", "^9"]);
}

#[test]
fn a_registry_gives_charts_by_either_key() {
    let (origin, address) =
        (origin_with(&[("web", "1.0.0"), ("web", "1.1.0")]), format!("127.0.0.1:{}", free_port().unwrap()));
    let mut registry = Process::start(
        command("crane").unwrap().args(["registry", "serve", "--address", &address]),
        &origin.folder.path().join("log"),
    )
    .unwrap();
    registry.await_log("serving").unwrap();
    for version in ["1.0.0", "1.1.0"] {
        origin.helm(&format!("push --plain-http charts/web-{version}.tgz oci://{address}/team"));
    }
    for (helm, expected) in [
        (format!("chart: 'oci://{address}/team/web', version: 1.0.0"), "web=1.0.0"),
        (format!("repo: 'oci://{address}/team/web', version: 1.x"), "web=1.1.0"),
        (format!("repo: 'oci://{address}/team/web', chart: web"), "web=1.1.0"),
        (format!("repo: 'oci://{address}/team', chart: web"), "web=1.1.0"),
    ] {
        assert_eq!(built(&origin, &[("app/fleet.yaml", &format!("helm: {{{helm}}}"))], ""), [expected]);
    }
}

#[test]
fn a_chart_may_be_an_archive_a_git_folder_or_a_neighbour() {
    let (origin, [(_, first), (_, template)]) = (origin_with(&[("web", "1.0.0")]), chart("web", "2.0.0"));
    let commit =
        origin.commit("v2", &[("deploy/web/Chart.yaml", &first), ("deploy/web/templates/a.yaml", &template)]);
    origin.commit("v3", &[("deploy/web/Chart.yaml", &first.replace("2.0", "3.0"))]);
    for (address, expected) in [
        (format!("{}/charts/web-1.0.0.tgz", origin.url), "web=1.0.0"),
        (format!("git::{}/repo.git//deploy/web?ref=v2", origin.url), "web=2.0.0"),
        (format!("{}/repo.git//deploy/web?ref={}", origin.url, &commit[..10]), "web=2.0.0"),
        (format!("{}/repo.git//deploy/web", origin.url), "web=3.0.0"),
        ("../web".into(), "web=2.0.0"),
    ] {
        let fleet = format!("helm: {{chart: '{address}'}}");
        let files = [
            ("app/fleet.yaml", fleet.as_str()),
            ("web/Chart.yaml", &first),
            ("web/templates/a.yaml", &template),
        ];
        assert_eq!(built(&origin, &files, ""), [expected], "{address}");
    }
    for (address, expected) in [
        ("absent.tgz", "404"),
        (&format!("charts/web-1.0.0.tgz?checksum=sha256:{}", "0".repeat(64)), "not its checksum"),
        ("charts/index.yaml", "not a whole .tgz"),
        ("repo.git//..", "leads out"),
        ("repo.git?ref=--help", "not a branch"),
    ] {
        let directory = folder(&[(
            "fleet.yaml",
            &format!("helm: {{chart: '{}/{address}'}}", origin.url.replace("//", "//me:hunter2@")),
        )]);
        let error = refused(pinnace(directory.path(), "render", ""));
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn missing_dependencies_are_fetched_at_their_locked_versions() {
    let (origin, [(_, common), (_, template)]) =
        (origin_with(&[("db", "1.0.0"), ("db", "1.5.0")]), chart("common", "0.1.0"));
    let needs = |version: &str| {
        format!("dependencies:\n- {{name: db, version: '{version}', repository: '{}/charts'}}\n", origin.url)
    };
    let own = format!(
        "apiVersion: v2\nname: app\nversion: 1.0.0\n{}- {{name: common, version: 0.1.0, repository: 'file://../common'}}",
        needs("1.x")
    );
    let files = [
        ("app/Chart.yaml", own.as_str()),
        ("common/Chart.yaml", &common),
        ("common/templates/a.yaml", &template),
    ];
    assert_eq!(built(&origin, &files, ""), ["common=0.1.0", "db=1.5.0"]);
    assert_eq!(
        built(&origin, &[&files[..], &[("app/Chart.lock", &needs("1.0.0"))]].concat(), ""),
        ["common=0.1.0", "db=1.0.0"]
    );
    let unfetched = folder(&[("Chart.yaml", &own), ("fleet.yaml", "helm: {disableDependencyUpdate: true}")]);
    assert_has(&refused(pinnace(unfetched.path(), "render", "")), &["missing in charts/ directory"]);
}

#[test]
fn bases_come_from_git_from_urls_and_from_elsewhere_in_the_repository() {
    let origin = Origin::start();
    write_files(origin.folder.path(), &[("release.yaml", &config_map("file", "1"))]);
    let overlay = "resources: [../base]\npatches: [{path: patch.yaml}]";
    let files = [
        ("config/base/kustomization.yml", "resources: [a.yaml]"),
        ("config/base/a.yaml", &config_map("git", "base")),
        ("config/prod/kustomization.yaml", overlay),
        ("config/prod/patch.yaml", &config_map("git", "patched")),
    ];
    origin.commit("v1", &files);
    let own = format!(
        "resources: ['{0}/repo.git/config/prod?ref=v1', '{0}/release.yaml', ../../shared]",
        origin.url
    );
    let files = [
        (
            "app/fleet.yaml",
            "kustomize: {dir: site}\ntargetCustomizations: [{clusterName: plain, kustomize: {dir: ../shared}}]",
        ),
        ("app/site/kustomization.yaml", &own),
        (
            "shared/kustomization.yaml",
            "configMapGenerator: [{name: near, files: [key=text], options: {disableNameSuffixHash: true}}]",
        ),
        ("shared/text", "2"),
    ];
    assert_eq!(built(&origin, &files, ""), ["file=1", "git=patched", "near=2"]);
    assert_eq!(built(&origin, &files, "--cluster-name plain"), ["near=2"]);
}

#[test]
fn a_cluster_deploys_a_remote_chart_without_reaching_its_repository() {
    let (site, origin) = (Site::new(), origin_with(&[("web", "1.0.0")]));
    site.publish_files(
        "app",
        &format!("paused: true\nhelm: {{repo: '{}/charts', chart: web}}", origin.url),
        &[],
    );
    origin.requests.lock().unwrap().clear();
    site.admin.run(r#"patch bundle app --type merge -p {"spec":{"paused":false}}"#).unwrap();
    await_field(&site.edge, "configmap web", "/data/key", "1.0.0");
    assert_eq!(*origin.requests.lock().unwrap(), [""; 0]);
}
