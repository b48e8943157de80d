# A Secret with the keys admin-token and worker-token, each of 32 random characters or more.
tokenSecret: fusewright-tokens

imagePullSecrets: []

# The chart runs no database. Without a host, the store is SQLite on the router's volume.
postgresql:
  host: ""
  port: 5432
  database: fusewright
  user: fusewright
  sslMode: require
  passwordSecret:
    name: fusewright-postgresql
    key: password

router:
  image: fusewright-router:0.1.0
  # More than one needs PostgreSQL and a ReadWriteMany volume.
  replicas: 1
  # The names by which clients outside the cluster reach it.
  hosts: []
  leaseSeconds: 30
  maxAttempts: 3
  keepDays: 7
  # A kubernetes.io/tls Secret whose certificate names RELEASE-router, with its authority as ca.crt.
  # Without one, traffic in the cluster is plain HTTP.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 8470
  storage:
    existingClaim: ""
    className: ""
    accessMode: ReadWriteOnce
    size: 100Gi
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

worker:
  image: fusewright-worker:0.1.0
  # How long a stopping pod may take to finish its jobs.
  drainSeconds: 1800
  # One StatefulSet each. A pod runs one job for each of its GPUs.
  pools:
    - name: gpu
      replicas: 1
      gpus: 1
      tags: {}
      # Keeps workspaces and cached files across restarts.
      storage: 50Gi
      storageClassName: ""
      runtimeClassName: ""
      nodeSelector: {}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      requests: {cpu: "4", memory: 16Gi}
