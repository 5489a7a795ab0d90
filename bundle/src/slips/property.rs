//! Makes one slip in a deployed repository, and checks that it is refused or takes nothing from any cluster.
//!
//! It runs the real reader, comparison, targeting and render. For a chart or a kustomization it compares what the tool
//! would be given, so that no process is started.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use pinnace_crds::{Bundle, StringMap};
use pinnace_render::kustomization::file_in;
use pinnace_render::{Release, Renderer, Tree, fill_namespaces, style, tree, usual_scope};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestCaseError, TestRunner};
use serde_json::{Value, json};

use super::tests::{Files, compare, read_directory};
use crate::Candidate;

const CASES: u32 = 1500;

const RAW: &Files<'static> = &[
    (
        "fleet.yaml",
        "\
labels:
  tier: base
defaultNamespace: shop
targetNamespace: ignored
serviceAccount: narrow
namespaceLabels:
  team: retail
keepResources: true
targetCustomizations:
- name: closed
  clusterName: bergen
  doNotDeploy: true
- name: lab
  description: The test bench
  clusterSelector:
    matchExpressions:
    - key: env
      operator: NotIn
      values: [prod]
  defaultNamespace: bench
  yaml:
    overlays: [lab, monitoring]
- name: prod
  clusterSelector:
    matchLabels:
      env: prod
      store: 0012
  yaml:
    overlays:
    - prod
correctDrift:
  enabled: true
",
    ),
    ("app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {size: small}}"),
    ("data/db.yml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {size: small}}"),
    ("overlays/prod/backup.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: backup}}"),
    ("overlays/prod/app_patch.yaml", "data: {size: large}"),
    ("overlays/lab/app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {size: tiny}}"),
    ("overlays/lab/data/db.yml", "# The lab has none.\n"),
];

const CHART: &Files<'static> = &[
    (
        "fleet.yaml",
        "\
x-common: &common
  size: 7
namespace: tills
helm:
  chart: chart
  releaseName: till
  values:
    size: 50
    image:
      tag: stable
    debug: false
  atomic: true
  valuesFiles:
  - common.yaml
  valuesFrom:
  - secretKeyRef:
      name: login
      key: db
      namespace: vault
dependsOn:
- selector:
    matchLabels:
      tier: base
rolloutStrategy:
  maxUnavailable: 1
  partitions:
  - name: everyone
    clusterSelector: {}
targetCustomizations:
- name: lab
  clusterSelector:
    matchLabels:
      env: lab
  helm:
    values: *common
- name: prod
  clusterGroup: shops
  helm:
    valuesFiles: [values/prod.yaml]
    values:
      replicas: 3
keepResources: true
",
    ),
    ("common.yaml", "image:\n  registry: mirror\nzone: north\n"),
    ("values/prod.yaml", "image:\n  pullPolicy: Always\nsize: 90\n"),
    ("chart/Chart.yaml", "{apiVersion: v2, name: till, version: 1.0.0}"),
    ("chart/values.yaml", "{size: 1, debug: true, zone: '', image: {tag: a, registry: b, pullPolicy: c}}"),
    ("chart/templates/all.yaml", "{{ .Values.replicas }}"),
];

const KUSTOMIZE: &Files<'static> = &[
    (
        "fleet.yaml",
        "\
kustomize:
  dir: base
overrideTargets:
- clusterSelector:
    matchExpressions:
    - key: closed
      operator: DoesNotExist
targetCustomizationMode: AllMatches
targetCustomizations:
- clusterGroupSelector:
    matchLabels:
      region: north
  defaultNamespace: north
- clusterSelector:
    matchLabels:
      env: prod
  kustomize:
    dir: overlays/prod
defaultNamespace: web
",
    ),
    ("base/kustomization.yaml", "resources: [web.yaml]"),
    ("base/web.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}"),
    ("overlays/prod/kustomization.yaml", "{resources: [../../base], namePrefix: prod-}"),
];

const ROOT_CHART: &Files<'static> = &[
    ("fleet.yaml", "helm:\n  values:\n    size: 5\ndefaultNamespace: cache\n"),
    ("Chart.yaml", "{apiVersion: v2, name: cache, version: 1.0.0}"),
    ("values.yaml", "{size: 1, ttl: 60}"),
    ("templates/all.yaml", "{{ .Values.size }}"),
];

/// The keys whose values name a file, a folder or some clusters. Any other value is the user's to change.
const REFERENCES: [&str; 10] = [
    "overlays",
    "dir",
    "chart",
    "valuesFiles",
    "env",
    "region",
    "clusterName",
    "clusterGroup",
    "operator",
    "values",
];

type Repository = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug)]
enum Keystroke {
    Drop,
    Add(char),
    Replace(char),
    Swap,
    Shift,
}

#[derive(Clone, Debug)]
enum Slip {
    Word(Keystroke),
    Rename(Keystroke),
    /// A key with all that is below it, or else its line alone.
    Indent {
        by: isize,
        is_whole: bool,
    },
    /// The key comes again at the end of its block, with something else.
    Repeat,
}

