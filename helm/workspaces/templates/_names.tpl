{{/* At most 39 characters, so that "-parser-" and a cell's name fit in a DNS label. */}}
{{- define "workspaces.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-workspaces") (contains "workspaces" .Release.Name) -}}
{{- if gt (len $name) 39 -}}
{{- $name = printf "%s-%s" (trunc 30 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* These take the root, a role, and perhaps a cell. */}}
{{- define "workspaces.selector" -}}
app.kubernetes.io/name: workspaces
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .role }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- with .cell }}
workspaces/cell: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "workspaces.metadata" -}}
name: {{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "workspaces.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{- define "workspaces.publicRole" -}}
{{ ternary "proxy" "serve" (eq .Values.mode "fleet") }}
{{- end -}}

{{/* Where pods of this cluster reach the server. A certificate is for the public name. */}}
{{- define "workspaces.url" -}}
{{- if .Values.tlsSecret.name -}}
{{ .Values.publicUrl }}
{{- else -}}
http://{{ include "workspaces.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end -}}
{{- end -}}

{{/* The server's Deployments, as a YAML list. The other templates range over it. */}}
{{- define "workspaces.workloads" -}}
{{- $name := include "workspaces.name" . -}}
{{- if eq .Values.mode "single" }}
- {role: serve, name: {{ $name }}, replicas: 1, claim: {{ .Values.serve.volume.claimName | default $name | quote }}}
{{- else if eq .Values.mode "fleet" }}
- {role: control, name: {{ $name }}-control, replicas: {{ .Values.control.replicas }}}
- {role: proxy, name: {{ $name }}-proxy, replicas: {{ .Values.proxy.replicas }}}
{{- range $cell, $own := .Values.cells }}
{{- range $role, $count := dict "git" "replicas" "parser" "parsers" }}
- role: {{ $role }}
  cell: {{ quote $cell }}
  name: {{ $name }}-{{ $role }}-{{ $cell }}
  replicas: {{ dig $count (get $.Values $role).replicas $own }}
  claim: {{ $own.volume.claimName | default (print $name "-cell-" $cell) | quote }}
{{- end }}
{{- end }}
{{- else }}
[]
{{- end }}
{{- end -}}
