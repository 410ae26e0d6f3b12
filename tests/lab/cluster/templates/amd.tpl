{{- $manager := .Values.controllerManager.manager }}
{{- $name := printf "%s-%s-controller-manager" .Release.Name .Chart.Name }}
{{- include "lab.deployment" (list . $name (printf "%s:%s" $manager.image.repository $manager.image.tag) (pick $manager "tolerations")) }}
{{- if .Values.kmm.enabled }}
{{- include "lab.deployment" (list . (printf "%s-kmm-controller" .Release.Name) "docker.io/rocm/kernel-module-management-operator" dict) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ .Release.Name }}-kmm-selfsigned-issuer, namespace: {{ .Release.Namespace }}}
spec: {selfSigned: {}}
{{- end }}
{{- if .Values.installdefaultNFDRule }}
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: amd-gpu-label-nfd-rule
spec:
  rules:
  {{- range $label, $devices := dict "amd-gpu" (list "740f" "74a1" "74a5" "75a3") "amd-gpu-mi300x" (list "74a1") "amd-vgpu" (list "74b5") }}
    - name: {{ $label }}
      labels: {feature.node.kubernetes.io/{{ $label }}: "true"}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["1002"]}
            device: {op: In, value: {{ toJson $devices }}}
  {{- end }}
{{- end }}
{{- if .Release.IsInstall | ternary .Values.crds.defaultCR.install .Values.crds.defaultCR.upgrade }}
---
apiVersion: amd.com/v1alpha1
kind: DeviceConfig
metadata:
  name: default
  annotations: {helm.sh/resource-policy: keep}
spec: {{ include "lab.spec" (list . "DeviceConfig" (pick .Values.deviceConfig.spec "selector" "driver" "devicePlugin" "metricsExporter" "draDriver")) }}
{{- end }}
