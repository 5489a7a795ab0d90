//! A chart that shows whether it was disturbed: it makes up a password, restarts its pods with that, and has hooks.

use crate::fixture::*;

/// Its values are `word`, a list `env` of variables, and `extra` for one more ConfigMap.
pub const SHOP: &[(&str, &str)] = &[
    ("Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0"),
    ("values.yaml", "word: none\nenv: []\nextra: false\nlimit: 1000000\n"),
    (
        "templates/all.yaml",
        r#"{{- $password := randAlphaNum 16 }}
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {key: {{ $password | quote }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: word}
data: {key: {{ .Values.word | quote }}, release: "{{ .Release.Revision }} {{ .Release.IsUpgrade }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum: {{ sha256sum $password | quote }} }}
    spec:
      containers:
      - name: main
        image: app:1
        env: [{{ range .Values.env }}{name: {{ . }}, value: set}, {{ end }}]
{{- if .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
{{- end }}
{{- range $name, $event := dict "installed" "pre-install" "upgraded" "post-upgrade" "deleted" "pre-delete" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook-{{ $name }}, annotations: {helm.sh/hook: {{ $event }} }}
{{- end }}
"#,
    ),
];

impl Site {
    #[track_caller]
    pub fn publish_shop(&self, name: &str, options: &str) {
        self.publish_files(name, options, SHOP);
    }

    #[track_caller]
    pub fn deploy_shop(&self, name: &str, options: &str) {
        self.publish_shop(name, options);
        self.await_ready(name);
    }

    pub fn password(&self) -> Value {
        self.edge.get("secret password").unwrap()["data"]["key"].take()
    }

    /// The objects' UIDs, and the pod template, any change of which would restart the pods.
    pub fn identities(&self) -> Vec<Value> {
        let objects = self.edge.get("secret/password configmap/word deployment/web").unwrap()["items"].take();
        objects
            .as_array()
            .unwrap()
            .iter()
            .map(|object| json!([object["metadata"]["uid"], object["spec"]["template"]]))
            .collect()
    }

    /// Those that the agent has started.
    pub fn hook_runs(&self) -> Vec<String> {
        let writes = self.writes().into_iter().filter(|write| write.starts_with("patch"));
        writes
            .filter_map(|write| Some(write.split_once("/configmaps/hook-")?.1.split('?').next()?.into()))
            .collect()
    }
}
