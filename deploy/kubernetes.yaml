# Two replicas of `tiffin serve`, with each sandbox as a pod beside them. Set the image to
# one built from the Dockerfile here, and the registry to a private repository. Then:
#
#   kubectl create namespace tiffin
#   kubectl -n tiffin create secret generic tiffin --from-literal api-key="$(openssl rand -hex 24)"
#   kubectl -n tiffin create secret docker-registry tiffin-registry \
#     --docker-server registry.example --docker-username USER --docker-password PASSWORD
#   kubectl -n tiffin apply -f adapters/kubernetes/rbac.yaml -f adapters/kubernetes/rbac-replicas.yaml \
#     -f deploy/kubernetes.yaml
#
# docs/replicas.md says what is stored where.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tiffin-replicas
data:
  # `tiffin init-config -` explains every key.
  tiffin.toml: |
    version = 1
    listen = "0.0.0.0:8080"
    backend = "kubernetes"

    [log]
    format = "json"
  # What each sandbox's pod starts from. Nodes pull prepared environments from the registry.
  pod.yaml: |
    spec:
      imagePullSecrets: [{name: tiffin-registry}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiffin
spec:
  replicas: 2
  selector:
    matchLabels: {app: tiffin-replica}
  template:
    metadata:
      labels: {app: tiffin-replica}
    spec:
      serviceAccountName: tiffin
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: tiffin-replica}
      containers:
        - name: server
          image: registry.example/tiffin
          args: [serve, --config, /config/tiffin.toml]
          env:
            - {name: TIFFIN_KUBERNETES_REGISTRY, value: registry.example/tiffin-layers}
            - {name: TIFFIN_KUBERNETES_POD_TEMPLATE, value: /config/pod.yaml}
            # Each command writes its trail twice.
            - {name: TIFFIN_KUBERNETES_QPS, value: "500"}
            - {name: DOCKER_CONFIG, value: /registry}
            - name: TIFFIN_API_KEY
              valueFrom:
                secretKeyRef: {name: tiffin, key: api-key}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: registry, mountPath: /registry}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: tiffin-replicas}}
        - name: registry
          secret:
            secretName: tiffin-registry
            items: [{key: .dockerconfigjson, path: config.json}]
        # It holds only work in progress and caches.
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
# A replica saves the sandboxes of a node that is drained, so one must be there to do it.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tiffin
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tiffin-replica}
---
apiVersion: v1
kind: Service
metadata:
  name: tiffin
spec:
  selector: {app: tiffin-replica}
  # An MCP session, and the owner of an ephemeral sandbox, stay with one replica.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8080, targetPort: http}
