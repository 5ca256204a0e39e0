{{- define "sidekey.dnsRule" -}}
- to: {{ toJson .Values.networkPolicy.dns }}
  ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
{{- end }}

{{- $policy := .Values.networkPolicy }}
{{- $namespaces := $policy.clientNamespaces | default (list .Release.Namespace) }}
{{- if $policy.enabled }}
{{- /* To Kubernetes, an empty list of peers means everyone. */}}
{{- if not $policy.dns }}{{ fail "networkPolicy.dns must name the resolvers" }}{{ end }}
{{- /* Not a default in values.yaml, which Helm would add to the user's labels, so that fewer pods match. */}}
{{- $clients := dict "matchLabels" ($policy.clientLabels | default (dict "sidekey/client" "true")) }}
{{- if $policy.wholeNamespaces }}
{{- if has .Release.Namespace $namespaces }}
{{- fail "networkPolicy.wholeNamespaces would shut sidekey in too; set clientNamespaces to other namespaces than its own" }}
{{- end }}
{{- $clients = dict }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sidekey.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sidekey.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{ port: 6280 }]
      from:
        - namespaceSelector:
            matchExpressions:
              - { key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $namespaces }} }
          podSelector: {{ toJson $clients }}
        {{- with $policy.callers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with $policy.scrapers }}
    - ports: [{ port: 6281 }]
      from: {{ toJson . }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- include "sidekey.dnsRule" $ | nindent 4 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- range $namespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sidekey.name" $ }}-clients
  namespace: {{ quote . }}
  labels:
    {{- include "sidekey.labels" $ | nindent 4 }}
spec:
  podSelector: {{ toJson $clients }}
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 6280 }]
      to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels:
              {{- include "sidekey.selector" $ | nindent 14 }}
    {{- include "sidekey.dnsRule" $ | nindent 4 }}
    {{- with $policy.clientEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
