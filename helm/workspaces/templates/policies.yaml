{{- define "workspaces.peer" -}}
{podSelector: {matchLabels: {{ include "workspaces.selector" (dict "root" (first .) "role" (last .)) | fromYaml | toJson }}}}
{{- end -}}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $outside := $policy.egress }}
{{- /* For each role: the roles that it calls, and its rules for what is outside the release. */}}
{{- $calls := dict }}
{{- $egress := dict }}
{{- if eq .Values.mode "single" }}
  {{- $egress = dict "serve" (concat $outside.database $outside.blobs $outside.webhooks) }}
{{- else if eq .Values.mode "fleet" }}
  {{- $calls = dict "proxy" (list "control" "git") "control" (list "git") }}
  {{- $egress = dict "control" $outside.database "proxy" $outside.database }}
  {{- $_ := set $egress "git" (concat $outside.database $outside.blobs $outside.webhooks) }}
  {{- $_ := set $egress "parser" (concat $outside.database $outside.blobs) }}
{{- end }}
{{- if .Values.sandbox.enabled }}
  {{- $_ := set $egress "sandbox" .Values.sandbox.egress }}
  {{- if ne .Values.mode "none" }}{{ $_ := set $calls "sandbox" (list (include "workspaces.publicRole" .)) }}{{ end }}
{{- end }}

{{- range $role, $rules := $egress }}
{{- $own := dict "root" $ "role" $role "name" (print (include "workspaces.name" $) "-" $role) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "workspaces.metadata" $own | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "workspaces.selector" $own | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if has $role (list "serve" "proxy") }}
    - {ports: [{port: 7420}], from: {{ toJson $policy.clients }}}
    {{- end }}
    {{- range $caller, $called := $calls }}
    {{- if has $role $called }}
    - {ports: [{port: 7420}], from: [{{ include "workspaces.peer" (list $ $caller) }}]}
    {{- end }}
    {{- end }}
    {{- with $policy.monitoring }}
    - {ports: [{port: {{ ternary 7421 7420 (eq $role "sandbox") }}}], from: {{ toJson . }}}
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range get $calls $role | default list }}
    - {ports: [{port: 7420}], to: [{{ include "workspaces.peer" (list $ .) }}]}
    {{- end }}
    {{- range uniq $rules }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
