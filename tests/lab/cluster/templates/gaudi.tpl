{{- /* The real chart's values are unknown. All that is documented is that it creates a basic ClusterPolicy. */}}
{{- $tag := .Chart.AppVersion }}
{{- include "lab.deployment" (list . "habana-ai-operator-controller-manager" (printf "docker.io/intel/gaudi-base-operator:%s" $tag) dict) }}
---
apiVersion: habanalabs.habana.ai/v1
kind: ClusterPolicy
metadata:
  name: {{ .Release.Name }}-basic
spec:
  bmc_monitoring: {image: {repository: docker.io/intel/gaudi-bmc-exporter, tag: {{ $tag }}}}
  device_plugin: {image: {repository: docker.io/intel/gaudi-device-plugin, tag: {{ $tag }}}}
  driver:
    driver_runner: {image: {repository: docker.io/intel/gaudi-driver-installer, tag: {{ $tag }}}}
  feature_discovery:
    runner: {image: {repository: docker.io/intel/gaudi-feature-discovery, tag: {{ $tag }}}}
  metric_exporter:
    runner: {image: {repository: docker.io/intel/gaudi-metric-exporter, tag: {{ $tag }}}}
  runtime:
    configuration: {container_engine: crio}
    runner: {image: {repository: docker.io/intel/gaudi-container-runtime, tag: {{ $tag }}}}
