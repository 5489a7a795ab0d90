//! Small charts and directories for the tests, and `pinnace render` on them.

use std::path::Path;

use tempfile::TempDir;

use crate::fixture::*;

pub const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");

/// The ConfigMap `seen`, whose one key holds the output of a template.
pub fn showing(template: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: seen\ndata:\n  key: |-\n    {template}\n"
    )
}

/// `annotations` are entries of that map, and `spec` further ones with a comma after each.
pub fn job(name: &str, annotations: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}, annotations: {{{annotations}}} }}\n\
         spec: {{{spec} backoffLimit: 0, template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: app}}]}} }} }}\n"
    )
}

pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_files(folder.path(), files);
    folder
}

/// Runs the `pinnace` command in a directory.
pub fn pinnace(directory: &Path, arguments: &str, input: &str) -> anyhow::Result<Output> {
    run(command("pinnace")?.current_dir(directory).args(arguments.split_whitespace()), input)
}

/// What a render that must succeed prints.
#[track_caller]
pub fn objects(output: anyhow::Result<Output>) -> Vec<Value> {
    let documents = pinnace_yaml::read(output.unwrap().ok().unwrap().as_bytes()).unwrap();
    documents.into_iter().map(|document| document.value).collect()
}

pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}

impl Site {
    /// Applies a chart of one template, with further files.
    #[track_caller]
    pub fn publish_chart(&self, name: &str, options: &str, template: &str, more: &[(&str, &str)]) {
        self.publish_files(name, options, &[&[CHART, ("templates/all.yaml", template)], more].concat());
    }

    /// Waits for the Job's pod, and does a kubelet's part.
    #[track_caller]
    pub fn set_job(&self, name: &str, phase: &str) {
        let ended = eventually(|| {
            let uid = self.edge.get(&format!("job {name}"))?["metadata"]["uid"].take();
            let pods = format!(
                "get pods -l controller-uid={} --field-selector status.phase=Pending -o name",
                uid.as_str().unwrap()
            );
            let pod = self.edge.run(&pods)?;
            ensure!(!pod.is_empty(), "the Job {name} has no new pod");
            let ready = json!({"type": "Ready", "status": if phase == "Running" { "True" } else { "False" }});
            let status = json!({"status": {"phase": phase, "conditions": [ready]}});
            self.edge.run(&format!("patch {pod} --subresource status -p {status}"))
        });
        ended.unwrap();
    }

    /// How often the agent has applied an object of this name.
    pub fn applies(&self, path: &str) -> usize {
        self.writes()
            .iter()
            .filter(|request| request.contains(&format!("/{path}?")) && request.contains("force=true"))
            .count()
    }

    #[track_caller]
    pub fn await_seen(&self, expected: &str) {
        await_field(&self.edge, "configmap seen", "/data/key", expected);
    }
}
