//! `pinnace render`, and through it the renderer that agents use.

use crate::charts::*;
use crate::fixture::*;
use crate::origin::Origin;

fn render(files: &[(&str, &str)], flags: &str) -> anyhow::Result<Output> {
    pinnace(folder(files).path(), &format!("render {flags}"), "")
}

/// Renders files that no reading of a directory has seen to.
fn render_bundle(files: &[(&str, &str)]) -> anyhow::Result<Output> {
    let resources =
        Value::from_iter(files.iter().map(|(name, content)| json!({"name": name, "content": content})));
    pinnace(
        folder(&[]).path(),
        "render --bundle-file -",
        &resource("Bundle", "app", json!({}), json!({"resources": resources})),
    )
}

#[test]
fn each_example_style_gives_production_its_three_replicas() {
    for style in ["overlays", "kustomize", "helm", "helm-kustomize"] {
        for (env, replicas) in [("prod", 3), ("dev", 1)] {
            let output = pinnace(&repository().join("examples"), &format!("render {style} -l env={env}"), "");
            assert!(!output.as_ref().unwrap().stderr.contains("warning"), "{output:?}");
            assert_eq!(objects(output)[0]["spec"]["replicas"], replicas, "{style}");
        }
    }
}

#[test]
fn it_says_what_matched_and_takes_a_cluster_resource() {
    let fleet = "helm: {values: {v: '${ .ClusterValues.size }-${ .ClusterAnnotations.note }-${ .ClusterLabels.env }'}}\n\
        targetCustomizations:\n- {name: lab, clusterGroup: lab, doNotDeploy: true}\n- {name: oslo, clusterName: oslo, namespace: north}";
    let directory = folder(&[
        CHART,
        ("fleet.yaml", fleet),
        ("templates/a.yaml", &showing("{{ .Release.Name }} {{ .Values.v }}")),
    ]);
    let metadata = json!({"name": "c1", "annotations": {"note": "b"}, "labels": {"management.cattle.io/cluster-display-name": "oslo"}});
    let cluster =
        json!({"kind": "Cluster", "metadata": metadata, "spec": {"templateValues": {"size": 2}}}).to_string();
    let render = |flags: &str| {
        pinnace(directory.path(), &format!("render --name shop --cluster-file - {flags}"), &cluster)
    };

    let output = render("-l env=c");
    assert_eq!(output.as_ref().unwrap().stderr, "the customization \"oslo\" matched\n");
    let expected = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "seen", "namespace": "north"}, "data": {"key": "shop 2-b-c"}});
    assert_eq!(objects(output), [expected]);
    assert_has(&refused(render("")), &[".ClusterLabels.env"]);
    let vetoed = render("--cluster-group lab").unwrap();
    assert_has(&vetoed.stderr, &["\"lab\" matched and sets doNotDeploy"]);
    assert_eq!(vetoed.ok().unwrap(), "");
}

#[test]
fn crds_come_only_from_enabled_subcharts_and_hooks_only_when_asked_for() {
    let own = "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: on1, version: 1.0.0}, {name: off1, version: 1.0.0, condition: off1.enabled}]}";
    let hooks = job("before", "helm.sh/hook: pre-install", "")
        + &job("test", "helm.sh/hook: test", "")
        + &config_map("plain", "1");
    let files = [
        ("Chart.yaml", own),
        ("fleet.yaml", "helm: {values: {off1: {enabled: false}}}"),
        ("templates/crds/a.yaml", &hooks),
        ("charts/on1/Chart.yaml", &CHART.1.replace("app", "on1")),
        ("charts/on1/crds/a.yaml", &(widget_crd("a.test") + &widget_crd("b.test"))),
        (
            "charts/on1/crds/kustomization.yaml",
            "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}",
        ),
        ("charts/off1/Chart.yaml", &CHART.1.replace("app", "off1")),
        ("charts/off1/crds/a.yaml", &widget_crd("c.test")),
    ];
    assert_eq!(names(&objects(render(&files, ""))), ["widgets.a.test", "widgets.b.test", "plain"]);
    assert_eq!(names(&objects(render(&files, "--hooks")))[3..], ["before"]);
}

