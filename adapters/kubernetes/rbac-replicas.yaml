# The further rights that replicas need, which are servers that have a registry:
#
#   kubectl apply --namespace tiffin --filename rbac.yaml --filename rbac-replicas.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tiffin-replicas
rules:
  # Records, variables, quotas and the latest events of each trail.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, list, update, delete]
  # Locks, and each replica's sign of life.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, list, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tiffin-replicas
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tiffin-replicas
subjects:
  - kind: ServiceAccount
    name: tiffin
