{{/* What every pod and container shares: Pod Security "restricted", and no access to the cluster. */}}
{{- define "workspaces.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ int .own.user }}
  runAsGroup: {{ int .own.user }}
  fsGroup: {{ int .own.user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
nodeSelector: {{ toJson .own.nodeSelector }}
tolerations: {{ toJson .own.tolerations }}
{{- end -}}

{{- define "workspaces.container" -}}
{{- $tagged := print ":" (.image.tag | default .root.Chart.AppVersion) -}}
image: {{ print .image.repository (ternary $tagged (print "@" .image.digest) (empty .image.digest)) | quote }}
imagePullPolicy: {{ .image.pullPolicy }}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{/* A map as a list of variables, without the empty ones. */}}
{{- define "workspaces.variables" -}}
{{- range $name, $value := . }}
{{- if $value }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes a reference to one key of a Secret, and the name of its file. */}}
{{- define "workspaces.secretFile" -}}
{secretName: {{ quote (first .).name }}, items: [{key: {{ quote (first .).key }}, path: {{ last . }}}]}
{{- end -}}
