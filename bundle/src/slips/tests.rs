//! Each kind of slip with its message, and the harmless things that look like it.

use std::path::Path;

use pinnace_crds::{Bundle, Kind, LabelSelector, StringMap, TargetMatch};
use serde_json::json;

use super::{Retyped, Version, in_bundle, in_object};
use crate::tests::{folder, git};
use crate::{Candidate, Fetcher, Reader};

pub(super) type Files<'a> = [(&'a str, &'a str)];

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
const OTHER_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n";
pub(super) const CHART: (&str, &str) = ("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
pub(super) const PROD: &str =
    "targetCustomizations:\n- name: prod\n  clusterSelector:\n    matchLabels:\n      env: prod\n";
const SEALED: &str = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]";

/// As `pinnace apply --all-clusters` reads it.
pub(super) fn read_directory(directory: &Path) -> Result<Vec<Bundle>, String> {
    let all = TargetMatch { cluster_selector: Some(LabelSelector::default()), ..TargetMatch::default() };
    let family =
        Reader::new(vec![all], Fetcher::default()).read_all("app", directory).map_err(|error| error.0)?;
    for built in &family {
        crate::inspect(built, &mut Vec::new()).map_err(|error| error.0)?;
    }
    Ok(family.into_iter().map(|built| built.bundle).collect())
}