fn any_slip() -> impl Strategy<Value = Slip> {
    let letter = || prop::char::range('a', 'z');
    let keystroke = || {
        prop_oneof![
            Just(Keystroke::Drop),
            Just(Keystroke::Swap),
            Just(Keystroke::Shift),
            letter().prop_map(Keystroke::Add),
            letter().prop_map(Keystroke::Replace),
        ]
    };
    let indent = (prop::sample::select(vec![-6, -4, -2, -1, 1, 2, 4, 6]), any::<bool>());
    prop_oneof![
        3 => keystroke().prop_map(Slip::Word),
        3 => keystroke().prop_map(Slip::Rename),
        5 => indent.prop_map(|(by, is_whole)| Slip::Indent { by, is_whole }),
        1 => Just(Slip::Repeat),
    ]
}

fn mistype(word: &str, keystroke: Keystroke, at: Index) -> String {
    let mut letters = Vec::from_iter(word.chars());
    let at = at.index(letters.len());
    let next = (at + 1).min(letters.len() - 1);
    match keystroke {
        Keystroke::Drop => drop(letters.remove(at)),
        Keystroke::Add(letter) => letters.insert(at + 1, letter),
        Keystroke::Replace(letter) => letters[at] = letter,
        Keystroke::Swap => letters.swap(at, next),
        Keystroke::Shift if letters[at].is_uppercase() => letters[at].make_ascii_lowercase(),
        Keystroke::Shift => letters[at].make_ascii_uppercase(),
    }
    letters.into_iter().collect()
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The index after the last line that belongs to the key on this one.
fn end_of_block(lines: &[String], start: usize) -> usize {
    let depth = indentation(&lines[start]);
    let is_item = |line: &str| line.trim_start().starts_with("- ");
    let belongs = |line: &&String| {
        indentation(line) > depth || indentation(line) == depth && is_item(line) && !is_item(&lines[start])
    };
    start + 1 + lines[start + 1..].iter().take_while(belongs).count()
}

/// The line's key, and the words of its value if that is a reference.
fn words(line: &str) -> Vec<&str> {
    let line = line.trim_start_matches([' ', '-']);
    let (key, value) = line.split_once(':').unwrap_or(("", line));
    let is_reference = key.is_empty() || REFERENCES.contains(&key) && !value.contains('*');
    let value = value.split(|c: char| !c.is_alphabetic()).filter(|_| is_reference);

    // No rule knows which labels and annotations were meant.
    let key = Some(key).filter(|key| !["team", "tier"].contains(key));
    key.into_iter().chain(value).filter(|word| !word.is_empty()).collect()
}

fn make(slip: &Slip, repository: &mut Repository, [file, place, word, letter]: [Index; 4]) {
    if let Slip::Rename(keystroke) = slip {
        let names = Vec::from_iter(repository.keys().cloned());
        let parts = Vec::from_iter(file.get(&names).split('/'));
        let depth = place.index(parts.len());
        let from = parts[..=depth].join("/");
        let to = tree::join(&parts[..depth].join("/"), &mistype(parts[depth], *keystroke, letter));

        for name in names.iter().filter(|name| **name == from || name.starts_with(&format!("{from}/"))) {
            let text = repository.remove(name).unwrap();
            repository.insert(name.replacen(&from, &to, 1), text);
        }
        return;
    }

    // Each line is as likely as any other.
    let editable = repository.iter().filter(|(_, text)| text.lines().count() > 1);
    let places =
        editable.flat_map(|(name, text)| (0..text.lines().count()).map(move |line| (name.clone(), line)));
    let (name, at) = place.get(&Vec::from_iter(places)).clone();
    let mut lines = Vec::from_iter(repository[&name].lines().map(String::from));
    let line = lines[at].clone();

    match *slip {
        Slip::Word(keystroke) if !words(&line).is_empty() => {
            let word = *word.get(&words(&line));
            lines[at] = line.replacen(word, &mistype(word, keystroke, letter), 1);
        }
        Slip::Indent { by, is_whole } => {
            let end = if is_whole { end_of_block(&lines, at) } else { at + 1 };
            let by = by.max(-(indentation(&line) as isize));
            for line in &mut lines[at..end] {
                *line = " ".repeat(indentation(line).saturating_add_signed(by)) + line.trim_start();
            }
        }
        Slip::Repeat => {
            if let Some((key, _)) = line.split_once(':').filter(|(key, _)| !key.contains("- ")) {
                lines.insert(end_of_block(&lines, at), format!("{key}:"));
            }
        }
        _ => {}
    }
    repository.insert(name, lines.join("\n") + "\n");
}

fn read(repository: &Repository) -> Result<Vec<Bundle>, String> {
    let files = Vec::from_iter(repository.iter().map(|(name, text)| (name.as_str(), text.as_str())));
    read_directory(crate::tests::folder(&files).path())
}

/// What a cluster would get. An error leaves it as it is.
fn outcome(bundle: &Bundle, cluster: &Candidate<'_>) -> Result<Value, String> {
    let Some(choice) = crate::choose(&bundle.spec, cluster) else { return Ok(Value::Null) };
    let mut options = choice.options(&bundle.spec);
    let files = tree::decode(bundle.spec.resources.clone()).map_err(|error| error.to_string())?;
    let renderer = Renderer::new(files.clone(), options.clone()).map_err(|error| error.to_string())?;

    let content = if let Some(chart) = style::chart_folder(&files, &options.helm) {
        let defaults =
            files.get(&tree::join(&chart, "values.yaml")).map(|it| pinnace_yaml::read_one(it).unwrap().0);
        let templates =
            Vec::from_iter(tree::below(&files, &tree::join(&chart, "templates")).map(|(_, it)| it));
        json!([defaults, templates])
    } else if renderer.needs_tools() {
        kustomize_input(&files, &style::kustomization_folder(&options.kustomize.dir))?
    } else {
        let mut render =
            renderer.render(&Release::offline("app"), Vec::new()).map_err(|error| error.to_string())?;
        fill_namespaces(&mut render, &options, usual_scope)?;
        json!(BTreeSet::from_iter(render.objects.iter().map(|object| object.value.to_string())))
    };

    // Their effect is in the content.
    options.yaml = Default::default();
    options.kustomize = Default::default();
    let spec = &bundle.spec;
    Ok(json!({"content": content, "options": options, "order": [spec.depends_on, spec.rollout_strategy]}))
}

/// Kustomize fails on a resource that is not there.
fn kustomize_input(files: &Tree, path: &str) -> Result<Value, String> {
    let Some(name) = file_in(files, path) else {
        return files.get(path).map(|bytes| json!(bytes)).ok_or(format!("there is no {path}"));
    };
    let (mut kustomization, _) = pinnace_yaml::read_one(&files[&name]).unwrap();
    for resource in kustomization["resources"].as_array_mut().unwrap() {
        *resource = kustomize_input(files, &tree::resolve(path, resource.as_str().unwrap()).unwrap())?;
    }
    Ok(kustomization)
}

#[test]
fn one_slip_in_a_deployed_repository_is_refused_or_changes_nothing() {
    let labels = [
        json!({"env": "prod", "store": "0012"}),
        json!({"env": "prod", "store": "10"}),
        json!({"env": "lab"}),
        json!({"env": "prod", "closed": "yes"}),
        json!({"region": "north"}),
    ];
    let [oslo, molde, bench, bergen, group] =
        labels.map(|it| serde_json::from_value::<StringMap>(it).unwrap());
    let clusters = [
        Candidate { name: "oslo", labels: &oslo, groups: vec![("shops", &group)] },
        Candidate { name: "molde", labels: &molde, groups: Vec::new() },
        Candidate { name: "bench", labels: &bench, groups: Vec::new() },
        Candidate { name: "bergen", labels: &bergen, groups: Vec::new() },
    ];

    let deployed = [RAW, CHART, KUSTOMIZE, ROOT_CHART].map(|files| {
        let repository =
            Repository::from_iter(files.iter().map(|(name, text)| (name.to_string(), text.to_string())));
        let bundle = read(&repository).unwrap().remove(0);
        let outcomes = Vec::from_iter(clusters.iter().map(|cluster| outcome(&bundle, cluster).unwrap()));
        (repository, bundle, outcomes)
    });

    let accepted = Cell::new(0);
    let check = |(which, slip, places): (Index, Slip, [Index; 4])| {
        let (original, old, expected) = which.get(&deployed);
        let mut repository = original.clone();
        make(&slip, &mut repository, places);

        let Ok(bundles) = read(&repository) else { return Ok(()) };
        let fail = |harm: String| {
            let changed = repository.iter().filter(|(name, text)| original.get(*name) != Some(text));
            let changed = String::from_iter(changed.map(|(name, text)| format!("\n# {name}\n{text}")));
            Err(TestCaseError::fail(format!("{harm}{changed}")))
        };
        let [new] = bundles.as_slice() else { return fail("the bundles are others".into()) };
        if compare(old, new, &clusters).is_err() {
            return Ok(());
        }

        accepted.set(
            accepted.get()
                + u32::from(
                    repository.values().ne(original.values()) || repository.keys().ne(original.keys()),
                ),
        );
        for (cluster, expected) in clusters.iter().zip(expected) {
            if let Some(found) = outcome(new, cluster).ok().filter(|found| found != expected) {
                return fail(format!("{} had {expected}\nand gets {found}", cluster.name));
            }
        }
        Ok(())
    };

    // PROPTEST_CASES asks for a longer search.
    let cases =
        if std::env::var_os("PROPTEST_CASES").is_some() { ProptestConfig::default().cases } else { CASES };
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Default::default()
    };
    if let Err(error) = TestRunner::new(config).run(&(any::<Index>(), any_slip(), any::<[Index; 4]>()), check)
    {
        panic!("{error}");
    }

    // A manifest may have any name, so refusing everything must not pass.
    assert!(accepted.get() > cases / 20, "only {} slips were harmless", accepted.get());
}
