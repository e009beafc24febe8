{{/* A workload's variables. Each role gets only the settings and secrets that it uses. */}}
{{- define "workspaces.environment" -}}
{{- $values := .root.Values -}}
{{- $name := include "workspaces.name" .root -}}
{{- $usesAws := or $values.database.dynamodbTable (and .claim $values.blobs.url) -}}
{{- $set := dict "WSD_LOG_FORMAT" $values.logFormat -}}

{{- if eq .role "parser" -}}
  {{- $_ := set $set "WSD_HEALTH_LISTEN" "0.0.0.0:7420" -}}
{{- else -}}
  {{- $_ := set $set "WSD_LISTEN" "0.0.0.0:7420" -}}
  {{- $_ := set $set "WSD_DRAIN_DELAY" (print $values.drain.delaySeconds "s") -}}
  {{- $_ := set $set "WSD_DRAIN_TIME" (print $values.drain.timeSeconds "s") -}}
{{- end -}}

{{- if .claim -}}
  {{- $_ := set $set "WSD_DATA" "/data" -}}
  {{- $_ := set $set "WSD_CELL" .cell -}}
  {{- $_ := set $set "WSD_BLOBS" $values.blobs.url -}}
{{- end -}}

{{- if has .role (list "serve" "control" "git") -}}
  {{- $_ := set $set "WSD_PUBLIC_URL" $values.publicUrl -}}
  {{- $_ := set $set "WSD_WEBHOOK_ALLOW" (join "," $values.webhookAllow) -}}
{{- end -}}

{{- if has .role (list "serve" "git") -}}
  {{- $_ := set $set "WSD_BLOBS_PUBLIC_ENDPOINT" $values.blobs.publicEndpoint -}}
  {{- $_ := set $set "WSD_GRACE" $values.grace -}}
{{- end -}}

{{- if has .role (list "serve" "parser") -}}
  {{- $_ := set $set "WSD_PARSERS" $values.documents.atOnce -}}
  {{- $_ := set $set "WSD_PARSE_MEMORY" $values.documents.memory -}}
{{- end -}}

{{- if has .role (list "serve" "proxy") -}}
  {{- $_ := set $set "WSD_RATE_LIMIT" (int $values.rateLimit) -}}
{{- end -}}

{{- if has .role (list "control" "proxy") -}}
  {{- $cells := list -}}
  {{- $closed := list -}}
  {{- range $cell, $own := $values.cells -}}
    {{- $cells = append $cells (printf "%s=%s-git-%s:7420" $cell $name $cell) -}}
    {{- if $own.closed }}{{ $closed = append $closed $cell }}{{ end -}}
  {{- end -}}
  {{- $_ := set $set "WSD_CELLS" (join " " $cells) -}}
  {{- if eq .role "control" -}}
    {{- $_ := set $set "WSD_CLOSED_CELLS" (join "," $closed) -}}
  {{- else -}}
    {{- $_ := set $set "WSD_CONTROL" (print $name "-control:7420") -}}
  {{- end -}}
{{- end -}}

{{- if .hasAdminToken -}}
  {{- $_ := set $set "WSD_ADMIN_TOKEN_FILE" "/secrets/admin/token" -}}
{{- end -}}
{{- if .hasTls -}}
  {{- $_ := set $set "WSD_TLS_CERT" "/secrets/tls/tls.crt" -}}
  {{- $_ := set $set "WSD_TLS_KEY" "/secrets/tls/tls.key" -}}
{{- end -}}
{{- with $values.database.dynamodbTable -}}
  {{- $_ := set $set "WSD_DATABASE" (print "dynamodb://" .) -}}
{{- end -}}
{{- if $usesAws -}}
  {{- $_ := set $set "AWS_REGION" $values.aws.region -}}
  {{- $_ := set $set "AWS_ENDPOINT_URL" $values.aws.endpoint -}}
{{- end -}}

{{- include "workspaces.variables" $set }}
{{- if $values.database.postgresSecret.name }}
- {name: WSD_DATABASE, valueFrom: {secretKeyRef: {{ toJson $values.database.postgresSecret }}}}
{{- end }}
{{- if and $usesAws $values.aws.keysSecret.name }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- {name: {{ . }}, valueFrom: {secretKeyRef: {name: {{ quote $values.aws.keysSecret.name }}, key: {{ . }}}}}
{{- end }}
{{- end }}
{{- range $values.pods.env }}
- {{ toJson . }}
{{- end }}
{{- end -}}
