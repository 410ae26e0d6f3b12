{{- $v := .Values }}
{{- $image := printf "%s/%s:%s" $v.operator.repository $v.operator.image .Chart.AppVersion }}
{{- include "lab.deployment" (list . "gpu-operator" $image (pick $v.operator "priorityClassName" "tolerations" "nodeSelector" "affinity") (dict "nvidia.com/gpu-driver-upgrade-drain.skip" "true")) }}
{{- if $v.operator.upgradeCRD }}
{{- include "lab.hook" (list . "gpu-operator-upgrade-crd" "pre-upgrade" $v.operator.tolerations $image) }}
{{- end }}
{{- $policy := or (not (hasKey $v "clusterPolicy")) $v.clusterPolicy.deployCR }}
{{- $dra := and (hasKey $v "gpuCluster") $v.gpuCluster.deployCR }}
{{- if and $policy $dra }}{{ fail "a ClusterPolicy and a GPUCluster cannot be deployed together" }}{{ end }}
{{- if and $dra $v.driver.enabled (not $v.driver.nvidiaDriverCRD.enabled) }}{{ fail "a GPUCluster's driver needs the NVIDIADriver kind" }}{{ end }}
{{- if and $v.cdi.nriPluginEnabled (not (and $v.cdi.enabled $v.toolkit.enabled)) }}{{ fail "the NRI plugin needs CDI and the toolkit" }}{{ end }}
{{- $spec := omit (deepCopy $v.AsMap) "node-feature-discovery" }}
{{- range $component := list $spec.validator $spec.nodeStatusExporter }}{{ $_ := set $component "version" $.Chart.AppVersion }}{{ end }}
{{- $_ := set $spec.driver "useNvidiaDriverCRD" $v.driver.nvidiaDriverCRD.enabled }}
{{- $_ := set $spec.driver "version" (toString $v.driver.version) }}
{{- $_ := set $spec.driver.upgradePolicy "podDeletion" $v.driver.upgradePolicy.gpuPodDeletion }}
{{- $_ := set $spec "operator" (pick $v.operator "runtimeClass" "use_ocp_driver_toolkit") }}
{{- range $component := list $spec.devicePlugin $spec.migManager $spec.dcgmExporter }}
{{- with $component.config }}
{{- if and .create .data }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .name }}, namespace: {{ $.Release.Namespace }}}
data: {{ kindIs "map" .data | ternary .data (dict "dcgm-metrics.csv" .data) | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- if $policy }}
---
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
spec: {{ include "lab.spec" (list . "ClusterPolicy" $spec) }}
{{- end }}
{{- if and $v.driver.enabled $v.driver.nvidiaDriverCRD.enabled $v.driver.nvidiaDriverCRD.deployDefaultCR }}
{{- $driver := merge (dict "default" true "tolerations" $v.daemonsets.tolerations) (pick $v.driver.nvidiaDriverCRD "driverType" "nodeSelector") $spec.driver }}
---
apiVersion: nvidia.com/v1alpha1
kind: NVIDIADriver
metadata:
  name: default
spec: {{ include "lab.spec" (list . "NVIDIADriver" $driver) }}
{{- end }}
{{- if $dra }}
---
apiVersion: nvidia.com/v1alpha1
kind: GPUCluster
metadata:
  name: gpu-cluster
spec: {{ include "lab.spec" (list . "GPUCluster" (pick $spec "draDriver" "dcgm" "dcgmExporter" "daemonsets" "hostPaths")) }}
{{- end }}
{{- range $v.extraObjects }}
---
{{ toJson . }}
{{- end }}
