# Set the brokers, and the image with a tag that is new for each build, so that pods are replaced. Then:
#
#   doomstop token --tokens tokens.yaml --operator
#   kubectl create secret generic doomstop --from-file=tokens.yaml
#   kubectl apply -f processor.yaml
#
# The policy lives in Kafka: set it with `doomstop policy apply`.
apiVersion: v1
kind: ConfigMap
metadata: {name: doomstop}
data:
  DOOMSTOP_BROKERS: kafka:9092
  DOOMSTOP_LOG_FORMAT: json
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: doomstop}
spec:
  serviceName: doomstop-pods
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: doomstop}}
  template:
    metadata: {labels: {app: doomstop}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: doomstop}}}
      containers:
        - name: processor
          image: doomstop:VERSION
          imagePullPolicy: IfNotPresent
          args: [run, --data-dir, /data, --http, "0.0.0.0:8787", --tokens, /etc/doomstop/tokens.yaml]
          envFrom:
            - configMapRef: {name: doomstop}
            # For DOOMSTOP_SASL_PASSWORD, DOOMSTOP_WEBHOOK_SECRET and the like.
            - secretRef: {name: doomstop-env, optional: true}
          ports: [{name: http, containerPort: 8787}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 24}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5}
          resources:
            requests: {cpu: 500m, memory: 768Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tokens, mountPath: /etc/doomstop, readOnly: true}
      volumes:
        - {name: tokens, secret: {secretName: doomstop}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: doomstop}
spec:
  selector: {app: doomstop}
  ports: [{name: http, port: 8787}]
---
# Each pod by itself, for Prometheus.
apiVersion: v1
kind: Service
metadata: {name: doomstop-pods}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: doomstop}
  ports: [{name: http, port: 8787}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: doomstop}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: doomstop}}
