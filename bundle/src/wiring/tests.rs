//! From directories to wired bundles, and the mistakes that show on the way.

use std::collections::BTreeMap;

use pinnace_crds::{BundleSpec, Cluster};
use serde_json::{Value, from_value, json};

use crate::tests::{folder, reader};
use crate::{Graph, Recipe, Stake};

const OBJECT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
const DB: &str =
    "exports: [{name: port, from: {kind: ConfigMap, jsonPath: .data.port}, schema: {type: integer}}]";
const APP: &str = "imports: [{name: port, schema: {minimum: 1}, to: {kind: ConfigMap, field: data.port}}]";

/// Each folder but the root gets an object.
fn read(fleet_files: &[(&str, &str)]) -> Result<BTreeMap<String, BundleSpec>, String> {
    let mut files = Vec::new();
    for (path, text) in fleet_files {
        files.push((format!("./{path}/fleet.yaml"), *text));
        files.extend((!path.is_empty()).then(|| (format!("{path}/a.yaml"), OBJECT)));
    }
    let root = folder(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_str(), *text))));
    let (mut graph, mut all) = (Graph::default(), BTreeMap::new());
    graph.is_whole = true;
    for built in reader().read_all("r", root.path()).map_err(|error| error.0)? {
        crate::inspect(&built, &mut Vec::new()).map_err(|error| error.0)?;
        assert_eq!(crate::check(&built.bundle.spec), []);
        graph.add(&built.bundle.metadata.name, &built.bundle.spec, Stake::New);
        all.extend(
            crate::is_worth_making(&built.bundle).then_some((built.bundle.metadata.name, built.bundle.spec)),
        );
    }
    graph.check(&[]).refusal().map_or(Ok(all), Err)
}

fn importing(from: &str, rest: &str) -> String {
    format!("imports: [{{name: port, from: {from}, to: {{kind: ConfigMap, field: data.port}}, {rest}}}]\n")
}

fn source(spec: &BundleSpec) -> Value {
    json!(spec.options.imports[0].from)
}

#[test]
fn a_folder_names_its_bundle_and_a_sibling_comes_first() {
    let (near, far) =
        (importing("{bundle: db, export: port}", ""), importing("{bundle: b/db, export: port}", ""));
    let relative =
        read(&[("a/db", DB), ("a/shop", &importing("{bundle: ../db, export: port}", ""))]).unwrap();
    assert_eq!(source(&relative["r-a-shop"])["bundle"], "r-a-db");
    let all = read(&[("a/db", DB), ("b/db", DB), ("a/shop", &near), ("a/till", &far)]).unwrap();
    assert_eq!(
        [&source(&all["r-a-shop"])["bundle"], &source(&all["r-a-till"])["bundle"]],
        ["r-a-db", "r-b-db"]
    );
    assert!(
        read(&[("a/db", DB), ("b/db", DB), ("c/shop", &near)]).unwrap_err().contains("could be a/db or b/db")
    );
}

#[test]
fn nested_installations_flatten_and_take_the_parents_targets_and_safeguards() {
    let root = "keepResources: true
imports: [{name: outer, from: {bundle: db, export: port}, schema: {maximum: 9}}]
installations:
- {name: one, blueprint: pair, namespace: first, bindings: {given: {import: outer}}}
- {name: two, blueprint: pair, bindings: {given: {value: 2}}}
targetCustomizations:
- {clusterName: lab, imports: [{name: outer, from: {value: 3}}]}
- {clusterName: none, doNotDeploy: true}";
    let pair = "imports: [{name: given}]
exports: [{name: port, from: {installation: inner, export: port}}]
installations:
- {name: inner, blueprint: ../part}
- {name: near, blueprint: ../app, bindings: {port: {installation: inner, export: port}}}
- {name: far, blueprint: ../app, bindings: {port: {import: given}}}";
    let all = read(&[
        ("", root),
        ("db", DB),
        ("pair", pair),
        ("app", APP),
        ("part", &format!("blueprint: true\n{DB}")),
    ])
    .unwrap();
    let names = "r-db r-one r-one-far r-one-inner r-one-near r-two r-two-far r-two-inner r-two-near";
    assert_eq!(Vec::from_iter(all.keys().cloned()).join(" "), names);
    assert_eq!(
        source(&all["r-two-near"]),
        json!({"bundle": "r-two-inner", "export": "port", "within": "r-two"})
    );
    assert_eq!(source(&all["r-two-far"]), json!({"value": 2}));
    assert_eq!(Vec::from_iter(all["r-one"].options.imports.iter().map(|it| &it.name)), ["inner.port"]);

    let far = &all["r-one-far"];
    assert_eq!(source(far), json!({"bundle": "r-db", "export": "port"}));
    assert_eq!(json!(far.options.imports[0].schema), json!({"allOf": [{"maximum": 9}, {"minimum": 1}]}));
    assert_eq!((far.options.release_namespace(), far.options.keep_resources), ("first", Some(true)));
    assert_eq!(
        (far.targets[0].options.imports[0].value(), far.targets[1].do_not_deploy),
        (Some(&json!(3)), true)
    );
    assert_eq!(crate::given_targets(far).unwrap().len(), 1);
}

