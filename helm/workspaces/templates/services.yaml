{{- range include "workspaces.workloads" . | fromYamlArray }}
{{- $_ := set . "root" $ }}
{{- if has .role (list "serve" "proxy") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "workspaces.metadata" (set . "name" (include "workspaces.name" $)) | nindent 2 }}
  annotations: {{ toJson $.Values.service.annotations }}
spec:
  type: {{ $.Values.service.type }}
  selector:
    {{- include "workspaces.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ $.Values.service.port }}
      targetPort: http
      appProtocol: {{ ternary "kubernetes.io/h2c" "https" (empty $.Values.tlsSecret.name) }}
{{- else if ne .role "parser" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "workspaces.metadata" . | nindent 2 }}
spec:
  # The name stands for every ready pod, and the proxy chooses among them.
  clusterIP: None
  selector:
    {{- include "workspaces.selector" . | nindent 4 }}
  ports: [{name: http, port: 7420, targetPort: http, appProtocol: kubernetes.io/h2c}]
{{- end }}
{{- end }}
