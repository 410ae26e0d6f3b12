{{- include "lab.definitions" . }}
{{- $manager := .Values.controllerManager }}
{{- $labels := dict "app.kubernetes.io/name" "kueue" "app.kubernetes.io/instance" .Release.Name }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config}
data: {controller_manager_config.yaml: {{ .Values.managerConfig.controllerManagerConfigYaml | toJson }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kueue-controller-manager
  labels: {{ merge (dict "app.kubernetes.io/component" "controller") $labels | toJson }}
spec:
  replicas: {{ $manager.replicas }}
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      priorityClassName: {{ $manager.manager.priorityClassName | toJson }}
      containers: [{name: manager, image: "{{ $manager.manager.image.repository }}:{{ $manager.manager.image.tag }}"}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta2.visibility.kueue.x-k8s.io}
spec:
  group: visibility.kueue.x-k8s.io
  version: v1beta2
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {name: kueue-visibility-server, namespace: {{ .Release.Namespace }}}
{{- /* In place of the pod webhook, which gates each pod that names a queue. Policies run in any order, so it may need a second turn. */}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: kueue-gates}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {matchExpressions: [{key: accel.fleet/team, operator: Exists}]}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: unowned, expression: "!has(object.metadata.ownerReferences)"}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !('kueue.x-k8s.io/queue-name' in object.metadata.?labels.orValue({})) ? [] :
          [JSONPatch{op: 'add', path: '/spec/schedulingGates',
          value: [{'name': 'kueue.x-k8s.io/admission'}, {'name': 'kueue.x-k8s.io/topology'}]}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: kueue-gates}
spec: {policyName: kueue-gates}
