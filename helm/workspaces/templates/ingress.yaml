{{- if .Values.ingress.enabled }}
{{- $name := include "workspaces.name" . }}
{{- $host := (urlParse .Values.publicUrl).hostname | quote }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "workspaces.metadata" (dict "root" . "name" $name) | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret.name }}
  tls: [{hosts: [{{ $host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: http}}}}]
{{- end }}
