{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) }}
{{- $image := printf "%s:%s" .Values.image.repository .Chart.AppVersion }}
{{- include "lab.deployment" (list . (printf "%s-master" $name) $image (merge (pick .Values "priorityClassName") (pick .Values.master "tolerations"))) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-worker-conf, namespace: {{ .Release.Namespace }}}
data:
  nfd-worker.conf: {{ .Values.worker.config | toYaml | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-worker
  namespace: {{ .Release.Namespace }}
  labels: &labels
    app.kubernetes.io/name: node-feature-discovery
    app.kubernetes.io/instance: {{ .Release.Name }}
    role: worker
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      priorityClassName: {{ .Values.priorityClassName | default "" | quote }}
      tolerations: {{ .Values.worker.tolerations | toJson }}
      nodeSelector: {{ .Values.worker.nodeSelector | toJson }}
      containers: [{name: worker, image: {{ quote $image }}, command: [nfd-worker]}]
      volumes:
        - {name: host-sys, hostPath: {path: /sys}}
        - {name: nfd-worker-conf, configMap: {name: {{ $name }}-worker-conf}}
