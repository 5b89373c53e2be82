# The apiserver's --audit-webhook-config-file. See docs/recipes.md.
apiVersion: v1
kind: Config
clusters:
  - name: denywatch
    cluster:
      server: https://denywatch.example.com:8403/api/v1/ingest/prod-east
      certificate-authority: /etc/kubernetes/denywatch/ca.crt
users:
  - name: apiserver
    user:
      tokenFile: /etc/kubernetes/denywatch/token
contexts:
  - name: denywatch
    context: {cluster: denywatch, user: apiserver}
current-context: denywatch
