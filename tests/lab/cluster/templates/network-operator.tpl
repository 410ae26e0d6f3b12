{{- $image := printf "%s/%s:%s" .Values.operator.repository .Values.operator.image .Chart.AppVersion }}
{{- include "lab.deployment" (list . "network-operator" $image (pick .Values.operator "tolerations" "nodeSelector" "affinity") (dict "nvidia.com/ofed-driver-upgrade-drain.skip" "true")) }}
{{- if .Values.nfd.deployNodeFeatureRules }}
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: nvidia-nics-rules
spec:
  rules:
    - name: nics
      labels: {pci-15b3.present: "true"}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["15b3"]}
            class: {op: In, value: ["0200", "0207"]}
{{- end }}