#[test]
fn helm_renders_the_templates_folder_of_raw_manifests_and_nothing_else() {
    let files = [
        ("a.yaml", config_map("raw", "{{ as is }}")),
        ("templates/b.yaml", showing("{{ .Release.Namespace }}")),
    ];
    let rendered = objects(render(&files.each_ref().map(|(name, text)| (*name, text.as_str())), ""));
    assert_eq!([&rendered[0]["data"]["key"], &rendered[1]["data"]["key"]], ["{{ as is }}", "default"]);
}

#[test]
fn a_block_of_text_that_ends_a_template_keeps_its_line_breaks() {
    let kept = showing("text\n").replace("|-", "|+");
    let files = [
        CHART,
        ("templates/a.yaml", &kept),
        ("templates/b.yaml", &showing("text").replace("|-", "|").replace("seen", "z")),
    ];
    let (directory, mut helm) = (folder(&files), command("helm").unwrap());
    let data = |objects: Vec<Value>| Value::from_iter(objects.iter().map(|object| object["data"].clone()));
    let expected = data(objects(run(helm.arg("template").arg(directory.path()), "")));
    assert!(expected[0]["key"].as_str().unwrap().ends_with("\n\n"));
    assert_eq!(data(objects(render(&files, ""))), expected);
}

#[test]
fn helms_own_checks_can_be_switched_off() {
    let with = |helm: &str, template: &str| {
        let schema = r#"{"properties": {"size": {"type": "integer"}}}"#;
        render(
            &[
                CHART,
                ("fleet.yaml", &format!("helm: {{{helm}}}")),
                ("values.schema.json", schema),
                ("templates/a.yaml", &showing(template)),
            ],
            "",
        )
    };
    assert_has(&refused(with("values: {size: big}", "x")), &["/size", "want integer"]);
    assert_eq!(
        objects(with("values: {size: big}, skipSchemaValidation: true", "{{ .Values.size }}"))[0]["data"]["key"],
        "big"
    );
    let address = r#"at {{ getHostByName "127.0.0.1" }}."#;
    assert_eq!(objects(with("", address))[0]["data"]["key"], "at 127.0.0.1.");
    assert_eq!(objects(with("disableDNS: true", address))[0]["data"]["key"], "at .");
}

#[test]
fn strategic_patches_merge_as_kubectl_merges_them() {
    let container = |name: &str| json!({"name": name, "args": ["a"], "env": [{"name": "A"}, {"name": "B"}, {"name": "C"}], "ports": [{"containerPort": 80}]});
    let pod = json!({"containers": [container("one"), container("two")], "tolerations": [{"key": "a"}], "volumes": [{"name": "v", "emptyDir": {}}]});
    let metadata =
        json!({"name": "x", "namespace": "n", "finalizers": ["a", "b"], "labels": {"a": "1", "b": "1"}});
    let base = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}).to_string();
    let in_two = |key: &str, value: Value| json!({"spec": {"containers": [{"name": "two", key: value}]}});
    for patch in [
        in_two("env", json!([{"name": "N"}, {"name": "B", "value": "2"}, {"name": "M"}])),
        in_two("env", json!([{"name": "C"}, {"name": "A", "$patch": "delete"}])),
        in_two("env", json!([{"name": "N"}, {"$patch": "replace"}])),
        in_two("ports", json!([{"containerPort": 80, "name": "web"}, {"containerPort": 81}])),
        in_two("args", json!(["b"])),
        json!({"spec": {"tolerations": [{"key": "b"}], "containers": [{"name": "new"}]}}),
        json!({"spec": {"volumes": [{"name": "v", "$retainKeys": ["name", "secret"], "secret": {"secretName": "s"}}]}}),
        json!({"spec": {"$setElementOrder/containers": [{"name": "two"}, {"name": "one"}]}}),
        json!({"metadata": {"labels": {"a": null}, "finalizers": ["c"]}}),
        json!({"metadata": {"labels": {"$patch": "replace", "c": "1"}, "$deleteFromPrimitiveList/finalizers": ["a"]}}),
    ] {
        let mut kubectl = command("kubectl").unwrap();
        let expected = objects(run(
            kubectl.args(["patch", "--local", "-f", "-", "-o", "json", "-p", &patch.to_string()]),
            &base,
        ));
        let files = [
            ("fleet.yaml", "yaml: {overlays: [x]}"),
            ("a.json", &base),
            ("overlays/x/a_patch.json", &patch.to_string()),
        ];
        assert_eq!(objects(render(&files, "")), expected, "{patch}");
    }
}

