image:
  repository: neuroserve  # built from the Dockerfile, and pushed to a registry of yours
  tag: ""  # empty for the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2  # used only without autoscaling
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70  # of the request

# The server takes its threads and its memory budget from the limits. See docs/deployment.md.
resources:
  requests:
    cpu: "1"
    memory: 1Gi
  limits:
    cpu: "2"
    memory: 3Gi

service:
  type: ClusterIP
  port: 50051
  annotations: {}

# A certificate is generated once and kept, unless one of the first two gives it.
tls:
  existingSecret: ""  # with tls.crt, tls.key and ca.crt
  certManagerIssuer: {}  # such as {name: hospital-ca, kind: ClusterIssuer}
  extraNames: []  # DNS names and IP addresses by which callers outside the cluster know it
  publicAuthority: false  # true if the Secret has no ca.crt because a public authority signed it
  serverName: ""  # a name in the certificate, if it lacks those of the Services

auth:
  token:
    enabled: true
    existingSecret: ""  # with `tokens`, one a line; else one is generated once and kept
  clientCertificates:
    caSecret: ""  # with ca.crt; callers then need a certificate that it signed
    clientSecret: ""  # with tls.crt and tls.key, for `helm test` and the gateway

# True states that a service mesh encrypts and authenticates; `tls` and `auth` are then unused.
behindMesh: false

# Any volume with a site's bundles, such as {persistentVolumeClaim: {claimName: bundles}}.
# They are served instead of the shipped ones.
modelsVolume: {}

# How long the cluster's DNS caches. In an upgrade, clients must learn of a new pod before an old one goes.
minReadySeconds: 30

drain:
  delaySeconds: 5  # of taking calls after SIGTERM, while the pod leaves the Services
  seconds: 60  # that calls in flight then get to finish

extraArgs: []  # for neuroserve-server, such as --limits.max-files=20000
extraEnv: []

tracing:
  endpoint: ""  # an OTLP collector's gRPC port, such as http://collector.monitoring:4317

networkPolicy:
  enabled: true
  callers: []  # NetworkPolicy peers that may call, besides the pods of this namespace
  scrapers:  # peers that may read the metrics
    - namespaceSelector: {}

monitoring:
  serviceMonitor: false
  rules: false
  dashboard: false  # a ConfigMap for Grafana's sidecar
  labels: {}  # by which Prometheus selects the ServiceMonitor and the rules

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
userId: 65532  # null where the platform assigns one, as OpenShift does

gateway:
  enabled: false
  to: ""  # the PACS: AE@HOST:PORT, or a DICOMweb URL
  allow: []  # its callers: AE, AE@IP or AE@IP/BITS
  callers: []  # NetworkPolicy peers that may send, besides the pods of this namespace
  aeTitle: NEUROSERVE
  secret: ""  # mounted at /etc/neuroserve/pacs, for extraArgs such as --dicom-cert
  extraArgs: []
  service:
    type: ClusterIP
    port: 11112
    annotations: {}
  spool:
    sizeGi: 20
    storageClass: ""  # choose one that encrypts: the spool holds patient data
    existingClaim: ""
  resources:
    requests:
      cpu: 100m
      memory: 512Mi
    limits:
      memory: 3Gi
