{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  config: {{ dig "data" "config" (randAlphaNum 24 | b64enc) $old }}
