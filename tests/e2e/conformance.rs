//! Checks against Fleet's own files, where the folder `shared` lies beside the repository.

use std::io::Write;
use std::path::PathBuf;

use pinnace_crds::Kind;

use crate::charts::{objects, pinnace};
use crate::fixture::*;

fn shared(name: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(name);
    if !path.exists() {
        // Past the test runner's capture, so that the skip always shows.
        std::io::stderr()
            .write_all(format!("skipped: there is no ../shared/{name} to check against\n").as_bytes())
            .unwrap();
    }
    path.exists().then_some(path)
}

#[test]
fn fleets_examples_deploy_unedited_are_repaired_and_are_removed() {
    let Some(examples) = shared("fleet/examples") else { return };
    let site = Site::new();
    let names = ["frontend", "redis-master", "redis-slave"];
    for (example, namespace, replicas) in
        [("simple", "default", 3), ("single-cluster/manifests", "fleet-manifest-example", 1)]
    {
        let edge = site.edge.in_namespace(namespace);
        let applied = site.upstream.apply("example", &examples.join(example), "--all-clusters").unwrap();
        assert_eq!((applied.code, applied.stderr.as_str()), (Some(0), ""));
        site.run_pods(&edge, "example");
        await_names(&edge, "deployments,services -l pinnace/deployment=example", &[names, names].concat());

        edge.run("scale deployment frontend --replicas 7").unwrap();
        edge.run("delete service redis-master --wait=false").unwrap();
        await_field(&edge, "deployment frontend", "/spec/replicas", replicas);
        await_names(&edge, "service redis-master", &["redis-master"]);
        site.remove("example");
        await_names(&edge, &format!("deployments,services {}", names.join(" ")), &[]);
    }
}

/// By kind, namespace and name, without Fleet's ownership marks.
fn comparable(mut objects: Vec<Value>) -> Vec<Value> {
    for metadata in objects.iter_mut().map(|object| object["metadata"].as_object_mut().unwrap()) {
        for marks in metadata.values_mut().filter_map(Value::as_object_mut) {
            marks.retain(|key, _| !key.starts_with("objectset.rio.cattle.io/"));
        }
        metadata.retain(|_, value| *value != json!({}));
    }
    objects.sort_by_key(|object| {
        json!([object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]]).to_string()
    });
    objects
}

/// `cargo xtask conformance` runs this on any copy of the examples.
#[test]
fn fleets_examples_render_as_under_fleet() {
    let Some(examples) =
        std::env::var_os("FLEET_EXAMPLES").map(PathBuf::from).or_else(|| shared("fleet/examples"))
    else {
        return;
    };
    let expected = examples.join("tests/expected");
    let cases = expected.read_dir().unwrap().flat_map(|group| group.unwrap().path().read_dir().unwrap());
    let mut cases: Vec<_> = cases.map(|case| case.unwrap().path()).collect();
    cases.sort();
    let mut matched = 0;
    for (case, env) in cases.iter().flat_map(|case| ["dev", "test", "prod"].map(|env| (case, env))) {
        let theirs =
            pinnace_yaml::read(&std::fs::read(case.join(format!("{env}-output.yaml"))).unwrap()).unwrap();
        let theirs = comparable(theirs.into_iter().map(|document| document.value).collect());
        let name = case.strip_prefix(&expected).unwrap();
        if theirs.is_empty() {
            continue;
        }
        // Fleet's Bundle embeds the chart that it downloaded, so those cases need no network.
        let is_remote = std::fs::read_to_string(case.join("bundle.yaml")).unwrap().contains("name: .chart/");
        let mut ours = vec![pinnace(case, &format!("render --bundle-file bundle.yaml -l env={env}"), "")];
        ours.extend((!is_remote).then(|| pinnace(&examples.join(name), &format!("render -l env={env}"), "")));
        ours.into_iter()
            .for_each(|output| assert_eq!(comparable(objects(output)), theirs, "{} {env}", name.display()));
        println!(
            "{} {env}: the same objects from {}",
            name.display(),
            if is_remote { "the Bundle" } else { "the Bundle and the directory" }
        );
        matched += 1;
    }
    println!("{matched} renders match Fleet's");
    assert_eq!(matched, 27);
}

#[test]
fn a_bundle_from_fleets_cli_deploys_through_kubectl() {
    let Some(bundle) = shared("fleet/examples/tests/expected/multi-cluster/helm-kustomize/bundle.yaml")
    else {
        return;
    };
    let site = Site::start(Hub::new(""), shared_plane(), "--label env=test");
    site.admin.run(&format!("apply -f {}", bundle.display())).unwrap();
    await_field(
        &site.edge.in_namespace("fleet-mc-helm-kustomize-example"),
        "deployment frontend",
        "/spec/replicas",
        3,
    );
}

#[test]
fn our_kinds_have_every_field_and_column_of_fleets() {
    fn missing(theirs: &Value, ours: &Value, path: &str, found: &mut Vec<String>) {
        // A quantity may also be a number here, as in Kubernetes.
        if theirs["type"] != ours["type"]
            && !(theirs["type"] == "string" && ours["x-kubernetes-int-or-string"] == true)
            || ours.is_null()
        {
            return found.push(path.into());
        }
        for (name, field) in theirs["properties"].as_object().into_iter().flatten() {
            missing(field, &ours["properties"][name], &format!("{path}.{name}"), found);
        }
        for key in ["items", "additionalProperties"].into_iter().filter(|key| theirs[key].is_object()) {
            missing(&theirs[key], &ours[key], &format!("{path}[]"), found);
        }
    }
    let Some(path) = shared("fleet/crds-v0.9.10.yaml") else { return };
    let (crds, mut found) = (pinnace_yaml::read(&std::fs::read(path).unwrap()).unwrap(), Vec::new());
    assert_eq!(crds.len(), 11);
    for theirs in crds.iter().map(|document| &document.value["spec"]) {
        let kind = Kind::named(theirs["names"]["kind"].as_str().unwrap()).unwrap();
        let ours = kind.crd().unwrap()["spec"].take();
        assert_eq!((&ours["names"], &ours["scope"]), (&theirs["names"], &theirs["scope"]));
        for (index, column) in
            theirs["versions"][0]["additionalPrinterColumns"].as_array().into_iter().flatten().enumerate()
        {
            assert_eq!(&ours["versions"][0]["additionalPrinterColumns"][index], column);
        }
        missing(&theirs["versions"][0]["schema"]["openAPIV3Schema"], kind.schema(), kind.name(), &mut found);
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn yaml_reads_as_kubectl_reads_it() {
    let Some(path) = shared("yaml-cases.json") else { return };
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let differs = |case: &&Value| {
        let read = pinnace_yaml::read(case["yaml"].as_str().unwrap().as_bytes());
        let specs = read.map_or(Value::Null, |documents| {
            documents.iter().map(|document| document.value["spec"].clone()).collect()
        });
        // Through text, since a number too large for an integer is a float on both sides but is spelled otherwise.
        pinnace_yaml::read_one(pinnace_yaml::write(&case["specs"]).as_bytes()).unwrap().0 != specs
    };
    // Our limit on aliases is in bytes, and these two stay under it.
    assert_eq!(
        cases.iter().filter(differs).map(|case| &case["name"]).collect::<Vec<_>>(),
        ["alias 9^4", "alias 9^5"]
    );
}
