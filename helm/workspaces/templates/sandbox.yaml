{{/* With these, gVisor gives both containers one view of the volume, and so its file events. Other runtimes ignore them. */}}
{{- define "workspaces.sandboxHints" -}}
{{- if or (not .Values.sandbox.volume) (hasKey .Values.sandbox.volume "emptyDir") -}}
dev.gvisor.spec.mount.workspace.share: pod
dev.gvisor.spec.mount.workspace.type: tmpfs
dev.gvisor.spec.mount.workspace.options: rw,rprivate
{{- end -}}
{{- end -}}

{{/* The library comes after any that the agent preloads. A repeated name would make Kubernetes warn. */}}
{{- define "workspaces.agentEnvironment" -}}
{{- $sandbox := first . -}}
{{- $variables := list -}}
{{- $libraries := list -}}
{{- range $sandbox.agent.env -}}
{{- if and $sandbox.onOpen (eq .name "LD_PRELOAD") -}}
{{- $libraries = append $libraries (required "give LD_PRELOAD in sandbox.agent.env a value, or set sandbox.onOpen=false" .value) -}}
{{- else -}}
{{- $variables = append $variables . -}}
{{- end -}}
{{- end -}}
{{- if $sandbox.onOpen -}}
{{- $variables = append $variables (dict "name" "LD_PRELOAD" "value" (append $libraries (last .) | join ":")) -}}
{{- end -}}
{{- toJson $variables -}}
{{- end -}}

{{- define "workspaces.sandbox" -}}
{{- $sandbox := .Values.sandbox -}}
{{- $library := "/workspace/.ws-on-open.so" -}}
serviceAccountName: {{ include "workspaces.name" . }}-sandbox
{{ include "workspaces.pod" (dict "root" . "own" $sandbox) }}
{{- with $sandbox.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
restartPolicy: {{ $sandbox.restartPolicy }}
# Else the agent could read the token through the sidecar's /proc entry.
shareProcessNamespace: false
# The containers share this time, and the sidecar is told to stop only once the agent has ended.
terminationGracePeriodSeconds: {{ add $sandbox.stopSeconds $sandbox.saveSeconds 5 }}
initContainers:
  - name: sidecar
    restartPolicy: Always
    {{- include "workspaces.container" (dict "root" . "image" $sandbox.sidecar.image) | nindent 4 }}
    args:
      {{- range $sandbox.projects }}
      - {{ printf "%s=/workspace/%s" . . | quote }}
      {{- end }}
      {{- range $sandbox.sidecar.args }}
      - {{ quote . }}
      {{- end }}
    env:
      - {name: WS_SERVER, value: {{ $sandbox.server | default (include "workspaces.url" .) | quote }}}
      - {name: WS_TOKEN_FILE, value: /secrets/token/token}
      {{- if $sandbox.caSecret.name }}
      - {name: WS_CA_FILE, value: /secrets/ca/ca.crt}
      {{- end }}
      - {name: WS_HEALTH_LISTEN, value: "0.0.0.0:7421"}
      - {name: WS_EXIT_PATIENCE, value: {{ $sandbox.saveSeconds }}s}
      - {name: WS_SESSION, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
      {{- if and $sandbox.runtimeClassName (not (include "workspaces.sandboxHints" .)) }}
      # gVisor passes no file events between containers without mount hints, which only an emptyDir can have here.
      - {name: WS_WITHOUT, value: events}
      {{- end }}
      {{- if $sandbox.onOpen }}
      - {name: WS_ON_OPEN_LIBRARY, value: {{ $library }}}
      {{- else }}
      - {name: WS_ON_OPEN, value: "off"}
      {{- end }}
      {{- range $sandbox.sidecar.env }}
      - {{ toJson . }}
      {{- end }}
    ports: [{name: health, containerPort: 7421}]
    # The agent is started when this passes, which is once the files are there.
    startupProbe: {httpGet: {path: /readyz, port: 7421}, periodSeconds: 1, failureThreshold: {{ $sandbox.attachSeconds }}}
    livenessProbe: {httpGet: {path: /healthz, port: 7421}, timeoutSeconds: 5, failureThreshold: 6}
    resources: {{ toJson $sandbox.sidecar.resources }}
    volumeMounts:
      - {name: workspace, mountPath: /workspace}
      - {name: tmp, mountPath: /tmp}
      - {name: token, mountPath: /secrets/token, readOnly: true}
      {{- if $sandbox.caSecret.name }}
      - {name: ca, mountPath: /secrets/ca, readOnly: true}
      {{- end }}
containers:
  - name: agent
    image: {{ quote $sandbox.agent.image }}
    command: {{ toJson $sandbox.agent.command }}
    args: {{ toJson $sandbox.agent.args }}
    env: {{ include "workspaces.agentEnvironment" (list $sandbox $library) }}
    workingDir: /workspace/{{ first $sandbox.projects }}
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    resources: {{ toJson $sandbox.agent.resources }}
    volumeMounts: [{name: workspace, mountPath: /workspace}]
volumes:
  - {{ merge (dict "name" "workspace") ($sandbox.volume | default (dict "emptyDir" dict)) | toJson }}
  - {name: tmp, emptyDir: {}}
  - {name: token, secret: {{ include "workspaces.secretFile" (list $sandbox.tokenSecret "token") }}}
  {{- if $sandbox.caSecret.name }}
  - {name: ca, secret: {{ include "workspaces.secretFile" (list $sandbox.caSecret "ca.crt") }}}
  {{- end }}
{{- end -}}

{{- if .Values.sandbox.enabled }}
{{- $own := dict "root" . "role" "sandbox" "name" (print (include "workspaces.name" .) "-sandbox") }}
{{- $spec := include "workspaces.sandbox" . }}
# Its own, so that it gets no cloud role that is meant for the server or for the namespace's default account.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "workspaces.metadata" $own | nindent 2 }}
automountServiceAccountToken: false
---
# A pod cannot be edited, so one that differs gets another name, and replaces it.
apiVersion: v1
kind: Pod
metadata:
  {{- include "workspaces.metadata" (set $own "name" (print $own.name "-" (sha256sum $spec | trunc 8))) | nindent 2 }}
  annotations: {{ merge (dict) .Values.sandbox.annotations (include "workspaces.sandboxHints" . | fromYaml) | toJson }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
