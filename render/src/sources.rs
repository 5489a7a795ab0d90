//! Checks the files that a render uses, as far as that needs no tool. So `pinnace apply` sees the findings too.

use pinnace_crds::{BundleSpec, DeploymentOptions};
use pinnace_yaml::Budget;

use crate::style::{self, Style};
use crate::tree::{self, Tree};
use crate::{chart, ciphertext, kustomization, lfs, manifests, namespaces, overlays, slice, unbuilt};

/// What the templates in Helm values can read.
const CLUSTER_FACTS: [&str; 5] =
    [".ClusterName", ".ClusterNamespace", ".ClusterLabels", ".ClusterAnnotations", ".ClusterValues"];

pub(crate) fn check(
    files: &Tree,
    options: &DeploymentOptions,
    style: &Style,
    budget: &mut Budget,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    for name in slice::used_files(files, options, &BundleSpec::default()) {
        let Some(bytes) = files.get(name) else { continue };
        let is_kustomization = kustomization::is_own_file(name);

        if manifests::is_manifest_name(name) || is_kustomization || name.ends_with(".tpl") {
            warnings.extend(template_line(bytes).map(|(line, fact)| {
                format!(
                    "{name}:{line}: ${{ {fact} }} stays as this text, since only the Helm values in fleet.yaml \
                     and its valuesFiles are templated; pass it as a value to a chart or to templates/"
                )
            }));
        }

        if is_kustomization && style.kustomization.is_some() {
            kustomization::read(name, bytes, budget)?;
        } else if !style.is_raw() && manifests::is_manifest_name(name) {
            check_tool_input(name, bytes, style, budget)?;
        }
    }
    Ok(())
}

/// Looks for ciphertext, and for aliases that the tool would expand. Raw manifests are checked as they are read.
fn check_tool_input(name: &str, bytes: &[u8], style: &Style, budget: &mut Budget) -> Result<(), String> {
    let may_be_encrypted = !is_chart_data(name, style) && ciphertext::is_in(bytes);
    let may_have_aliases = bytes.contains(&b'&') && bytes.contains(&b'*');
    if !may_be_encrypted && !may_have_aliases {
        return Ok(());
    }

    let documents = match pinnace_yaml::read_within(bytes, budget) {
        Ok(documents) => documents,
        Err(error) if budget.is_exceeded() => return Err(error.in_file(name)),
        // What is not plain YAML shows in the tool's output.
        Err(_) => return Ok(()),
    };
    let is_from_sops = |value: &serde_json::Value| value["kind"].is_string() && value["sops"].is_object();
    for document in documents.iter().filter(|document| may_be_encrypted && is_from_sops(&document.value)) {
        ciphertext::check(&document.value, &format!("{name}:{}", document.line))?;
    }
    Ok(())
}

/// Whether a file is in the chart's folder, and Helm makes no object of it.
fn is_chart_data(name: &str, style: &Style) -> bool {
    let inner = style.chart.as_ref().and_then(|folder| name.strip_prefix(&tree::join(folder, "")));
    inner.is_some_and(|inner| !chart::in_own_chart(inner).starts_with("templates/"))
}

/// The first line with a `${ }` that reads a cluster's facts. A shell's `${VAR}` reads none.
fn template_line(bytes: &[u8]) -> Option<(usize, &'static str)> {
    // In UTF-16, the two characters are not neighbours.
    if !bytes.contains(&b'$') {
        return None;
    }
    let text = pinnace_yaml::decode_text(bytes).ok()?;
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with('#'));

    lines.find_map(|(number, line)| {
        let mut actions = line.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let fact =
            actions.find_map(|action| CLUSTER_FACTS.into_iter().rfind(|fact| action.contains(fact)))?;
        Some((number, fact))
    })
}

/// Whether an agent that does not announce strict rendering would get these files wrong, and show them as ready.
///
/// `files` are the ones that [`slice::used_files`] selects for `options`.
pub fn needs_strict_render(files: &Tree, options: &DeploymentOptions) -> bool {
    let folder = style::kustomization_folder(&options.kustomize.dir);
    let kustomization = kustomization::file_in(files, &folder);
    let is_raw = kustomization.is_none() && style::chart_folder(files, &options.helm).is_none();

    let has_odd_kustomization = kustomization.is_some_and(|name| !name.ends_with(".yaml"));
    let has_upper_case_ending = |name: &String| {
        manifests::is_manifest_name(name)
            && name.rsplit('.').next().is_some_and(|ending| ending.contains(char::is_uppercase))
    };

    let raw_differs = || {
        let overlays = &options.yaml.overlays;
        files.keys().any(has_upper_case_ending)
            || overlays::patch_streams(files, overlays)
            || unbuilt::find(files, overlays).is_some()
    };

    has_odd_kustomization
        || namespaces::pod_security_labels(options).next().is_some()
        || files.values().any(|bytes| ciphertext::is_in(bytes) || lfs::is_pointer(bytes))
        || is_raw && raw_differs()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn only_a_template_that_reads_a_clusters_facts_is_pointed_out() {
        let line = |text: &str| template_line(text.as_bytes());

        assert_eq!(line("a: 1\nb: x-${ .ClusterValues.store }"), Some((2, ".ClusterValues")));
        assert_eq!(line(r#"a: ${get .ClusterLabels "x"}"#), Some((1, ".ClusterLabels")));
        assert_eq!(line("a: echo ${HOME} ${A:-.} .ClusterName\n# ${ .ClusterName }"), None);
    }

    #[test]
    fn strict_rendering_is_needed_only_where_it_makes_a_difference() {
        let needs = |files: &[(&str, &str)], options: Value| {
            needs_strict_render(&tree::of(files), &from_value(options).unwrap())
        };
        let overlay = json!({"yaml": {"overlays": ["x"]}});
        let patch = ("overlays/x/a_patch.yaml", "a: 2");

        assert!(!needs(
            &[("a.yaml", "---\na: 1\n---\n"), ("B.yaml", "a: 1\n---\nb: 1"), patch],
            overlay.clone()
        ));
        assert!(!needs(&[("kustomization.yaml", "")], json!({"namespaceLabels": {"a": "b"}})));

        assert!(needs(&[("a.yaml", "a: 1\n---\nb: 1"), patch], overlay));
        assert!(needs(&[("a.yaml", "a: |\n  $ANSIBLE_VAULT;1.1;AES256\n  6231336539666234")], json!({})));
        assert!(needs(&[("a.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:a")], json!({})));
        assert!(needs(&[("DB.YAML", "")], json!({})));
        assert!(needs(&[("kustomization.yml", "")], json!({})));
        assert!(needs(&[("a.yaml", "a: ENC[AES256_GCM,data:]")], json!({})));
        assert!(needs(&[], json!({"namespaceLabels": {"pod-security.kubernetes.io/enforce": "restricted"}})));
    }
}
