#!/bin/sh
# Does one step as the user under test. Each step is a boot of the machine.
set -eu
export HOME=/home/$USER TIFFIN_GUEST=/bin/tiffin-guest TIFFIN_BACKEND=local
cd "$HOME"

# work NAME makes a sandbox with a checkout, a variable, a policy and changes.
work() {
	tiffin create --name "$1" --image dir:/image --repo repo --env KEPT=variable --deny denied.test
	tiffin exec "$1" -- sh -c 'echo first >edited'
	tiffin snapshot create "$1" --name "$1-saved"
	tiffin exec "$1" -- sh -c 'echo second >edited; rm deleted; seq 200000 >big; for n in $(seq 50); do echo $n >$n; done'
}

# show NAME prints all that the sandbox must keep.
show() {
	tiffin exec "$1" -- sh -c 'echo "$KEPT"; cat edited; ls | wc -l; cat big [0-9]* | md5sum'
	tiffin diff "$1" --patch | md5sum
	tiffin net "$1"
}

report() {
	show "$1" | sed "s/^/$2 $1: /"
}

case $1 in
stop)
	mkdir repo
	echo original | tee repo/edited >repo/deleted
	work stopped
	report stopped before
	tiffin stop stopped
	;;
run)
	report stopped after
	tiffin rollback stopped stopped-saved
	test "$(tiffin exec stopped -- cat edited)" = first
	work running
	tiffin exec running -- sh -c 'sleep 600 >/dev/null 2>&1 &'
	report running before
	;;
check)
	tiffin info running | grep 'State *stopped'
	test -z "$(tiffin prune)"
	report running after
	;;
esac
