# shellcheck shell=bash
# A Kubernetes cluster and an image registry, for adapters/kubernetes and the
# benchmarks. They run in a network namespace with no route out, which this machine
# reaches over a veth pair. Nothing in the cluster enforces NetworkPolicy.
#
# There are two nodes, each with its own kubelet and containerd. "spare" has a taint,
# so that the test which drains it disturbs no other.

apt_install containerd runc docker-registry busybox-static iproute2 iptables openssl procps

k8s_dir=$RIG_DIR/kubernetes
k8s_tools=$RIG_DIR/k8s-tools
k8s_ip=10.213.77.2
k8s_registry=$k8s_ip:5000
k8s_busybox=tiffin.test/busybox:rig
k8s_pids=()

mkdir -p "$k8s_dir"/{hosts/"$k8s_registry",image/root/bin}
[ -x "$k8s_tools/bin/kubelet" ] || micromamba create --yes --quiet --prefix "$k8s_tools" --channel conda-forge \
	kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd cni-plugins

# k8s_start NAME ARG... runs a daemon in the node's network namespace. GOGC trades
# memory for processor time.
k8s_start() {
	GOGC=400 PATH=$k8s_tools/bin:$PATH setsid nsenter --net="$k8s_netns" "$@" </dev/null >"$k8s_dir/$1-${#k8s_pids[@]}.log" 2>&1 &
	k8s_pids+=($!)
}