#[test]
fn each_mistake_is_named() {
    let from_db = |export: &str, rest: &str| importing(&format!("{{bundle: db, export: {export}}}"), rest);
    let install = |rest: &str| format!("installations: [{{name: i, blueprint: app, {rest}}}]");
    let cyclic = format!("{}{DB}", importing("{bundle: shop, export: port}", ""));
    let inner = importing("{bundle: r-i, export: port}", "");
    let cases: &[(&[(&str, &str)], &str)] = &[
        (
            &[("db", DB), ("shop", &from_db("pord", ""))],
            "bundle r-shop: import port: bundle r-db has no export pord, only port",
        ),
        (
            &[("dbs", DB), ("shop", &importing("{bundle: r-db, export: port}", ""))],
            "there is no bundle r-db; did you mean r-dbs?",
        ),
        (
            &[("db", DB), ("shop", &from_db("port", "schema: {type: string}"))],
            "is of type integer, and the import takes string",
        ),
        (&[("db", &cyclic), ("shop", &(from_db("port", "") + DB))], "cycle: r-db -> r-shop -> r-db"),
        (
            &[("db", &format!("dependsOn: [{{name: r-shop}}]\n{DB}")), ("shop", &from_db("port", ""))],
            "cycle: r-shop -> r-db -> r-shop",
        ),
        (
            &[("shop", &importing("{value: 0}", "schema: {minimum: 1}"))],
            "fleet.yaml:1: imports[0].from: the value for port breaks the rule minimum: 1",
        ),
        (&[("shop", &importing("{value: 1, templateValue: a}", ""))], "imports[0].from: must be one of"),
        (
            &[("shop", &importing("{bundle: db, export: port, within: r}", ""))],
            "imports[0].from: must be one of",
        ),
        (
            &[("shop", "imports: [{name: a, form: {value: 1}}]")],
            "unknown key \"form\"; did you mean \"from\"?",
        ),
        (&[("shop", "imports: [{name: a, from: {value: 1}, to: a.b}]")], "the bundle has no chart"),
        (
            &[("shop", "imports: [{name: a, from: {value: 1}, to: {kind: Secret, field: data.a}}]")],
            "the bundle has no Secret",
        ),
        (&[("db", &DB.replace(".data.port", ".data.a.conf"))], "write data['a.conf']"),
        (
            &[("shop", "imports: [{name: a, from: {value: 1}, to: {kind: Secret, field: dta.a}}]")],
            "a Secret has no field dta.a",
        ),
        (
            &[("shop", "imports: [{name: a, to: x}, {name: b, to: [z, x]}]")],
            "another import goes to the Helm value x",
        ),
        (&[("db", &DB.replace("ConfigMap", "Service"))], "export port: the bundle has no Service"),
        (&[("", &install("")), ("app", APP)], "installation i: import port: it is unbound"),
        (
            &[("", &install("bindings: {prot: {value: 1}}")), ("app", APP)],
            "has no import prot; did you mean port?",
        ),
        (
            &[("", &install("bindings: {port: {value: 0}}")), ("app", APP)],
            "installation i: the value for port breaks the rule minimum: 1",
        ),
        (
            &[("", &install("bindings: {port: {installation: j, export: a}}")), ("app", APP)],
            "there is no installation j",
        ),
        (&[("", &install("bindings: {port: {import: a}}")), ("app", APP)], "this fleet.yaml has no import a"),
        (
            &[("", &install("bindings: {port: {bundle: db, export: a}}")), ("app", APP)],
            "give this fleet.yaml an import",
        ),
        (
            &[("", &install("")), ("app", &format!("blueprint: true\n{}", from_db("port", "")))],
            "a blueprint cannot name a bundle",
        ),
        (&[("", &install("")), ("app", DB)], "set blueprint: true"),
        (
            &[("", &install("")), ("app", "blueprint: true\ninstallations: [{name: j, blueprint: .}]")],
            "have a cycle",
        ),
        (&[("", "installations: [{name: i, blueprint: ..}]")], "leads out of"),
        (
            &[("", &install("")), ("app", &format!("blueprint: true\n{DB}")), ("shop", &inner)],
            "only its siblings see its exports",
        ),
    ];
    for (files, expected) in cases {
        let error = read(files).unwrap_err();
        assert!(error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn installations_that_multiply_are_refused() {
    let level = |next: usize| {
        let entries =
            Vec::from_iter((0..8).map(|number| format!("{{name: i{number}, blueprint: ../b{next}}}")));
        format!("blueprint: true\ninstallations: [{}]", entries.join(", "))
    };
    let mut files = Vec::from_iter((0..6).map(|depth| (format!("b{depth}"), level(depth + 1))));
    files.extend([
        ("b6".into(), "blueprint: true".into()),
        (String::new(), "installations: [{name: i, blueprint: b0}]".into()),
    ]);
    let error =
        read(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_str(), text.as_str())))).unwrap_err();
    assert!(error.contains("at most 1000 bundles"), "{error}");
}

#[test]
fn a_template_value_is_checked_for_each_cluster() {
    let import =
        json!({"name": "till", "from": {"templateValue": "tills[0].id"}, "schema": {"type": "integer"}});
    let recipe = Recipe::new(from_value(json!({"imports": [import]})).unwrap());
    let outcome = |values: Value| {
        let cluster: Cluster = from_value(json!({"spec": {"templateValues": values}})).unwrap();
        recipe
            .options_for(&(&cluster).into(), &mut 0)
            .map(|it| it.imports[0].value().cloned())
            .map_err(|error| error.to_string())
    };
    assert!(recipe.varies());
    assert_eq!(outcome(json!({"tills": [{"id": 7}]})), Ok(Some(json!(7))));
    assert!(
        outcome(json!({}))
            .unwrap_err()
            .starts_with("import till: it has no default, and there is nothing in the cluster's")
    );
    assert!(
        outcome(json!({"tills": [{"id": "x"}]}))
            .unwrap_err()
            .contains("since its type is string; it is from the cluster's templateValues, at tills[0].id")
    );
}
