# single: one pod with a volume. fleet: a Deployment for each role and cell. none: no server, for a sandbox alone.
mode: single

# Build it from helm/images/. An empty tag means the chart's appVersion; a digest wins over the tag.
image: {repository: localhost/workspaces-server, tag: "", digest: "", pullPolicy: IfNotPresent}
imagePullSecrets: []

# The address that clients use, as in https://workspaces.example.com. A fleet needs it.
publicUrl: ""
# Requests a second for each token; 0 is no limit.
rateLimit: 0
# How long history and large files are kept once nothing refers to them.
grace: 24h
# Ranges such as 10.1.0.0/16 that the webhooks of a prefix's admin may reach, besides public addresses.
webhookAllow: []
logFormat: json
# After SIGTERM a pod is unready but takes requests for delaySeconds. Running ones then get timeSeconds.
drain: {delaySeconds: 0, timeSeconds: 5}

# The chart makes no Secret, and no value holds one: each of these names a Secret in the release's namespace.
# At least 32 visible characters. A fleet needs it; a single server otherwise writes /data/admin.token.
adminTokenSecret: {name: "", key: token}
# Of type kubernetes.io/tls. With it the public port speaks HTTPS.
tlsSecret: {name: ""}

# A fleet needs one of the two. A single server otherwise has SQLite on its volume.
database:
  # It holds postgres://USER:PASSWORD@HOST/DATABASE.
  postgresSecret: {name: "", key: url}
  dynamodbTable: ""

blobs:
  # s3://BUCKET/PREFIX. Without it large files are kept on the volumes.
  url: ""
  # Where clients reach the store, if not at aws.endpoint.
  publicEndpoint: ""

aws:
  region: ""
  endpoint: ""
  # With the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without it, give the service account a role.
  keysSecret: {name: ""}

serviceAccount:
  annotations: {}

service: {type: ClusterIP, port: 7420, annotations: {}}

# For publicUrl's host. The controller must pass HTTP/2 to the pods, and large bodies without buffering them.
ingress: {enabled: false, className: "", annotations: {}, tlsSecret: {name: ""}}

networkPolicy:
  enabled: true
  # Peers that may reach the public port; none means everyone.
  clients: []
  # Peers that may reach every pod, for /metrics.
  monitoring: []
  # Egress rules, where {} allows everything. DNS, and what the roles need of each other, are always allowed.
  egress:
    database: [{}]  # every role
    blobs: [{}]  # replicas and parsers
    webhooks: [{}]  # replicas

# For every pod of the server. `env`, `volumes` and `volumeMounts` are added to the chart's own.
pods:
  user: 65532
  annotations: {}
  nodeSelector: {}
  tolerations: []
  env: []
  volumes: []
  volumeMounts: []

# mode: single
serve:
  # A claim that exists, or the class and size of one to make. Uninstalling keeps it.
  volume: {claimName: "", storageClass: "", size: 20Gi}
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 4Gi}}

# mode: fleet. Each cell has a ReadWriteMany volume, as in
#   a: {volume: {claimName: cell-a}}
#   b: {volume: {storageClass: efs, size: 1Ti}, replicas: 4, parsers: 2, closed: true}
# A closed cell gets no new projects.
cells: {}
control:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
proxy:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
git:
  # For each cell that does not say.
  replicas: 2
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 4Gi}}
parser:
  # For each cell that does not say.
  replicas: 1
  resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 3Gi}}

# In either mode. Keep atOnce times memory under the memory limit of `serve` or `parser`.
documents: {atOnce: 1, memory: 2GiB}

# A pod for one agent, with each project at /workspace/PROJECT.
sandbox:
  enabled: false
  # The agent starts in the first.
  projects: []
  # By default this release's server.
  server: ""
  # Only the sidecar mounts these.
  tokenSecret: {name: "", key: token}
  caSecret: {name: "", key: ca.crt}
  # The sidecar is restarted, and goes on, if the files are not there in this time.
  attachSeconds: 600
  # At shutdown the agent has stopSeconds to end, and then the sidecar saveSeconds to reach the server.
  stopSeconds: 30
  saveSeconds: 60
  # Whether the agent's programs get a large file's content when they open it. This sets the agent's LD_PRELOAD: if its
  # image sets one too, repeat that in agent.env.
  onOpen: true
  restartPolicy: Never
  runtimeClassName: ""
  annotations: {}
  nodeSelector: {}
  tolerations: []
  # Of both containers.
  user: 65532
  # A volume's source, such as {persistentVolumeClaim: {claimName: NAME}}. By default an emptyDir.
  volume: {}
  # The pod has one network, so these are the agent's rules too. The sidecar needs the server and the blob store.
  egress: [{}]
  sidecar:
    image: {repository: localhost/workspaces-sidecar, tag: "", digest: "", pullPolicy: IfNotPresent}
    # Such as ["--hydrate", "*.csv"].
    args: []
    env: []
    resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 1Gi}}
  agent:
    image: ""
    command: []
    args: []
    env: []
    resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 2Gi}}
