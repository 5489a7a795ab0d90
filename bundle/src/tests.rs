//! Reading directories, from discovery to the files that come from outside them.

use std::os::unix::fs::symlink;
use std::path::Path;

use pinnace_crds::{BundleSpec, TargetMatch};
use tempfile::TempDir;

use crate::{Fetcher, ReadError, Reader};

pub(crate) fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

pub(crate) fn reader() -> Reader {
    Reader::new(Vec::new(), Fetcher::default())
}

fn read(directory: &Path) -> Result<BundleSpec, ReadError> {
    reader().read_one("x", directory, |_| {}).map(|mut built| built.remove(0).bundle.spec)
}

fn names_in(directory: &Path) -> Result<Vec<String>, ReadError> {
    Ok(reader().read_all("repo", directory)?.into_iter().map(|built| built.bundle.metadata.name).collect())
}

#[test]
fn each_fleet_file_makes_a_bundle_and_so_does_yaml_outside_them() {
    let root = folder(&[
        (".git/x/fleet.yaml", ""),
        (".github/ci.yaml", ""),
        ("data.json", ""),
        ("My_App/fleet.yml", ""),
        ("a/fleet.yaml", ""),
        ("a/fleet.yml", "name: loses"),
        ("a/deep/er/fleet.yaml", ""),
        ("b/fleet.yaml", "name: own.name"),
    ]);
    symlink("a", root.path().join("alias")).unwrap();
    let nested = ["repo-my-app-cbd268eb", "repo-a", "repo-a-deep-er", "own.name"];
    assert_eq!(names_in(root.path()).unwrap(), nested);
    std::fs::write(root.path().join("loose.yml"), "").unwrap();
    assert_eq!(names_in(root.path()).unwrap(), [&["repo"][..], &nested].concat());
    std::fs::write(root.path().join("b/fleet.yaml"), "name: repo-a").unwrap();
    assert!(names_in(root.path()).unwrap_err().0.contains("would both be named repo-a"));
}

#[test]
fn a_linked_bundle_counts_and_a_broken_link_to_one_is_no_removal() {
    let root = folder(&[(".git/HEAD", ""), ("lib/app/fleet.yaml", ""), ("site/own/fleet.yaml", "")]);
    symlink("../lib/app", root.path().join("site/app")).unwrap();
    symlink("../lib/app", root.path().join("site/twin")).unwrap();
    symlink("/", root.path().join("site/result")).unwrap();
    std::fs::write(root.path().join("site/.fleetignore"), "result").unwrap();
    assert_eq!(names_in(&root.path().join("site")).unwrap(), ["repo-app", "repo-own", "repo-twin"]);
    std::fs::rename(root.path().join("lib/app"), root.path().join("lib/moved")).unwrap();
    assert!(names_in(&root.path().join("site")).unwrap_err().0.contains("leads nowhere"));
}

#[test]
fn a_submodule_that_is_not_checked_out_is_no_removal() {
    let root = folder(&[
        (".git/HEAD", ""),
        (".gitmodules", "[submodule \"db\"]\n\tpath = app/db\n"),
        ("app/fleet.yaml", ""),
    ]);
    std::fs::create_dir(root.path().join("app/db")).unwrap();
    assert!(names_in(root.path()).unwrap_err().0.contains("git submodule update --init"));
    std::fs::write(root.path().join("app/db/fleet.yaml"), "").unwrap();
    assert_eq!(names_in(root.path()).unwrap(), ["repo-app", "repo-app-db"]);
}

