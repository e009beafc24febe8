{{- range include "workspaces.workloads" . | fromYamlArray }}
{{- if ne .role "serve" }}
{{- $_ := set . "root" $ }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "workspaces.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "workspaces.selector" . | nindent 6 }}
{{- end }}
{{- end }}
