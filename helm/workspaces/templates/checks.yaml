{{- /* Rules that span several values. The schema has the rest, but cannot name the next step. */ -}}
{{- with .Values -}}
{{- $isFleet := eq .mode "fleet" -}}
{{- $postgres := .database.postgresSecret.name -}}

{{- if and $postgres .database.dynamodbTable -}}
  {{- fail "two databases are named: empty database.postgresSecret.name or database.dynamodbTable" -}}
{{- else if and $isFleet (not (or $postgres .database.dynamodbTable)) -}}
  {{- fail "a fleet cannot use SQLite: set database.postgresSecret.name or database.dynamodbTable" -}}
{{- else if and $isFleet (not .cells) -}}
  {{- fail "a fleet needs a cell: add one under cells, as in values-production.yaml" -}}
{{- else if and .cells (not $isFleet) -}}
  {{- fail "only a fleet has cells: set mode to fleet, or remove cells" -}}
{{- else if and $isFleet (not .adminTokenSecret.name) -}}
  {{- fail "a fleet has no folder to write an admin token into: set adminTokenSecret.name" -}}
{{- else if and (or $isFleet .ingress.enabled .tlsSecret.name) (not .publicUrl) -}}
  {{- fail "a fleet, an ingress and TLS each need the address that clients use: set publicUrl" -}}
{{- else if and (or .tlsSecret.name .ingress.tlsSecret.name) (not (hasPrefix "https://" .publicUrl)) -}}
  {{- fail "with a certificate clients must use HTTPS: start publicUrl with https://" -}}
{{- else if and (or .blobs.url .database.dynamodbTable) (not .aws.region) -}}
  {{- fail "S3 and DynamoDB need a region: set aws.region" -}}
{{- else if and (eq .mode "none") (or .ingress.enabled (not .sandbox.enabled) (not .sandbox.server)) -}}
  {{- fail "mode none is for a sandbox alone: set sandbox.enabled and sandbox.server, and no ingress" -}}
{{- else if and .sandbox.enabled (not (and .sandbox.projects .sandbox.tokenSecret.name .sandbox.agent.image)) -}}
  {{- fail "a sandbox needs work, a token and an agent: set sandbox.projects, sandbox.tokenSecret.name and sandbox.agent.image" -}}
{{- end -}}
{{- end -}}