#[test]
fn charts_and_kustomizations_as_windows_saves_them_render_like_clean_ones() {
    let files = [
        ("fleet.yaml", "helm:\n  valuesFiles:\n  - more.yaml\n"),
        ("more.yaml", "b: Zoë\n"),
        ("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"),
        ("values.yaml", "a: |\n  one\n  two\n"),
        ("templates/a.yaml", &showing("{{ .Values | toJson }}")),
        ("kustomization.yaml", "resources:\n- b.yaml\npatches:\n- path: patch.yaml\n"),
        ("b.yaml", &config_map("b", "1")),
        ("patch.yaml", &config_map("b", "2")),
    ];
    let clean = objects(render(&files, "--name app"));
    assert_eq!(
        [&clean[0]["data"]["key"], &clean[1]["data"]["key"]],
        ["2", r#"{"a":"one\ntwo\n","b":"Zoë"}"#]
    );
    for is_wide in [false, true] {
        let directory = folder(&files);
        for (name, text) in files {
            let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let bytes = if is_wide {
                saved.encode_utf16().flat_map(u16::to_le_bytes).collect()
            } else {
                saved.into_bytes()
            };
            std::fs::write(directory.path().join(name), bytes).unwrap();
        }
        assert_eq!(objects(pinnace(directory.path(), "render --name app", "")), clean);
    }
}

#[test]
fn kustomize_reads_and_fetches_nothing_outside_the_bundle() {
    let (origin, outside) = (
        Origin::start(),
        folder(&[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &config_map("leaked", "1"))]),
    );
    let (url, outside) = (format!("{}/a.yaml", origin.url), outside.path().display().to_string());
    let plugin = |path: &str| {
        format!("{{apiVersion: builtin, kind: PatchTransformer, metadata: {{name: p}}, path: '{path}'}}")
    };
    let rewrite = format!(
        "resources: [p.yaml]\npatches: [{{target: {{name: p}}, patch: '- {{op: replace, path: /path, value: \"{url}\"}}'}}]"
    );
    for (kustomization, expected) in [
        (format!("resources: ['{url}']"), "is remote"),
        (format!("Re\u{17f}ources: ['{}']", url.replace("http", "HTTP")), "is remote"),
        (format!("bases: ['{outside}']"), "leads out"),
        (format!("components: ['../../../../../..{outside}']"), "leads out"),
        (format!("patches: [{{path: '{url}'}}]"), "is remote"),
        (format!("openapi: {{path: '{url}'}}"), "is remote"),
        (format!("configMapGenerator: [{{name: a, files: ['key={url}']}}]"), "is remote"),
        (format!("configMapGenerator: [{{name: a, files: ['{{key={url}']}}]"), "is remote"),
        (format!("patches: [{{path: \"{url}#\\n\"}}]"), "is remote"),
        (format!("secretGenerator: [{{name: a, envs: ['{outside}/a.yaml']}}]"), "leads out"),
        (format!("transformers: [\"{}\"]", plugin(&url)), "is remote"),
        ("transformers: [plugin.yaml]".into(), "is remote"),
        ("transformers: [built]".into(), "is remote"),
        ("resources: [.]".into(), "in a circle"),
    ] {
        let files = [
            ("kustomization.yaml", kustomization.as_str()),
            ("plugin.yaml", &plugin(&url)),
            ("built/kustomization.yaml", &rewrite),
            ("built/p.yaml", &plugin("x")),
        ];
        assert_has(&refused(render_bundle(&files)), &[expected]);
    }
    assert_eq!(*origin.requests.lock().unwrap(), [""; 0]);

    let sound = [
        ("kustomization.yaml", "resources: ['system:a.yaml']\ntransformers: [plugin.yaml]"),
        ("plugin.yaml", &plugin("patch.yaml")),
        ("system:a.yaml", &config_map("a", "1")),
        ("patch.yaml", &config_map("a", "2")),
    ];
    assert_eq!(objects(render_bundle(&sound))[0]["data"]["key"], "2");
}

