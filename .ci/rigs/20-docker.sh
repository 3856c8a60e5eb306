# shellcheck shell=bash
# A Docker daemon for adapters/docker and the benchmarks. It has its own socket,
# folders and network namespace, so it leaves the machine's interfaces, firewall
# and any other daemon alone.

apt_install docker.io runsc iproute2

docker_dir=$RIG_DIR/docker
docker_host=unix://$RIG_DIR/docker.sock
mkdir -p "$docker_dir"
cat >"$docker_dir/daemon.json" <<JSON
{
  "hosts": ["$docker_host"],
  "data-root": "$docker_dir/data",
  "exec-root": "$docker_dir/run",
  "pidfile": "$docker_dir/pid",
  "deprecated-key-path": "$docker_dir/key.json",
  "containerd-namespace": "tiffin-test",
  "bridge": "none",
  "iptables": false,
  "ip-forward": false,
  "ip-masq": false,
  "runtimes": {"runsc": {"path": "$(command -v runsc)", "runtimeArgs": ["--network=none"]}}
}
JSON

# shellcheck disable=SC2016 # the inner shell expands it
setsid unshare --net sh -c 'ip link set lo up && exec dockerd --config-file "$0"' "$docker_dir/daemon.json" \
  </dev/null >"$docker_dir/log" 2>&1 &
docker_pid=$!
on_exit "kill $docker_pid && timeout 30 tail --pid=$docker_pid -f /dev/null"

for _ in $(seq 300); do
  docker -H "$docker_host" version >/dev/null 2>&1 && break
  sleep 0.2
done
docker -H "$docker_host" version >/dev/null || { cat "$docker_dir/log" >&2; exit 1; }

export TIFFIN_TEST_DOCKER=$docker_host
# Where a test's registry must listen for the daemon to reach it.
export TIFFIN_TEST_DOCKER_NETNS=/proc/$docker_pid/ns/net
export TIFFIN_TEST_DOCKER_GVISOR=runsc
