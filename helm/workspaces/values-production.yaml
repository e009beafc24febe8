# A fleet of two cells on Postgres and S3, with TLS of its own behind a TCP load balancer.
# Copy it, and put in your own names. values.yaml explains each value.
mode: fleet

image: {repository: registry.example.com/workspaces-server}
publicUrl: https://workspaces.example.com
rateLimit: 200
drain: {delaySeconds: 10, timeSeconds: 30}

adminTokenSecret: {name: workspaces-admin}
tlsSecret: {name: workspaces-tls}
service: {type: LoadBalancer, port: 443}

# For DynamoDB instead: database: {dynamodbTable: workspaces}
database:
  postgresSecret: {name: workspaces-database}
blobs: {url: s3://example-bucket/workspaces}
aws: {region: eu-west-1}
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/workspaces

cells:
  a: {volume: {storageClass: shared-files, size: 1Ti}}
  b: {volume: {storageClass: shared-files, size: 1Ti}}

networkPolicy:
  monitoring:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress:
    # 443 is for DynamoDB, and for the role's credentials.
    database: [{ports: [{port: 5432}, {port: 443}]}]
    blobs: [{ports: [{port: 443}]}]
    webhooks: [{ports: [{port: 443}]}]
