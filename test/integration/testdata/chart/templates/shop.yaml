apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
stringData:
  config: |
    size = {{ .Values.size }}
    password = {{ randAlphaNum 24 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  release: {{ .Chart.Version }} {{ .Values.size }} {{ .Release.Revision }}
  apis: {{ join " " .Capabilities.APIVersions }}
---
apiVersion: shop.example.com/v1
kind: Shelf
metadata: {name: {{ .Release.Name }}}
