{{/* The part of a value that a tree of fields knows, without empty texts. Arguments: value, tree. */}}
{{- define "lab.known" -}}
{{- $value := index . 0 }}{{ $tree := index . 1 }}
{{- if kindIs "map" $value }}
  {{- $kept := dict }}
  {{- range $key, $child := $value }}
    {{- if not $tree }}
      {{- $_ := set $kept $key $child }}
    {{- else if and (hasKey $tree $key) (not (has (toJson $child) (list "\"\"" "null"))) }}
      {{- $_ := set $kept $key (include "lab.known" (list $child (get $tree $key)) | fromJson).value }}
    {{- end }}
  {{- end }}
  {{- toJson (dict "value" $kept) }}
{{- else }}
  {{- toJson (dict "value" $value) }}
{{- end }}
{{- end }}

{{/* A custom resource's spec from values. Arguments: root, kind, values. */}}
{{- define "lab.spec" -}}
{{- $tree := get ((index . 0).Files.Get "fields.json" | fromJson) (index . 1) }}
{{- (include "lab.known" (list (index . 2) $tree) | fromJson).value | toJson }}
{{- end }}

{{/* Arguments: root, name, image, extra fields of the pod, and optionally extra labels of the pod. */}}
{{- define "lab.deployment" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ index . 1 }}
  namespace: {{ (index . 0).Release.Namespace }}
  labels:
    app.kubernetes.io/name: {{ (index . 0).Chart.Name }}
    app.kubernetes.io/instance: {{ (index . 0).Release.Name }}
    helm.sh/chart: {{ (index . 0).Chart.Name }}-{{ (index . 0).Chart.Version }}
spec:
  replicas: 1
  selector: {matchLabels: {app: {{ index . 1 }}}}
  template:
    metadata: {labels: {{ merge (dict "app" (index . 1)) (slice . 4 | first | default dict) | toJson }}}
    spec: {{ merge (dict "containers" (list (dict "name" "manager" "image" (index . 2)))) (index . 3) | toJson }}
{{- end }}

{{/* Arguments: root, name, hook, tolerations, image. */}}
{{- define "lab.hook" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ index . 1 }}
  namespace: {{ (index . 0).Release.Namespace }}
  annotations:
    helm.sh/hook: {{ index . 2 }}
    helm.sh/hook-delete-policy: hook-succeeded,before-hook-creation
spec:
  template:
    spec:
      restartPolicy: OnFailure
      tolerations: {{ index . 3 | toJson }}
      containers: [{name: hook, image: {{ index . 4 | quote }}, command: ["true"]}]
{{- end }}

{{- define "lab.definitions" }}
{{- range $path, $_ := .Files.Glob "definitions/*" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