/// As the upstream compares them.
pub(super) fn compare(deployed: &Bundle, new: &Bundle, clusters: &[Candidate<'_>]) -> Result<(), String> {
    let deployed = json!(deployed);
    let deployed = Version::of_json(&deployed).unwrap();
    let new = Version::of(new);

    let mut retyped = Retyped::between(&deployed, &new);
    clusters.iter().for_each(|cluster| retyped.see(cluster));
    let slip = in_bundle(&new, Some(&deployed)).into_iter().next().or(retyped.slip());
    slip.map_or(Ok(()), |slip| Err(slip.to_string()))
}

fn read(files: &Files<'_>) -> Result<Bundle, String> {
    read_directory(folder(files).path()).map(|mut bundles| bundles.remove(0))
}

fn read_options(fleet: &str) -> Result<Bundle, String> {
    read(&[("fleet.yaml", fleet), ("a.yaml", MAP)])
}

/// For a fleet of one cluster, with `env=prod`.
pub(super) fn update(before: &Files<'_>, after: &Files<'_>) -> Result<(), String> {
    let labels = StringMap::from([("env".into(), "prod".into()), ("store".into(), "10".into())]);
    let cluster = Candidate { name: "oslo", labels: &labels, groups: Vec::new() };
    compare(&read(before).unwrap(), &read(after).unwrap(), &[cluster])
}

/// For a chart, or for raw manifests where the options name overlays.
fn update_options(before: &str, after: &str) -> Result<(), String> {
    let chart = [
        CHART,
        ("values.yaml", "size: 1\nimage: {tag: a}\npodLabels: {}\n"),
        ("templates/a.yaml", "{{ .Values.extra }}"),
    ];
    let raw = [("a.yaml", MAP), ("overlays/prod/a.yaml", MAP)];
    let files: &Files<'_> = if before.contains("overlays") { &raw } else { &chart };
    update(&[&[("fleet.yaml", before)], files].concat(), &[&[("fleet.yaml", after)], files].concat())
}

#[track_caller]
pub(super) fn assert_refused<T>(outcome: Result<T, String>, expected: &str) {
    let error = outcome.err().unwrap_or("it is accepted".into());
    assert!(error.contains(expected), "{expected:?} is not in: {error}");
    assert!(!error.contains("c2VjcmV0"), "{error}");
}

#[test]
fn a_key_that_is_nearly_a_known_one_is_refused_with_its_line() {
    for (fleet, expected) in [
        ("defaultNamspace: shop", r#":1: unknown key "defaultNamspace"; did you mean "defaultNamespace"?"#),
        (
            "\ntargetCustomisations: []",
            r#":2: unknown key "targetCustomisations"; did you mean "targetCustomizations"?"#,
        ),
        ("helm:\n  value: {size: 50}", r#":2: unknown key "value"; did you mean "values"?"#),
        ("serviceAccountName: narrow", r#"did you mean "serviceAccount"?"#),
        ("serviceAccounts: [narrow]", r#"did you mean "serviceAccount"?"#),
        (
            "namespaceLabels:\n  pod-security.kubernetes.io/enfroce: restricted",
            r#":2: Kubernetes has no label "pod-security.kubernetes.io/enfroce"; did you mean "pod-security.kubernetes.io/enforce"?"#,
        ),
        ("keepResource: true", r#"did you mean "keepResources"?"#),
        ("serviceAcount: narrow", r#"did you mean "serviceAccount"?"#),
        ("default_namespace: shop", r#"did you mean "defaultNamespace"?"#),
        ("defaultNamspace: &home shop", r#"did you mean "defaultNamespace"?"#),
        ("hlem: {chart: a}", r#"did you mean "helm"?"#),
        ("rollout: {maxUnavailable: 1}", r#"did you mean "rolloutStrategy"?"#),
        ("helm: {valuesInline: {a: 1}}", r#"did you mean "values"?"#),
        ("kustomize: {path: overlays/prod}", r#"did you mean "dir"?"#),
        ("dependsOn: [{name: a, acceptedState: [Ready]}]", r#"did you mean "acceptedStates"?"#),
        (
            &format!("{PROD}  dontDeploy: true"),
            r#":6: unknown key "dontDeploy"; did you mean "doNotDeploy"?"#,
        ),
    ] {
        assert_refused(read_options(fleet), expected);
    }
}

#[test]
fn selectors_targets_and_strategies_take_no_unknown_key() {
    for (fleet, expected) in [
        ("targetCustomizations:\n- clusterSelector: {env: lab}", ":2: unknown key \"env\" in a selector"),
        ("targets:\n- clusterGroupSelector: {matchLabel: {a: b}}", "did you mean \"matchLabels\""),
        ("overrideTargets:\n- clusterSelector: {x-env: lab}", "in a selector"),
        ("dependsOn:\n- selector: {tier: base}", "labels go under matchLabels"),
        ("rolloutStrategy: {partitions: [{clusterSelector: {ring: a}}]}", "in a selector"),
        (
            "targets: [{clusterSelector: {matchExpressions: [{key: a, operator: Exists, not: true}]}}]",
            "in a selector",
        ),
        ("rolloutStrategy: {canary: 1}", "the keys here are"),
        (&format!("{PROD}  skip: true"), "doNotDeploy keeps the bundle off"),
        (&format!("{PROD}  skipDeploy: 'true'"), "doNotDeploy keeps the bundle off"),
        (&format!("{PROD}  active: 'no'"), "doNotDeploy keeps the bundle off"),
        (&format!("{PROD}  deploy: never"), "doNotDeploy keeps the bundle off"),
        (&format!("{PROD}  stores: [a, b]"), "would have no effect"),
        ("targetCustomizations:\n- site: oslo", "matches no cluster"),
        ("targetRestrictions: [{clusterName: a}]", "use overrideTargets"),
    ] {
        assert_refused(read_options(fleet), expected);
    }
}

#[test]
fn a_known_key_in_the_wrong_place_is_refused() {
    for (fleet, expected) in [
        ("helm:\nvalues: {a: 1}", ":2: unknown key \"values\" here; it belongs under helm"),
        ("helm:\n  defaultNamespace: shop", "it belongs at the top"),
        ("helm:\n  namespace: shop", "it belongs at the top"),
        (&format!("{PROD}  helm: {{namespace: shop}}"), "it belongs under targetCustomizations[0],"),
        ("overlays: [prod]", "it belongs under yaml"),
        ("doNotDeploy: true", "under targetCustomizations"),
        ("targets:\n- clusterSelector:\n  matchLabels: {a: b}", "targets[0].clusterSelector"),
        (&format!("{PROD}      doNotDeploy: true"), ":6: \"doNotDeploy\" is indented under"),
        ("helm:\n  values:\n    valuesFiles: [a]", "is indented under helm.values"),
    ] {
        assert_refused(read_options(fleet), expected);
    }
}

#[test]
fn a_repeated_key_is_refused() {
    assert_refused(
        read_options("helm: {values: {a: 1}}\nhelm: {atomic: true}"),
        ":2: the key \"helm\" is there twice",
    );
    assert_refused(read_options("helm: {values: {a: 1}}\nHelm: {atomic: true}"), "twice, in different case");
    assert_refused(read_options("labels: {store: 0012}\nlabels: {store: 10}"), "is there twice");
    assert_refused(read_options(r#"{"paused": true, "paused": false}"#), "is there twice");
    assert_refused(
        read(&[("kustomization.yaml", "resources: [a]\nresources: [b]")]),
        "kustomization.yaml:2: the key",
    );

    let with_values =
        |text| read(&[("fleet.yaml", "helm: {valuesFiles: [v.yaml]}"), ("v.yaml", text), CHART]);
    assert_refused(with_values("a: {b: 1}\na: {c: 1}"), "v.yaml:2: the key \"a\" is there twice");
    with_values("a: 1\na: 1").unwrap();

    let repeated = [CHART, ("values.yaml", "a: 1\na: 2")];
    assert_refused(update(&[CHART, ("values.yaml", "a: 1")], &repeated), "values.yaml:2: the key");
    update(&repeated, &[CHART, ("values.yaml", "a: 1\na: 3")]).unwrap();
}

#[test]
fn harmless_keys_deploy_and_can_be_added_to_what_is_deployed() {
    let before = format!("defaultNamespace: shop\nhelm:\n  values: {{size: 5}}\n{PROD}");
    for more in [
        "targetNamespace: shop",
        "apiVersion: fleet.cattle.io/v1alpha1\nkind: Bundle\nversion: 1.2.3",
        "description: The shop\nowner: team-a\nservice: checkout\nhelp: see the wiki\nimage: shop\nrepo: https://a.test",
        "renovate: {enabled: true}\nargocd: {syncPolicy: automated}\nmetadata: {name: a}",
        "x-defaults: {a: 1}\n.helm: {b: 1}\n_values: {}\nexample.com/team: a",
        "defaults: &defaults {a: 1}\nvalues: &v {a: 1}\nlabel: &l {a: b}\ntemplates:\n  helm: &h {}",
        "resources: []",
        "namespaces: [a, b]",
        "defaultNamespace: shop",
        "  owners: [a, b]\n  contact: {team: a}\n  deployedBy: ann",
        "  description: The real shops\n  ticket: 12\n  x-owner: {team: a}",
        "  helm: {wait: true, createNamespace: true, defaultNamespace: shop}",
    ] {
        assert_eq!(update_options(&before, &format!("{before}{more}")), Ok(()), "{more}");
    }
}

#[test]
fn text_without_quotes_stays_as_it_was_written() {
    let fleet = "x-store: &store 0012\nnamespaceLabels: {a: on}\nhelm: {version: 1.10, values: {size: 1.10}}\n\
        targets: [{clusterName: 007, clusterSelector: {matchLabels: {store: *store, edge: true, size: 1e3}}}]";
    let spec = json!(read_options(fleet).unwrap().spec);

    assert_eq!(spec["namespaceLabels"], json!({"a": "on"}));
    assert_eq!(spec["helm"], json!({"version": "1.10", "values": {"size": 1.1}}));
    assert_eq!(spec["targets"][0]["clusterName"], "007");
    assert_eq!(
        spec["targets"][0]["clusterSelector"]["matchLabels"],
        json!({"store": "0012", "edge": "true", "size": "1e3"})
    );
    assert_refused(read_options(&format!("{PROD}      country: no")), ":6: ");
}

#[test]
fn a_file_that_is_nearly_named_right_is_refused() {
    let options = "defaultNamespace: shop";
    for name in
        ["Fleet.yaml", "fleet.yam", "flet.yaml", "fleet.YAML", "fleet.yaml.", ".fleet.yaml", "fleet.yaml.txt"]
    {
        let expected = format!("{name}: this looks like a bundle's options");
        assert_refused(read(&[(name, options), ("a.yaml", MAP)]), &expected);
        assert_refused(read(&[(&format!("app/{name}"), options), ("other/fleet.yaml", "")]), &expected);
    }
    for name in ["db.yam", "db.yaml.", "db.ymal", "dbyaml", "db,yaml", "db.jsn", "sub/db.yaml "] {
        assert_refused(
            read(&[(name, OTHER_MAP), ("a.yaml", MAP)]),
            &format!("{name}: this looks like a manifest"),
        );
    }
    for name in ["kustomisation.yaml", "Kustomization.yaml", "kustomization.yam", "kustomize.yaml"] {
        assert_refused(
            read(&[(name, "resources: [a.yaml]"), ("a.yaml", MAP)]),
            "must be named kustomization.yaml",
        );
    }
    for name in ["Chart.yml", "chart.yaml", "Chrat.yaml"] {
        assert_refused(read(&[(name, CHART.1), ("templates/a.yaml", MAP)]), "must be named Chart.yaml");
    }
    assert_refused(read(&[CHART, ("values.yml", "a: 1")]), "must be named values.yaml");
    assert_refused(read(&[CHART, ("template/a.yaml", MAP)]), "must be named templates");
    assert_refused(read(&[(".fleetignor", "a.yaml"), ("a.yaml", MAP)]), "must be named .fleetignore");
}

#[test]
fn a_file_that_only_has_a_similar_name_deploys() {
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}";
    for file in [
        ("Fleet.yaml", "apiVersion: agones.dev/v1\nkind: Fleet\nmetadata: {name: a}"),
        ("fleets.yaml", "ships: 3"),
        ("rules/alert.yaml", "{name: a, labels: {}, annotations: {}}"),
        ("cart.yaml", "{name: cart, version: 1}"),
        ("fleet.yaml.example", "defaultNamespace: shop"),
        ("kustomize.yaml", flux),
        ("chart.yaml", OTHER_MAP),
        ("DB.YAML", OTHER_MAP),
        ("a.yaml~", MAP),
        ("#a.yaml#", MAP),
        ("a.yam", MAP),
        ("b.yaml.disabled", OTHER_MAP),
        ("page.xml", "<a/>"),
    ] {
        assert_eq!(read(&[file, ("a.yaml", MAP)]).err(), None, "{}", file.0);
    }
}

#[test]
fn a_reference_that_is_likely_meant_for_another_is_refused() {
    let overlay = |name: &str, folder: &str| {
        let fleet = format!("{PROD}  yaml:\n    overlays: [{name}]");
        read(&[("fleet.yaml", &fleet), ("a.yaml", MAP), (&format!("{folder}/a.yaml"), MAP)])
    };
    assert_refused(
        overlay("prdo", "overlays/prod"),
        ":7: targetCustomizations[0].yaml.overlays[0]: there is no overlay overlays/prdo, but there is overlays/prod",
    );
    assert_refused(overlay("prod", "overlay/prod"), "but there is overlay/prod");
    assert_refused(overlay("overlays/prod", "overlays/prod"), "but there is overlays/prod");
    overlay("prod", "overlays/lab").unwrap();
    overlay("site-2", "overlays/site-1").unwrap();

    let kustomize = |dir: &str| {
        let fleet = format!("kustomize:\n  dir: {dir}");
        read(&[("fleet.yaml", &fleet), ("base/a.yaml", MAP), ("overlays/prod/kustomization.yaml", "")])
    };
    assert_refused(
        kustomize("overlays/prdo"),
        ":2: kustomize.dir: there is no overlays/prdo/kustomization.yaml, but there is overlays/prod",
    );
    assert_refused(kustomize("production"), "Kustomize would not run");
    read_options(&format!("{PROD}  kustomize: {{dir: overlays/prod}}")).unwrap();

    let fleet = format!("helm: {{chart: shop}}\n{PROD}  helm: {{chart: shpo}}");
    assert_refused(read(&[("fleet.yaml", &fleet), ("shop/Chart.yaml", CHART.1)]), "did you mean shop?");
    assert_refused(read_options("helm:\n  valuesFiles: [a.yml]"), "did you mean a.yaml?");
    assert_refused(
        read(&[
            ("fleet.yaml", &format!("{PROD}  yaml: {{overlays: [x]}}")),
            ("overlays/x/b_patch.yaml", "{}"),
        ]),
        "no b.yaml to patch",
    );
}

#[test]
fn ciphertext_is_never_a_value() {
    let values = format!("db:\n  password: {SEALED}\nsops: {{version: 3.9.0}}");
    assert_refused(
        read(&[("fleet.yaml", "helm: {valuesFiles: [s.yaml]}"), ("s.yaml", &values), CHART]),
        "s.yaml:1: db.password: this value is encrypted",
    );
    assert_refused(
        read(&[CHART, ("values.yaml", &values)]),
        "values.yaml: db.password: this value is encrypted",
    );
    assert_refused(
        read_options(&format!("helm:\n  values:\n    a:\n    - {SEALED}")),
        "fleet.yaml:4: helm.values.a[0]",
    );
    read_options(&format!(
        "helm:\n  values:\n    a: {{apiVersion: a/v1, kind: SopsSecret, spec: '{SEALED}'}}"
    ))
    .unwrap();

    let cluster = json!({"spec": {"templateValues": {"a": SEALED}}});
    assert_eq!(in_object(Kind::Cluster, &cluster, None)[0].path, "spec.templateValues.a");
    assert_eq!(in_object(Kind::Cluster, &cluster, Some(&cluster)), []);
}

#[test]
fn what_looks_harmless_is_refused_if_the_deployed_version_loses_by_it() {
    let overlay = |name: &str| format!("{PROD}  yaml: {{overlays: [{name}]}}");
    let values = |text: &str| format!("helm:\n  values: {text}");
    let veto = |store: &str| format!("{PROD}      store: '{store}'\n  doNotDeploy: true");
    let not_in = |env: &str| {
        format!(
            "overrideTargets: [{{clusterSelector: {{matchExpressions: [{{key: env, operator: NotIn, values: [{env}]}}]}}}}]"
        )
    };
    for (before, after, expected) in [
        (
            "defaultNamespace: shop",
            "\ntargetNamespace: shop",
            "fleet.yaml:2: the key \"targetNamespace\" has no effect here, and the deployed version's defaultNamespace is gone",
        ),
        ("serviceAccount: narrow", "serviceAccount:", "fleet.yaml:1: serviceAccount has lost its value"),
        ("helm: {values: {size: 5}}", "helm: {set: {size: 5}}", "helm.values is gone"),
        ("notes: {a: 1}\nkeepResources: true", "notes: {a: 1, keepResources: true}", "keepResources is gone"),
        (PROD, &PROD.replace("targetCustomizations", "variants"), "is gone"),
        (&format!("{PROD}      tier: a"), &format!("{PROD}  tier: a"), "matchLabels.tier is gone"),
        (
            "helm: {values: {a: 1}, releaseName: b}",
            "helm: {values: {a: 1, releaseName: b}}",
            "as helm.releaseName",
        ),
        (
            "labels: {a: b}\nkeepResources: true",
            "labels: {a: b, keepResources: true}",
            "check its indentation",
        ),
        (&format!("{PROD}namespace: shop"), &format!("{PROD}  namespace: shop"), "check its indentation"),
        (&values("{size: 5}"), &values("{szie: 5}"), "helm.values.szie: the chart has no such value"),
        (&values("{extra: 5}"), &values("{extr: 5}"), "helm.values.extra is gone"),
        (&values("{image: {tag: b}}"), &values("{image: , tag: b}"), "helm.values.image.tag is gone"),
        (
            &overlay("prod"),
            &overlay("production"),
            "fleet.yaml:6: there is no overlay overlays/production, and the deployed version uses overlays/prod",
        ),
        (PROD, &PROD.replace("env: prod", "env: prdo"), "no cluster has the label env=prdo"),
        (PROD, &PROD.replace("env:", "evn:"), "no cluster has the label evn=prod"),
        (
            &format!("{PROD}      store: '10'"),
            &format!("{PROD}      store: 0012"),
            "has the label store=10 there",
        ),
        (&veto("10"), &veto("01"), "no cluster has the label store=01"),
        (&veto("10"), &veto("100"), "no cluster has the label store=100"),
        ("namespace: shop", "namespaces: [shop, till]", "namespace is gone"),
        (&not_in("prod"), &not_in("prd"), "no cluster has the label env=prd"),
    ] {
        assert_refused(update_options(before, after), expected);
    }
}

#[test]
fn ordinary_edits_deploy() {
    let values = |text: &str| format!("helm:\n  values: {text}");
    let lab = "- {name: lab, clusterName: lab, namespace: lab}\n";
    for (before, after) in [
        ("defaultNamespace: shop\ntargetNamespace: shop", "targetNamespace: shop"),
        ("defaultNamespace: shop", "namespace: shop"),
        ("helm: {values: {size: 5}}", "helm:\n  values:\nserviceAccount:"),
        ("defaultNamespace: shop", "renovate: {enabled: true}"),
        ("helm: {values: {size: 5, extra: 1}}", "x-size: &size {size: 5}\nhelm: {values: *size}"),
        (&values("{szie: 5}"), &values("{size: 5}")),
        (&values("{tag: b}"), &values("{image: {tag: b}}")),
        (&values("{podLabels: {app: a}}"), &values("{podLabels: {apps: a}}")),
        (&values("{size: 5}"), &values("{global: {size: 5}}")),
        (&values("{size: 5}"), &format!("{PROD}  helm: {{values: {{size: 5}}}}")),
        (&format!("{PROD}  yaml: {{overlays: [prod]}}"), PROD),
        (
            &format!("{PROD}  yaml: {{overlays: [prod]}}"),
            &format!("{PROD}  yaml: {{overlays: [prod, monitoring]}}"),
        ),
        (PROD, &PROD.replace("env: prod", "env: staging")),
        (&format!("{PROD}      store: '11'"), &format!("{PROD}      store: '12'")),
        (&PROD.replace("env: prod", "env: prdo"), PROD),
        (&format!("{PROD}{lab}"), &PROD.replace("- name", &format!("{lab}- name"))),
    ] {
        assert_eq!(update_options(before, after), Ok(()), "{after}");
    }
}

#[test]
fn a_deployed_file_that_is_renamed_out_of_use_is_refused() {
    let renamed = |from, to, text| update(&[("a.yaml", MAP), (from, text)], &[("a.yaml", MAP), (to, text)]);
    assert_refused(renamed("db.yaml", "db", OTHER_MAP), "db: it is deployed as db.yaml");
    assert_refused(renamed("db.yaml", "db.yaml.txt", OTHER_MAP), "it is deployed as db.yaml");
    assert_refused(
        renamed("kustomization.yaml", "all.yaml", "resources: [a.yaml]"),
        "deployed as kustomization.yaml",
    );
    assert_refused(
        renamed("fleet.yaml", "options.yaml", "namespace: shop"),
        "options.yaml, which is not named fleet.yaml",
    );
    assert_refused(renamed("db.yaml", ".db.yaml", OTHER_MAP), "db.yaml: the deployed version has this file");
    assert_refused(renamed("db/a.yaml", ".db/a.yaml", OTHER_MAP), "starts with a dot");
    let backup = [("a.yaml", MAP), (".db.yaml", OTHER_MAP)];
    update(&[backup[0], backup[1], ("db.yaml", OTHER_MAP)], &backup).unwrap();
    renamed("db.yaml", "database.yml", OTHER_MAP).unwrap();
    renamed("db.yaml", "db.yaml.disabled", OTHER_MAP).unwrap();

    let base = [("fleet.yaml", "yaml: {overlays: [prod]}"), ("a.yaml", MAP)];
    assert_refused(
        update(&[base[0], base[1], ("overlays/prod/b.yaml", OTHER_MAP)], &base),
        "which the deployed version uses",
    );
}

#[test]
fn a_deployed_manifest_is_not_dropped_because_git_ignores_it() {
    let root = folder(&[("a.yaml", MAP), ("local/b.yaml", OTHER_MAP), ("admin.kubeconfig", "kind: Config")]);
    git(root.path(), "init --quiet");
    let deployed = read_directory(root.path()).unwrap().remove(0);
    let ignoring = |pattern: &str| {
        std::fs::write(root.path().join(".gitignore"), pattern).unwrap();
        compare(&deployed, &read_directory(root.path()).unwrap()[0], &[])
    };

    ignoring("admin.kubeconfig").unwrap();
    assert_refused(ignoring("b.yaml"), "local/b.yaml: the deployed version has this file");
    assert_refused(ignoring("local/"), "git add --force");
}

#[test]
fn objects_for_the_admin_api_meet_the_same_rules() {
    let selector = json!({"env": "lab"});
    for (kind, object, expected) in [
        (Kind::Bundle, json!({"spec": {"keepResource": true}}), "keepResources"),
        (Kind::Bundle, json!({"spec": {"defaultnamespace": "a"}}), "defaultNamespace"),
        (Kind::Bundle, json!({"spec": {"targets": [{"clusterSelector": selector}]}}), "in a selector"),
        (Kind::Bundle, json!({"targets": []}), "under spec"),
        (Kind::GitRepo, json!({"spec": {"path": ["a"]}}), "paths"),
        (Kind::GitRepo, json!({"spec": {"clusterSelector": {}}}), "under spec.targets"),
        (Kind::ClusterGroup, json!({"spec": {"selector": selector}}), "in a selector"),
        (Kind::BundleNamespaceMapping, json!({"bundleSelector": selector}), "in a selector"),
        (Kind::GitRepoRestriction, json!({"allowedServiceAcounts": []}), "allowedServiceAccounts"),
        (Kind::GitRepoRestriction, json!({"spec": {"allowedServiceAccounts": ["a"]}}), "at the top"),
    ] {
        let slip = in_object(kind, &object, None).pop();
        assert_refused(slip.map_or(Ok(()), |slip| Err(slip.message)), expected);
    }

    let later = json!({"metadata": {"selfLink": "a"}, "spec": {"ociRegistry": {}, "futureOption": true}});
    assert_eq!(in_object(Kind::GitRepo, &later, None), []);
}

#[test]
fn a_bundle_that_was_stored_with_a_slip_can_still_be_paused() {
    let spec = json!({"yaml": {"overlays": ["prdo"]}, "resources": [{"name": "overlays/prod/a.yaml", "content": MAP}]});
    let stored = json!({"metadata": {}, "spec": spec});
    let mut paused = stored.clone();
    paused["spec"]["paused"] = true.into();
    let [stored, paused] = [&stored, &paused].map(|bundle| Version::of_json(bundle).unwrap());

    assert_eq!(in_bundle(&paused, None)[0].path, "spec.yaml.overlays[0]");
    assert_eq!(in_bundle(&paused, Some(&stored)), []);
}

#[test]
fn an_entry_with_options_and_no_criteria_is_refused_unless_it_is_deployed() {
    for option in ["doNotDeploy: true", "defaultNamespace: shop", "helm: {values: {size: 5}}"] {
        let whole = format!("{PROD}  {option}\n");
        let split = format!("{PROD}- {option}\n");
        let expected = "fleet.yaml:6: the target \"target001\" has no criteria";
        assert_refused(update_options(&whole, &split), expected);

        let first = read_options(&split).unwrap();
        assert!(in_bundle(&Version::of(&first), None)[0].to_string().contains(expected));
        update_options(&split, &split.replace("- name", "- {clusterName: new}\n- name")).unwrap();
    }
    update_options(PROD, &format!("{PROD}- name: later")).unwrap();
}

#[test]
fn a_selector_is_not_widened_by_a_key_with_nothing_after_it() {
    assert_refused(read_options(&PROD.replace("env:", "# env:")), ":4: matchLabels has nothing after it");
    assert_refused(read_options("dependsOn: [{selector: {matchExpressions: }}]"), "would match everything");
    let group = json!({"spec": {"selector": {"matchLabels": null, "matchExpressions": []}}});
    assert_eq!(in_object(Kind::ClusterGroup, &group, None)[0].path, "spec.selector.matchLabels");

    let target = |criteria: &str| format!("targetCustomizations:\n- clusterGroup: shops\n  {criteria}");
    let both = "clusterSelector: {matchExpressions: [{key: a, operator: Exists}], matchLabels: {env: prod}}";
    let narrow = target(both);
    assert_refused(
        update_options(&narrow, &target("clusterSelector:")),
        "clusterSelector has lost its value",
    );
    assert_refused(update_options(&narrow, &narrow.replace("{env: prod}", "")), "matchLabels has lost its");

    for all in ["clusterSelector: {}", "clusterSelector: {matchLabels: {}, matchExpressions: }"] {
        update_options(&target("name: a"), &target(all)).unwrap();
    }
    update_options(&narrow, &target("clusterSelector: {}")).unwrap();
}

#[test]
fn a_second_fleet_file_is_refused_if_it_says_something_else() {
    let both = |second| read(&[("fleet.yaml", "namespace: a"), ("fleet.yml", second), ("a.yaml", MAP)]);
    assert_refused(both("namespace: b"), "fleet.yml: it would not count");
    both("namespace: a").unwrap();
    both("").unwrap();
}

#[test]
fn a_deployed_file_of_settings_that_becomes_empty_is_refused() {
    let files = [
        ("fleet.yaml", "helm: {valuesFiles: [site.yaml]}"),
        ("site.yaml", "size: 5"),
        ("values.yaml", "size: 1"),
        CHART,
    ];
    for (name, _) in &files[..3] {
        let with = |text| files.map(|file| if file.0 == *name { (file.0, text) } else { file });
        assert_refused(update(&files, &with("")), &format!("{name}: this file is empty"));
        update(&with(""), &with("\n")).unwrap();
        update(&files, &with("# Nothing.")).unwrap();
    }
    update(&[("a.yaml", MAP)], &[("a.yaml", MAP), ("fleet.yaml", "")]).unwrap();
}

#[test]
fn an_object_that_was_stored_with_a_misspelt_label_can_still_be_edited() {
    let stored = json!({"spec": {"namespaceLabels": {"pod-security.kubernetes.io/enfroce": "restricted"}}});
    assert_eq!(in_object(Kind::Bundle, &stored, None).len(), 1);
    assert_eq!(in_object(Kind::Bundle, &stored, Some(&stored)), []);

    read_options("namespaceLabels: {pod-security.kubernetes.io/warn-version: latest}").unwrap();
}
