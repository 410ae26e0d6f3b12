{{- if .Values.crds.enabled }}{{ include "lab.definitions" . }}{{ end }}
{{- range $part := list "controller" "webhook" }}
{{- $name := printf "cert-manager-%s" $part }}
{{- include "lab.deployment" (list $ (trimSuffix "-controller" $name) (printf "quay.io/jetstack/%s:%s" $name $.Chart.AppVersion) (pick $.Values "tolerations")) }}
{{- end }}