#[test]
fn override_targets_replace_the_given_ones_even_when_empty() {
    let targets = |fleet: &str| {
        let mut reader = Reader {
            targets: vec![TargetMatch { cluster_name: "given".into(), ..Default::default() }],
            ..reader()
        };
        let spec = reader
            .read_one("x", folder(&[("fleet.yaml", fleet)]).path(), |_| {})
            .map_err(|error| error.0)?
            .remove(0)
            .bundle
            .spec;
        Ok::<_, String>(
            crate::ordinary_targets(&spec)
                .map(|it| format!("{}{}", it.criteria.cluster_name, it.criteria.cluster_group))
                .collect::<String>(),
        )
    };
    assert_eq!(targets("").unwrap(), "given");
    assert_eq!(targets("overrideTargets: [{clusterName: own}]").unwrap(), "own");
    assert_eq!(targets("overrideTargets: []").unwrap(), "default");
    assert_eq!(
        targets("overrideTargets: []\ntargetCustomizations: [{clusterName: custom}]").unwrap(),
        "custom"
    );
    assert!(
        targets("overrideTargets: [{clusterNam: own}]")
            .unwrap_err()
            .contains("matches no cluster; did you mean")
    );
}

#[test]
fn dependencies_that_multiply_are_refused() {
    let chart = |next: usize| {
        let entries =
            (0..8).map(|n| format!("{{name: c{next}, version: '>={n}', repository: 'file://../c{next}'}},"));
        format!("dependencies: [{}]", entries.filter(|_| next < 9).collect::<String>())
    };
    let files: Vec<_> = (0..9).map(|n| (format!("c{n}/Chart.yaml"), chart(n + 1))).collect();
    let root = folder(
        &files
            .iter()
            .map(|(name, text)| (name.as_str(), text.as_str()))
            .chain([(".git/HEAD", "")])
            .collect::<Vec<_>>(),
    );
    assert!(read(&root.path().join("c0")).unwrap_err().0.contains("at most 200 dependencies"));
}

#[test]
fn values_files_beat_inline_values_and_leave_the_bundle() {
    let fleet = "helm: {values: {a: 0, b: 0, c: 0}, valuesFiles: [../common.yaml, ./own.yaml]}\n\
        targetCustomizations: [{helm: {values: {d: 0, e: 0}, valuesFiles: [prod/values.yaml]}}]";
    let root = folder(&[
        (".git/config", ""),
        ("common.yaml", "{b: 1, c: 1}"),
        ("app/fleet.yaml", fleet),
        ("app/own.yaml", "c: 2"),
        ("app/prod/values.yaml", "e: 3"),
        ("app/Chart.yaml", ""),
        ("app/values.yaml", ""),
    ]);
    let spec = read(&root.path().join("app")).unwrap();
    let values = serde_json::to_value(crate::merge(&spec.options, &spec.targets[0].options).helm).unwrap();
    assert_eq!(values, serde_json::json!({"values": {"a": 0, "b": 1, "c": 2, "d": 0, "e": 3}}));
    assert_eq!(
        spec.resources.iter().map(|file| &file.name).collect::<Vec<_>>(),
        ["Chart.yaml", "values.yaml"]
    );
}

