{{- /* Not in crds/, since Helm never upgrades those. Deleting a CRD deletes its objects, so uninstalling keeps them. */}}
{{- range $path, $_ := .Files.Glob "manifests/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