#[test]
fn a_values_schema_reads_and_fetches_nothing_outside_the_bundle() {
    let origin = Origin::start();
    write_files(origin.folder.path(), &[("never.json", "false")]);
    let (url, file) = (
        format!("{}/never.json", origin.url),
        format!("file://{}/never.json", origin.folder.path().display()),
    );
    let schema =
        json!({"$schema": url, "allOf": [{"$ref": url}, {"$ref": file}, {"$id": url, "$ref": "other.json"}]})
            .to_string();
    origin.add_chart(&[("Chart.yaml", &CHART.1.replace("app", "packed")), ("values.schema.json", &schema)]);
    let directory = folder(&[
        CHART,
        ("values.schema.json", &schema),
        ("templates/a.yaml", &showing("x")),
        ("charts/.keep", ""),
    ]);
    std::fs::copy(
        origin.folder.path().join("charts/packed-1.0.0.tgz"),
        directory.path().join("charts/packed-1.0.0.tgz"),
    )
    .unwrap();
    origin.requests.lock().unwrap().clear();
    let output = pinnace(directory.path(), "render", "");
    assert_has(
        &output.as_ref().unwrap().stderr,
        &["warning: values.schema.json: it refers to", "packed-1.0.0.unpacked/values.schema.json"],
    );
    assert_eq!(names(&objects(output)), ["seen"]);
    assert_eq!(*origin.requests.lock().unwrap(), [""; 0]);
}

#[test]
fn a_runaway_chart_and_a_missing_tool_are_named() {
    let endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}";
    assert_has(
        &refused(render(&[CHART, ("templates/a.yaml", endless)], "--render-timeout 1s")),
        &["helm did not finish within 1s"],
    );
    let greedy = "{{ repeat 3000000000 \"x\" | len }}";
    assert_has(&refused(render(&[CHART, ("templates/a.yaml", greedy)], "")), &["memory"]);
    let directory = folder(&[CHART]);
    let toolless = run(command("pinnace").unwrap().env("PATH", "").arg("render").arg(directory.path()), "");
    assert_has(&refused(toolless), &["this bundle needs helm 4, and there is none on the PATH"]);
}