# k8s_await COMMAND... repeats a command until it works, for up to three minutes.
k8s_await() {
	local deadline=$((SECONDS + 180))
	until "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)); then
			tail --lines 20 "$k8s_dir"/*.log >&2
			echo "gave up waiting for: $*" >&2
			exit 1
		fi
		sleep 0.5
	done
}

k8s_admin() { "$k8s_tools/bin/kubectl" --kubeconfig "$k8s_dir/admin.yaml" --cache-dir "$k8s_dir/cache" "$@"; }

# k8s_config TOKEN prints a kubeconfig.
k8s_config() {
	cat <<YAML
apiVersion: v1
kind: Config
current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: rig, namespace: tiffin}}]
clusters: [{name: rig, cluster: {server: "https://$k8s_ip:6443", certificate-authority: "$k8s_dir/server.crt"}}]
users: [{name: rig, user: {token: "$1"}}]
YAML
}

k8s_stop() {
	local i
	k8s_admin delete deployments,pods,persistentvolumeclaims --all --all-namespaces --grace-period 1 --timeout 30s || true
	for ((i = ${#k8s_pids[@]} - 1; i >= 0; i--)); do
		kill -KILL "${k8s_pids[i]}" || true
	done
	findmnt --list --noheadings --output TARGET | { grep "^$k8s_dir/" || true; } | sort --reverse | xargs --no-run-if-empty umount --lazy
}
# The kubelet changes these for the whole machine.
sysctl vm.overcommit_memory vm.panic_on_oom kernel.panic kernel.panic_on_oops kernel.keys.root_max{keys,bytes} >"$k8s_dir/sysctls"
on_exit "sysctl --quiet --load '$k8s_dir/sysctls'"
on_exit k8s_stop

# The network. The veth pair goes when the namespace's last process does.
setsid unshare --net sleep infinity </dev/null >/dev/null 2>&1 &
k8s_pids+=($!)
k8s_netns=/proc/$!/ns/net
k8s_await test ! "$k8s_netns" -ef /proc/self/ns/net
ip link add tiffin-k8s type veth peer name uplink netns "${k8s_pids[0]}"
ip address add 10.213.77.1/30 dev tiffin-k8s
ip link set tiffin-k8s up
nsenter --net="$k8s_netns" sh -ec "ip link set lo up; ip address add $k8s_ip/30 dev uplink; ip link set uplink up"
# Tests reach the pods of `tiffin serve`, as a Service would.
nsenter --net="$k8s_netns" sysctl --quiet --write net.ipv4.ip_forward=1
ip route add 10.213.80.0/23 via $k8s_ip

# The control plane.
openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=tiffin-rig -addext "subjectAltName=IP:$k8s_ip" \
	-keyout "$k8s_dir/server.key" -out "$k8s_dir/server.crt" 2>/dev/null
k8s_token=$(openssl rand -hex 16)
(
	umask 077
	echo "$k8s_token,admin,admin,system:masters" >"$k8s_dir/tokens.csv"
	k8s_config "$k8s_token" >"$k8s_dir/admin.yaml"
)
# A replica waits for etcd or the registry at every event. They keep their data in memory,
# since other tests keep the disk busy.
mkdir "$k8s_dir/memory"
mount -t tmpfs tmpfs "$k8s_dir/memory"
k8s_start etcd --data-dir "$k8s_dir/memory/etcd" --unsafe-no-fsync --heartbeat-interval 500 --election-timeout 2500 --log-level error
k8s_start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $k8s_ip --cert-dir "$k8s_dir" \
	--tls-cert-file "$k8s_dir/server.crt" --tls-private-key-file "$k8s_dir/server.key" \
	--token-auth-file "$k8s_dir/tokens.csv" --authorization-mode RBAC \
	--service-account-issuer https://rig.test --service-account-key-file "$k8s_dir/server.key" \
	--service-account-signing-key-file "$k8s_dir/server.key" --service-cluster-ip-range 10.213.79.0/24 \
	--kubelet-preferred-address-types InternalIP --disable-admission-plugins TaintNodesByCondition \
	--enable-priority-and-fairness=false

# The registry.
cat >"$k8s_dir/registry.yaml" <<YAML
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: "$k8s_dir/memory/registry"}, delete: {enabled: true}}
http: {addr: "$k8s_registry"}
YAML
k8s_start docker-registry serve "$k8s_dir/registry.yaml"

printf 'server = "http://%s"\n[host."http://%s"]\n' "$k8s_registry" "$k8s_registry" >"$k8s_dir/hosts/$k8s_registry/hosts.toml"

# One image serves as every pod's pause container and as Tiffin's init image.
(
	cd "$k8s_dir/image"
	cp "$(command -v busybox)" root/bin/busybox
	busybox --list | grep --line-regexp --invert-match busybox | xargs -I{} ln -s busybox root/bin/{}
	tar --create --file layer.tar --directory root bin
	cat >config.json <<JSON
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Cmd": ["sleep", "2147483647"], "Env": ["PATH=/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | cut -d' ' -f1)"]}}
JSON
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$k8s_busybox\"], \"Layers\": [\"layer.tar\"]}]" >manifest.json
	tar --create --file image.tar manifest.json config.json layer.tar
)

# k8s_node NAME NUMBER KUBELET_FLAG... starts a node.
k8s_node() {
	local dir=$k8s_dir/$1 cgroups
	mkdir -p "$dir/cni"
	cat >"$dir/cni/10-rig.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "$1", "plugins": [{
  "type": "bridge", "bridge": "pods$2", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.213.8$2.0/24", "dataDir": "$dir/ipam"}
}]}
JSON
	cat >"$dir/containerd.toml" <<TOML
version = 2
root = "$dir/containerd"
state = "$dir/run"
grpc.address = "$dir/containerd.sock"
[plugins."io.containerd.internal.v1.opt"]
path = "$dir/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$k8s_busybox"
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
cni = {bin_dir = "$k8s_tools/lib/cni", conf_dir = "$dir/cni"}
registry = {config_path = "$k8s_dir/hosts"}
TOML
	k8s_start containerd --config "$dir/containerd.toml" --log-level warn
	k8s_await ctr --address "$dir/containerd.sock" version
	ctr --address "$dir/containerd.sock" --namespace k8s.io images import "$k8s_dir/image/image.tar" >/dev/null

	# A kubelet kills the pods that it does not know in its cgroup, so each has its own.
	for cgroups in $(findmnt --list --noheadings --output TARGET --types cgroup,cgroup2); do
		mkdir -p "$cgroups/tiffin-$1"
	done
	cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$dir/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
address: $k8s_ip
port: 1025$2
healthzPort: 0
cgroupDriver: cgroupfs
cgroupRoot: /tiffin-$1
failSwapOn: false
evictionHard: {memory.available: 50Mi}
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
podLogsDir: $dir/pods
volumePluginDir: $dir/plugins
podPidsLimit: 2048
resolvConf: ""
YAML
	k8s_start kubelet --config "$dir/kubelet.yaml" --kubeconfig "$k8s_dir/admin.yaml" --root-dir "$dir/kubelet" \
		--cert-dir "$dir/kubelet/pki" --hostname-override "$1" --node-ip $k8s_ip --housekeeping-interval 1m "${@:3}"
}

# The nodes, and the controllers that accounts, volumes and deployments need.
k8s_await k8s_admin get --raw /readyz
k8s_start kube-scheduler --kubeconfig "$k8s_dir/admin.yaml" --leader-elect=false --secure-port 0
k8s_start kube-controller-manager --kubeconfig "$k8s_dir/admin.yaml" --leader-elect=false --secure-port 0 \
	--controllers serviceaccount,persistentvolume-binder,pvc-protection,pv-protection --enable-hostpath-provisioner \
	--controllers deployment,replicaset,disruption,garbagecollector,root-ca-cert-publisher \
	--root-ca-file "$k8s_dir/server.crt"
k8s_node rig 0
k8s_node spare 1 --register-with-taints rig.test/spare=:NoSchedule

# Tests get only the rights of the manifest that users apply. They also have them
# in a namespace whose Pod Security level forbids NET_ADMIN.
k8s_admin apply --filename - >/dev/null <<YAML
# Namespaces, runtime classes and storage.
{apiVersion: v1, kind: Namespace, metadata: {name: tiffin}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: baseline, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: plain}, handler: runc}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: uninstalled}, handler: uninstalled}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: rig, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/host-path
YAML
for k8s_namespace in tiffin baseline; do
	k8s_admin apply --namespace $k8s_namespace --filename "$(dirname "${BASH_SOURCE[0]}")/../../adapters/kubernetes/rbac.yaml" >/dev/null
	k8s_await k8s_admin get --namespace $k8s_namespace serviceaccount default
done
k8s_admin apply --filename "$(dirname "${BASH_SOURCE[0]}")/../../adapters/kubernetes/rbac-replicas.yaml" >/dev/null
k8s_admin create rolebinding tests --namespace baseline --role tiffin --serviceaccount tiffin:tiffin >/dev/null
k8s_config "$(k8s_admin create token tiffin --duration 240h)" >"$k8s_dir/tiffin.yaml"
k8s_await k8s_admin wait node/rig node/spare --for condition=Ready --timeout 10s

export TIFFIN_TEST_KUBECONFIG=$k8s_dir/tiffin.yaml
# This one may deploy servers and drain a node.
export TIFFIN_TEST_ADMIN_KUBECONFIG=$k8s_dir/admin.yaml
export TIFFIN_TEST_KUBECTL=$k8s_tools/bin/kubectl
# The node pulls what tests push here.
export TIFFIN_TEST_KUBERNETES_REGISTRY=$k8s_registry
export TIFFIN_TEST_KUBERNETES_INIT_IMAGE=$k8s_busybox
