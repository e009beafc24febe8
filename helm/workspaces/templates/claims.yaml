{{- range include "workspaces.workloads" . | fromYamlArray }}
{{- if has .role (list "serve" "git") }}
{{- $volume := (get $.Values.cells (.cell | default "") | default $.Values.serve).volume }}
{{- if not $volume.claimName }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "workspaces.metadata" (dict "root" $ "name" .claim "cell" .cell) | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [{{ ternary "ReadWriteOnce" "ReadWriteMany" (eq .role "serve") }}]
  {{- with $volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: {requests: {storage: {{ $volume.size }}}}
{{- end }}
{{- end }}
{{- end }}
