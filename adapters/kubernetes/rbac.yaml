# All the rights that Tiffin needs, in one namespace:
#
#   kubectl create namespace tiffin
#   kubectl apply --namespace tiffin --filename rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tiffin
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tiffin
rules:
  # A sandbox is a pod. Its record is an annotation, changed by patch.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  # attach copies the guest in, and exec carries each connection to it.
  - apiGroups: [""]
    resources: [pods/attach, pods/exec]
    verbs: [create, get]
  # Events say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Tiffin adds the policy tiffin-deny-all if it is missing.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get]
  # Only for named volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tiffin
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tiffin
subjects:
  - kind: ServiceAccount
    name: tiffin
