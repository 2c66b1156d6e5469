# A head and two workers, with the ledger on S3. Each worker also runs an HTTP front end.
# Set the image and the ledger's address, and make the secret `eloledger` as docs/operations.md says.
apiVersion: v1
kind: ConfigMap
metadata:
  name: eloledger
data:
  LEDGER: s3://my-bucket/ledger
  AWS_REGION: us-east-1
  RAY_AUTH_MODE: token
  RAY_worker_niceness: "0"
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: eloledger
  annotations:
    ray.io/overwrite-container-cmd: "true"
spec:
  headGroupSpec:
    rayStartParams:
      include-dashboard: "false"
      object-store-memory: "500000000"
    template:
      metadata:
        labels:
          eloledger/role: head
      spec:
        automountServiceAccountToken: false
        securityContext: &pod-security
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        containers:
          - name: ray-head
            image: &image eloledger:0.1.0
            command: [bash, -c]
            args:
              - ulimit -n 65536; eval "exec $KUBERAY_GEN_RAY_START_CMD"
            envFrom: &environment
              - configMapRef:
                  name: eloledger
              - secretRef:
                  name: eloledger
            ports:
              - name: gcs-server
                containerPort: 6379
            # KubeRay's own probes ask Ray's dashboard, which the image does not have.
            readinessProbe: &head-listens
              tcpSocket:
                port: 6379
            livenessProbe:
              <<: *head-listens
              initialDelaySeconds: 60
            resources: &resources
              requests: {cpu: "2", memory: 4Gi}
              limits: {cpu: "2", memory: 4Gi}
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities:
                drop: [ALL]
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams:
        object-store-memory: "500000000"
      template:
        metadata:
          labels:
            eloledger/role: front-end
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          terminationGracePeriodSeconds: 45
          containers:
            - name: ray-worker
              image: *image
              command: [bash, -c]
              # A front end must be on a Ray node. It alone gets SIGTERM, so its node lasts until it has drained.
              args:
                - |
                  ulimit -n 65536
                  eval "$KUBERAY_GEN_RAY_START_CMD" &
                  until [ -S /tmp/ray/session_latest/sockets/raylet ]; do sleep 1; done
                  exec eloledger serve "$LEDGER" --address "$RAY_ADDRESS" --host 0.0.0.0 --drain-delay-seconds 10
              envFrom: *environment
              ports:
                - name: http
                  containerPort: 8000
              startupProbe:
                httpGet: {path: /health, port: http}
                failureThreshold: 60
              livenessProbe:
                httpGet: {path: /health, port: http}
                timeoutSeconds: 5
              readinessProbe:
                httpGet: {path: /health/ready, port: http}
                periodSeconds: 3
                timeoutSeconds: 3
              resources: *resources
              securityContext: *container-security
---
apiVersion: v1
kind: Service
metadata:
  name: eloledger
spec:
  selector:
    ray.io/cluster: eloledger
    eloledger/role: front-end
  ports:
    - name: http
      port: 8000
      targetPort: http
---
# Whoever reaches Ray's ports with its token can run code, so only the cluster's own pods reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: eloledger
spec:
  podSelector:
    matchLabels:
      ray.io/cluster: eloledger
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              ray.io/cluster: eloledger
    - ports:
        - port: 8000
