{{- if ne .Values.mode "none" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "workspaces.metadata" (dict "root" . "name" (include "workspaces.name" .)) | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- end }}
