//! Slips in the Helm values of a deployed version, and the ordinary edits that look like them.

use super::tests::{CHART, PROD, assert_refused, update};

const DEFAULTS: &str = "\
size: 1
image: {tag: old}
resources: {}
ingress: {enabled: false, hosts: [{host: x, path: /}]}
env: {DB_HOST: a}
nodeSelector: {disk: ssd}
ports: {http: {port: 80}}
routes: []
extraRoutes: []
";

const TEMPLATE: &str = "\
{{ .Values.size }} {{ .Values.image.tag }} {{ toYaml .Values.resources }}
{{- range $name, $it := .Values.ports }} {{ $it.port }} {{ end }}
{{- range .Values.routes }} {{ .prefix }} {{ end }}
";

const VALUES: &str = "\
size: 50
image:
  tag: new
resources:
  limits:
    memory: 1Gi
ingress:
  enabled: true
  hosts:
  - host: a.test
    path: /x
sub:
  replicas: 5
second:
  replicas: 6
packed:
  zone: north
env:
  DB_HOST: b
nodeSelector:
  disk: hdd
ports:
  http:
    port: 81
routes:
- prefix: /a
";

fn update_files(before: [&str; 2], after: [&str; 2]) -> Result<(), String> {
    let chart =
        format!("{}dependencies: [{{name: sub}}, {{name: sub, alias: second}}, {{name: packed}}]", CHART.1);
    let files = |[fleet, values]: [&str; 2]| {
        [
            ("fleet.yaml", fleet.to_owned()),
            ("site/values.yaml", values.into()),
            ("Chart.yaml", chart.clone()),
            ("values.yaml", DEFAULTS.into()),
            ("templates/a.yaml", TEMPLATE.into()),
            ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}".into()),
            ("charts/sub/values.yaml", "replicas: 1".into()),
            ("charts/packed-1.0.0.tgz", "not looked into".into()),
        ]
    };
    let [before, after] = [before, after].map(files);
    let [before, after] =
        [&before, &after].map(|all| all.each_ref().map(|(name, text)| (*name, text.as_str())));
    update(&before, &after)
}

/// Makes the edit in the bundle's own values, in a customization's and in a values file. Each outcome comes with
/// its file, and the number of lines that precede the values there.
fn edit(from: &str, to: &str) -> [(Result<(), String>, &'static str, usize); 3] {
    assert!(VALUES.contains(from), "{from}");
    let edited = VALUES.replacen(from, to, 1);
    let inline = |head: &str, indent: &str| {
        let fleet = |values: &str| {
            head.to_owned() + &String::from_iter(values.lines().map(|line| format!("{indent}{line}\n")))
        };
        (update_files([&fleet(VALUES), ""], [&fleet(&edited), ""]), "fleet.yaml", head.lines().count())
    };
    let fleet = "helm: {valuesFiles: [site/values.yaml]}";

    [
        inline("helm:\n  values:\n", "    "),
        inline(&format!("{PROD}  helm:\n    values:\n"), "      "),
        (update_files([fleet, VALUES], [fleet, &edited]), "site/values.yaml", 0),
    ]
}

#[test]
fn a_deployed_value_that_slips_is_refused_with_its_file_and_line() {
    for (from, to, line, expected) in [
        ("size", "szie", Some(1), "helm.values.size is gone"),
        ("replicas: 5", "replcas: 5", Some(13), "helm.values.sub.replicas is gone"),
        ("replicas: 6", "replcas: 6", Some(15), "helm.values.second.replicas is gone"),
        ("sub:", "sbu:", Some(13), "helm.values.sub.replicas is gone"),
        ("  replicas: 5", "replicas: 5", Some(13), "helm.values.sub.replicas is gone"),
        ("packed:", "pakced:", Some(17), "helm.values.packed.zone is gone"),
        ("image:\n  tag", "image.tag", Some(2), "helm.values.image.tag is gone"),
        ("tag: new", "tag:new", Some(2), "a colon and a space"),
        ("size: 50", "size:", Some(1), "it has lost its value"),
        ("  tag: new", "  # tag: new", Some(2), "it has lost its value"),
        ("resources:", "  resources:", Some(6), "resources.limits.memory is gone"),
        ("  limits:", "limits:", Some(6), "resources.limits.memory is gone"),
        ("    memory", "  memory", None, "resources.limits.memory is gone"),
        ("limits", "lmiits", None, "resources.limits.memory is gone"),
        ("    memory", "  - memory", None, "resources.limits.memory is gone"),
        ("ingress:", "  ingress:", None, "ingress.enabled is gone"),
        ("- host", "- hsot", Some(10), "ingress.hosts[0].host is gone"),
        ("    path", "  path", Some(11), "ingress.hosts[0].path is gone"),
        ("prefix", "prefx", None, "routes[0].prefix is gone"),
    ] {
        for (outcome, file, above) in edit(from, to) {
            if let Some(line) = line {
                assert_refused(outcome.clone(), &format!("{file}:{}: helm.values.", above + line));
            }
            assert_refused(outcome, expected);
        }
    }
}

#[test]
fn ordinary_edits_of_values_deploy() {
    for (from, to) in [
        ("DB_HOST", "DB_HOSTS"),
        ("disk", "disks"),
        ("http", "https"),
        ("limits", "requests"),
        ("routes", "extraRoutes"),
        ("size: 50", "size: null"),
        ("size: 50", "size: 60\nsizes: 70"),
        ("size: 50", "global: {size: 50}"),
        ("size: 50\n", ""),
        ("zone", "zones"),
        ("  limits:\n    memory: 1Gi\n", ""),
        ("  limits:\n    memory: 1Gi\n", "  memory: 1Gi\n"),
        ("  - host: a.test\n", "  - host: b.test\n  - host: a.test\n"),
    ] {
        for (outcome, file, _) in edit(from, to) {
            assert_eq!(outcome, Ok(()), "{to} in {file}");
        }
    }
}
