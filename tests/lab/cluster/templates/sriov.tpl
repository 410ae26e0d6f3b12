{{- include "lab.deployment" (list . "sriov-network-operator" .Values.images.operator dict) }}
