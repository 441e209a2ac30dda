# Apply processor.yaml first, for its ConfigMap. With a config file as in docs/gateway.md:
#
#   kubectl create secret generic doomstop-gateway --from-file=gateway.yaml --from-literal=upstream-key=...
#   kubectl apply -f gateway.yaml
#
# To add or revoke a key, change the file and replace the Secret. The pods take it up with no restart,
# once the kubelet has refreshed the volume, which can take a minute or two. A new upstream-key needs
# a restart.
#
# Give each build a tag of its own. A changed tag replaces the pods one at a time, and fails no request.
#
# It is a StatefulSet because its journal must outlive a pod. Any number of replicas share each limit.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: doomstop-gateway}
spec:
  serviceName: doomstop-gateway
  replicas: 3
  selector: {matchLabels: {app: doomstop-gateway}}
  template:
    metadata: {labels: {app: doomstop-gateway}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      # More than the gateway's --drain-delay and --drain-timeout, and 10 s to report what was spent.
      terminationGracePeriodSeconds: 630
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: doomstop-gateway}}}
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: doomstop-gateway}}}
      containers:
        - name: gateway
          image: doomstop:VERSION
          imagePullPolicy: IfNotPresent
          args: [gateway, --listen, "0.0.0.0:8788", --config, /etc/doomstop/gateway.yaml, --data-dir, /data, --drain-delay, 15s, --drain-timeout, 10m]
          env:
            - {name: UPSTREAM_KEY, valueFrom: {secretKeyRef: {name: doomstop-gateway, key: upstream-key}}}
          envFrom:
            - configMapRef: {name: doomstop}
            # For DOOMSTOP_SASL_PASSWORD, the keys of more upstreams and the like.
            - secretRef: {name: doomstop-gateway-env, optional: true}
          ports: [{name: http, containerPort: 8788}]
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          # A new pod is not ready until it has the policy. One that has it stays ready while Kafka is away.
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/doomstop, readOnly: true}
      volumes:
        - {name: config, secret: {secretName: doomstop-gateway, items: [{key: gateway.yaml, path: gateway.yaml}]}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: doomstop-gateway}
spec:
  selector: {app: doomstop-gateway}
  ports: [{name: http, port: 8788}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: doomstop-gateway}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: doomstop-gateway}}
