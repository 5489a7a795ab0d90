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
        ("a/.fleetignore", "fleet.yml"),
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
        targets("overrideTargets: [{clusterNam: own}]").unwrap_err().contains("did you mean \"clusterName\"")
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
fn keys_match_in_any_case_and_a_harmless_one_gets_a_warning() {
    let folder = folder(&[("fleet.yaml", "defaultnamespace: shop\nhelm:\n  timeout: 5m\n")]);
    let mut reader = reader();
    let built = reader.read_one("x", folder.path(), |_| {}).unwrap().remove(0);
    assert_eq!(built.bundle.spec.options.default_namespace, "shop");
    assert!(
        reader.warnings[0]
            .ends_with(r#"fleet.yaml:3: unknown key "timeout"; did you mean "timeoutSeconds"?"#)
    );
}

fn files_in(directory: &Path) -> Result<Vec<String>, ReadError> {
    Ok(read(directory)?.resources.into_iter().map(|file| file.name).collect())
}

#[test]
fn ignore_patterns_with_a_slash_match_paths_also_from_above_the_bundle() {
    let root = folder(&[
        (".git/HEAD", ""),
        (".fleetignore", "app/*\n*.yaml\napp/*.yaml\napp/old.yaml\n"),
        ("app/.fleetignore", "# Saved with carriage returns.\rtest/debug.yaml\r"),
        ("app/fleet.yaml", ""),
        ("app/old.yaml", ""),
        ("app/debug.yaml", ""),
        ("app/test/debug.yaml", ""),
        ("app/test/keep.yaml", ""),
    ]);
    assert_eq!(files_in(&root.path().join("app")).unwrap(), ["debug.yaml", "test/keep.yaml"]);
}

pub(crate) fn git(directory: &Path, arguments: &str) {
    let output = std::process::Command::new("git").current_dir(directory).args(arguments.split(' ')).output();
    assert!(output.unwrap().status.success(), "git {arguments}");
}

#[test]
fn what_git_ignores_is_not_read_unless_it_is_tracked() {
    let root = folder(&[
        (".gitignore", "*.kubeconfig\nforced.yaml\ndata/\n/dist\n"),
        ("more-patterns", "by-config\n"),
        ("app/.gitignore", "*.env\n!public.env\n"),
        ("app/fleet.yaml", ""),
        ("app/admin.kubeconfig", ""),
        ("app/by-config", ""),
        ("app/by-exclude", ""),
        ("app/forced.yaml", ""),
        ("app/new.yaml", ""),
        ("app/public.env", ""),
        ("app/secret.env", ""),
        ("app/data/key", ""),
        ("app/data/forced", ""),
        ("data/copy/fleet.yaml", "this: [is not read"),
        ("dist/a.yaml", ""),
        ("dist/admin.kubeconfig", ""),
    ]);
    let root = root.path();
    git(root, "init --quiet");
    git(root, "config core.excludesFile more-patterns");
    git(root, "add --force app/forced.yaml app/data/forced");
    std::fs::create_dir_all(root.join(".git/info")).unwrap();
    std::fs::write(root.join(".git/info/exclude"), "by-exclude\n").unwrap();
    symlink("/nowhere", root.join("data/link")).unwrap();

    let app = root.join("app");
    assert_eq!(files_in(&app).unwrap(), ["data/forced", "forced.yaml", "new.yaml", "public.env"]);
    assert_eq!(files_in(&root.join("dist")).unwrap(), ["a.yaml"]);
    assert!(!names_in(root).unwrap().contains(&"repo-data-copy".to_owned()));

    for (name, text) in [
        ("fleet.yaml", "helm: {valuesFiles: [secret.env]}"),
        ("fleet.yaml", "helm: {chart: ../data/copy}"),
        ("kustomization.yaml", "secretGenerator: [{name: a, envs: [secret.env]}]"),
    ] {
        std::fs::write(app.join(name), text).unwrap();
        assert!(read(&app).unwrap_err().0.contains("git ignores it"), "{text}");
        std::fs::write(app.join(name), "").unwrap();
    }
    symlink("admin.kubeconfig", app.join("link")).unwrap();
    assert!(read(&app).unwrap_err().0.contains("link: git ignores it"));
}

#[test]
fn what_git_ignores_is_not_read_from_above_its_work_tree() {
    let root = folder(&[
        (".gitignore", "*.txt\n"),
        ("outside.txt", ""),
        ("shop/.gitignore", "*.kubeconfig\nforced.yaml\n/local\n"),
        ("shop/a.yaml", ""),
        ("shop/forced.yaml", ""),
        ("shop/local/fleet.yaml", ""),
        ("shop/deep/admin.kubeconfig", ""),
        ("till/by-config", ""),
        ("till/patterns", "by-config\n"),
    ]);
    let root = root.path();
    git(&root.join("shop"), "init --quiet");
    git(&root.join("shop"), "add --force forced.yaml");
    git(&root.join("till"), "init --quiet");
    git(&root.join("till"), "config core.excludesFile patterns");

    assert_eq!(files_in(root).unwrap(), ["outside.txt", "shop/a.yaml", "shop/forced.yaml", "till/patterns"]);
    assert_eq!(names_in(root).unwrap(), ["repo"]);
}

#[test]
fn every_document_of_a_values_file_counts_and_no_namesake_is_left_out() {
    let root = folder(&[
        ("fleet.yaml", "helm: {valuesFiles: [values/site.yaml]}"),
        ("values/site.yaml", "---\na: 1\nb: {c: 1}\n---\nb: {d: 2}\n---\n"),
        ("site.yaml", ""),
    ]);
    let spec = read(root.path()).unwrap();
    assert_eq!(
        serde_json::json!(spec.options.helm.values),
        serde_json::json!({"a": 1, "b": {"c": 1, "d": 2}})
    );
    assert_eq!(files_in(root.path()).unwrap(), ["site.yaml"]);
}

/// A few hundred bytes, whose aliases copy 10 MiB.
fn alias_bomb() -> String {
    let levels = (1..6).map(|n| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(4)));
    format!("k0: &k0 {}\n{}", "x".repeat(7000), String::from_iter(levels))
}

