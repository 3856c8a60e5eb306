# `tiffin serve` in a cluster, with each sandbox as a pod beside it. Set the image to
# one built from the Dockerfile here, and then:
#
#   kubectl create namespace tiffin
#   kubectl -n tiffin create secret generic tiffin --from-literal api-key="$(openssl rand -hex 24)"
#   kubectl -n tiffin apply -f adapters/kubernetes/rbac.yaml -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: tiffin
data:
  # `tiffin init-config -` explains every key.
  tiffin.toml: |
    version = 1
    listen = "0.0.0.0:8080"
    backend = "kubernetes"

    [log]
    format = "json"
---
# Snapshots and audit trails are in the server's state folder, so there is one replica.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tiffin
spec:
  serviceName: tiffin
  selector:
    matchLabels: {app: tiffin-server}
  template:
    metadata:
      labels: {app: tiffin-server}
    spec:
      serviceAccountName: tiffin
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example/tiffin
          args: [serve, --config, /config/tiffin.toml]
          env:
            - name: TIFFIN_API_KEY
              valueFrom:
                secretKeyRef: {name: tiffin, key: api-key}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: tiffin}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: tiffin
spec:
  selector: {app: tiffin-server}
  ports:
    - {name: http, port: 8080, targetPort: http}
