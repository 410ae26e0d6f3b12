{{- $manager := .Values.controllerManager.manager }}
{{- $prefix := eq .Chart.Name "nodewright" | ternary "nodewright" "skyhook" }}
{{- $env := list
  (dict "name" "COPY_DIR_ROOT" "value" $manager.env.copyDirRoot)
  (dict "name" "REAPPLY_ON_REBOOT" "value" $manager.env.reapplyOnReboot)
  (dict "name" "RUNTIME_REQUIRED_TAINT" "value" (replace "skyhook.nvidia.com" (printf "%s.nvidia.com" $prefix) $manager.env.runtimeRequiredTaint)) }}
{{- include "lab.definitions" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Chart.Name }}-controller-manager
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: {{ .Chart.Name }}, helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}}
spec:
  replicas: 1
  selector: {matchLabels: &labels {control-plane: controller-manager}}
  template:
    metadata: {labels: *labels}
    spec:
      tolerations: {{ .Values.controllerManager.tolerations | toJson }}
      containers:
        - name: manager
          image: {{ $manager.image.repository }}:{{ .Chart.AppVersion }}
          env: {{ toJson $env }}
