//! Checks against Fleet's own files, where the folder `shared` lies beside the repository.

use std::io::Write;
use std::path::PathBuf;

use pinnace_crds::Kind;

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