#[test]
fn binary_files_arrive_whole_up_to_the_limits() {
    let directory = folder(&[
        ("fleet.yaml", "helm: {chart: c}"),
        ("c/Chart.yaml", CHART.1),
        ("c/templates/a.yaml", &showing(r#"{{ .Files.Get "logo" | b64enc }}"#)),
    ]);
    std::fs::write(directory.path().join("c/logo"), [0xff, 0xfe, 0, b'\r', b'\n']).unwrap();
    let large = std::fs::File::create(directory.path().join("large")).unwrap();
    large.set_len(101 << 20).unwrap();
    let bundle = pinnace(directory.path(), "apply app -o -", "").unwrap().ok().unwrap();
    assert_eq!(
        objects(pinnace(directory.path(), "render --bundle-file -", &bundle))[0]["data"]["key"],
        "//4ADQo="
    );

    let mut twice = pinnace_yaml::read_one(bundle.as_bytes()).unwrap().0;
    let mut again = twice["spec"]["resources"][3].clone();
    again["name"] = "again".into();
    twice["spec"]["resources"].as_array_mut().unwrap().push(again);
    assert_has(
        &refused(pinnace(directory.path(), "render --bundle-file -", &twice.to_string())),
        &["unpack to more than 128 MiB"],
    );
    large.set_len(129 << 20).unwrap();
    assert_has(
        &refused(pinnace(directory.path(), "render", "")),
        &["large: with this file the bundle exceeds 128 MiB"],
    );
    let many = Vec::from_iter((0..50_001).map(|index| index.to_string()));
    assert_has(
        &refused(render_bundle(&Vec::from_iter(many.iter().map(|name| (name.as_str(), ""))))),
        &["at most 50000 files"],
    );
}

#[test]
fn a_bundle_whose_values_fleet_stores_elsewhere_is_refused() {
    let bundle = resource("Bundle", "app", json!({}), json!({"valuesHash": "abc"}));
    for output in [
        pinnace(folder(&[]).path(), "render --bundle-file -", &bundle),
        Hub::new("").admin.attempt("create --validate=false -f -", &bundle),
    ] {
        assert_has(&refused(output), &["spec.valuesHash says that part of this Bundle is stored elsewhere"]);
    }
}

#[test]
fn slips_in_and_beside_a_chart_are_named() {
    let hook = job("j", "helm.sh/hook: crd-install", "");
    let files = [
        ("fleet.yaml", "helm: {chart: c}"),
        ("values.yaml", "a: 1"),
        ("c/Chart.yaml", CHART.1),
        ("c/templates/a.yaml", &hook),
    ];
    assert_has(
        &render(&files, "").unwrap().stderr,
        &["Helm has no hook crd-install", "values.yaml: it is not deployed"],
    );
    let misspelt = hook.replace("crd-install", "pre-instal");
    for files in [vec![CHART, ("templates/a.yaml", &misspelt)], vec![("a.yaml", &misspelt)]] {
        assert_has(&refused(render(&files, "")), &[r#"no hook "pre-instal"; did you mean "pre-install"?"#]);
    }
    assert_has(
        &refused(render(&[("Chart.yml", CHART.1), ("templates/a.yaml", &showing("{{ 1 }}"))], "")),
        &["must be named Chart.yaml"],
    );
}

#[test]
fn given_values_stand_in_for_values_from() {
    let fleet = "helm: {values: {a: 1, b: 1}, valuesFrom: [{secretKeyRef: {name: s}}]}";
    let files = [
        CHART,
        ("fleet.yaml", fleet),
        ("more", "b: 2"),
        ("templates/a.yaml", &showing("{{ toJson .Values }}")),
    ];
    assert_eq!(objects(render(&files, "--values more"))[0]["data"]["key"], r#"{"a":1,"b":2}"#);
}

#[test]
fn what_has_no_effect_is_said() {
    let fleet = "kustomize: {dir: typo}\nyaml: {overlays: [absent]}\nresources: []\ndownstreamResources: [{kind: Secret, name: a}]\n\
        namespaceLabels: {team: shop}\nhelm:\n  valuesFrom: [{secretKeyRef: {name: a}}]";
    let output = render(&[("fleet.yaml", fleet), ("a.yaml", &config_map("a", "1"))], "");
    let expected = [
        "typo/kustomization.yaml: there is no such file",
        "overlays/absent: there is no such overlay",
        "fleet.yaml:3: resources is not supported yet",
        "downstreamResources is not supported",
        "valuesFrom is read on the cluster",
    ];
    assert_has(&output.as_ref().unwrap().stderr, &expected);
    assert_eq!(names(&objects(output)), ["a"]);
}