#[test]
fn no_option_leads_out_of_the_repository() {
    let root =
        folder(&[("repo/.git/config", "a: 1"), ("out/Chart.yaml", ""), ("out/kustomization.yaml", "")]);
    let absolute = format!("helm: {{chart: {}}}", root.path().join("out").display());
    for (name, text, expected) in [
        ("fleet.yaml", "helm: {valuesFiles: [../out/Chart.yaml]}", "leads out of"),
        ("fleet.yaml", "helm: {valuesFiles: [.git/config]}", "leads into .git"),
        ("fleet.yaml", "helm: {chart: ../out}", "leads out of"),
        ("fleet.yaml", &absolute, "neither a path that exists"),
        ("fleet.yaml", "helm: {chart: typo}", "neither a path that exists"),
        ("fleet.yaml", "kustomize: {dir: ../out}", "leads out of"),
        ("kustomization.yaml", "resources: [../out]", "leads out of"),
        ("kustomization.yaml", "resources: ['file:///out']", "only HTTP and git"),
        ("Chart.yaml", "dependencies: [{name: d, repository: 'file://../out'}]", "leads out of"),
    ] {
        let path = root.path().join("repo").join(name);
        std::fs::write(&path, text).unwrap();
        let error = read(&root.path().join("repo")).unwrap_err();
        assert!(error.0.contains(expected), "{text}: {error}");
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn hidden_and_ignored_files_stay_out() {
    let names = ["fleet.yaml", "z.yaml", ".hidden/a.yaml", "a/skip.yaml", "a/keep.yaml", "skip.yaml"]
        .map(|name| (name, ""));
    let folder = folder(&[&names[..], &[("a/.fleetignore", "skip.*")]].concat());
    symlink("nowhere", folder.path().join(".#editor-lock.yaml")).unwrap();
    let resources = read(folder.path()).unwrap().resources;
    assert_eq!(
        resources.iter().map(|file| &file.name).collect::<Vec<_>>(),
        ["a/keep.yaml", "skip.yaml", "z.yaml"]
    );
}

#[test]
fn keys_match_in_any_case_and_a_misspelt_one_gets_a_hint() {
    let folder = folder(&[("fleet.yaml", "defaultnamespace: shop\ntargetCustomisations: []\n")]);
    let mut reader = reader();
    let built = reader.read_one("x", folder.path(), |_| {}).unwrap().remove(0);
    assert_eq!(built.bundle.spec.options.default_namespace, "shop");
    assert!(reader.warnings[0].ends_with(
        r#"fleet.yaml:2: unknown key "targetCustomisations"; did you mean "targetCustomizations"?"#
    ));
}

#[test]
fn what_will_not_do_as_it_seems_gets_a_warning() {
    let fleet = "targets:\n- clusterSelector: {env: lab}\nhelm:\n  version: 1.10\n  timeout: 5\n";
    let (folder, mut reader) =
        (folder(&[("fleet.yaml", fleet), (".fleetignore", "*.md\ndocs/\n")]), reader());
    reader.read_one("x", folder.path(), |_| {}).unwrap();
    let expected = [
        "2: unknown key \"env\", and without it the selector",
        "4: the version is read as a number",
        "did you mean \"timeoutSeconds\"",
        ".fleetignore:2: ",
    ];
    assert_eq!(reader.warnings.len(), expected.len());
    assert!(
        reader.warnings.iter().zip(expected).all(|(warning, part)| warning.contains(part)),
        "{:?}",
        reader.warnings
    );
}

#[test]
fn a_wrong_value_names_its_line() {
    for (text, expected) in [
        ("paused: false\nkeepResources: maybe\n", "fleet.yaml:2: keepResources: must be true or false"),
        (
            "targets:\n- doNotDeploy: true\n  clusterSelector: {env: lab}\n",
            "fleet.yaml:3: unknown key \"env\", and without it doNotDeploy",
        ),
        (
            "helm:\n  valuesFrom:\n  - secretKeyRef:\n    name: a\n",
            "fleet.yaml:3: helm.valuesFrom[0]: needs a",
        ),
        (
            "helm:\n  releaseName: ${ .ClusterName }\n",
            "fleet.yaml:2: helm.releaseName: only Helm values are templated",
        ),
        ("helm: {valuesFiles: [absent.yaml]}", "helm.valuesFiles: "),
        ("targets:\n- name: a\n  namespace: Not_One\n", "fleet.yaml:3: targets[0].namespace"),
    ] {
        let error = read(folder(&[("fleet.yaml", text)]).path()).unwrap_err();
        assert!(error.0.contains(expected), "{error}");
    }
}

#[test]
fn a_link_may_leave_the_bundle_but_not_the_repository() {
    let root = folder(&[
        ("repo/.git/HEAD", ""),
        ("repo/shared.yaml", "a: 1"),
        ("repo/app/own.yaml", ""),
        ("private", ""),
    ]);
    let app = root.path().join("repo/app");
    symlink("../shared.yaml", app.join("link.yaml")).unwrap();
    assert_eq!(read(&app).unwrap().resources[0].content, "a: 1");
    for (target, expected) in [("../../private", "leads out of"), ("gone", "leads nowhere"), (".", "loop")] {
        symlink(target, app.join("bad")).unwrap();
        assert!(read(&app).unwrap_err().0.contains(expected), "{target}");
        std::fs::remove_file(app.join("bad")).unwrap();
    }
}
