{{- range include "workspaces.workloads" . | fromYamlArray }}
{{- $_ := set . "root" $ }}
{{- $_ := set . "hasTls" (and $.Values.tlsSecret.name (has .role (list "serve" "proxy"))) }}
{{- $_ := set . "hasAdminToken" (and $.Values.adminTokenSecret.name (has .role (list "serve" "control"))) }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .hasTls) }}
{{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/port" "7420" "prometheus.io/scheme" (lower $scheme) }}
{{- $selector := include "workspaces.selector" . | fromYaml | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "workspaces.metadata" . | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  {{- if eq .role "serve" }}
  # Its volume is on one node at a time.
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector: {matchLabels: {{ $selector }}}
  template:
    metadata:
      labels: {{ $selector }}
      annotations: {{ merge dict $.Values.pods.annotations $scraping | toJson }}
    spec:
      serviceAccountName: {{ include "workspaces.name" $ }}
      {{- include "workspaces.pod" (dict "root" $ "own" $.Values.pods) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $.Values.drain.delaySeconds $.Values.drain.timeSeconds 10 }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - {topologyKey: {{ . }}, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ $selector }}}}
        {{- end }}
      containers:
        - name: wsd
          {{- include "workspaces.container" (dict "root" $ "image" $.Values.image) | nindent 10 }}
          args: [{{ .role }}]
          env:
            {{- include "workspaces.environment" . | trim | nindent 12 }}
          ports: [{name: http, containerPort: 7420}]
          startupProbe: {httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}, periodSeconds: 2, failureThreshold: 150}
          # Not /readyz, which fails while the database is away: a restart would not bring that back.
          livenessProbe: {httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}, periodSeconds: 3, timeoutSeconds: 3}
          resources: {{ toJson (get $.Values .role).resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .claim }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if .hasAdminToken }}
            - {name: admin, mountPath: /secrets/admin, readOnly: true}
            {{- end }}
            {{- if .hasTls }}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            {{- end }}
            {{- range $.Values.pods.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with .claim }}
        - {name: data, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
        {{- if .hasAdminToken }}
        - {name: admin, secret: {{ include "workspaces.secretFile" (list $.Values.adminTokenSecret "token") }}}
        {{- end }}
        {{- if .hasTls }}
        - {name: tls, secret: {secretName: {{ quote $.Values.tlsSecret.name }}}}
        {{- end }}
        {{- range $.Values.pods.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
