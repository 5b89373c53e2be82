image:
  repository: "" # required: where you pushed the image
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# Required: a Secret that holds PostgreSQL's URL.
database:
  existingSecret: ""
  key: url

# denywatch.toml, the same for every replica. It goes in a ConfigMap, so name secrets by file.
# It needs [[tokens]] or a [proxy], unless allowAnonymous is true. The chart sets listen, roles and the database.
config: ""

# Existing Secrets. Each key is the file /secrets/NAME/KEY.
secrets: []

# Anyone who can reach a Service may read and change everything.
allowAnonymous: false

publicUrl: ""
logFormat: json

# The key that signs alert webhooks.
webhookSecret:
  existingSecret: ""
  key: secret

# A kubernetes.io/tls Secret. With it, both Services speak only HTTPS.
tls:
  existingSecret: ""

# Reads Kafka, and receives POST /api/v1/ingest/{cluster}.
ingest:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi} # twelve bodies of 64 MiB can be under way at once
  service: {type: ClusterIP, port: 8403, annotations: {}}

# Serves the API and the dashboard, and evaluates alerts.
web:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  service: {type: ClusterIP, port: 8403, annotations: {}}

# No user is fixed here: the image's is 65532, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
nodeSelector: {}
tolerations: []