#[test]
fn aliases_are_limited_for_a_whole_bundle() {
    let bomb = alias_bomb();
    let names = Vec::from_iter((0..40).map(|n| format!("{n}.yaml")));
    let files = Vec::from_iter(names.iter().map(|name| (name.as_str(), bomb.as_str())));
    assert!(read(folder(&files[..2]).path()).is_ok());
    assert!(read(folder(&files).path()).unwrap_err().0.contains("aliases expand"));

    let fleet = format!("helm: {{valuesFiles: [{}]}}", "0.yaml,".repeat(40));
    assert!(
        read(folder(&[files[0], ("fleet.yaml", &fleet)]).path()).unwrap_err().0.contains("aliases expand")
    );
}

#[test]
fn aliases_are_limited_for_a_whole_commit_and_hold_up_no_modest_bundle() {
    let bomb = alias_bomb();
    let root = folder(&[
        ("heavy/fleet.yaml", "helm: {valuesFiles: [a.yaml]}"),
        ("heavy/a.yaml", &bomb),
        ("modest/fleet.yaml", "helm: {values: {a: &a {b: 1}, c: *a}}"),
    ]);
    let repository = crate::files::Repository::around(root.path()).unwrap();
    let mut reader = reader();
    let mut read = |name: &str| reader.read(&repository, name, &root.path().join(name), "");

    let accepted = (0..100).filter(|_| read("heavy").is_ok()).count();
    assert!((2..10).contains(&accepted), "{accepted}");
    read("modest").unwrap();
}

#[test]
fn a_wrong_value_names_its_line() {
    for (text, expected) in [
        ("paused: false\nkeepResources: maybe\n", "fleet.yaml:2: keepResources: must be true or false"),
        (
            "targets:\n- doNotDeploy: true\n  clusterSelector: {env: lab}\n",
            "fleet.yaml:3: unknown key \"env\" in a selector",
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
