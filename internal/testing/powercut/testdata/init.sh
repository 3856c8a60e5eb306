#!/bin/sh
# The machine's first process, once it is on its disk. The kernel's command line sets
# STEP and USER.
export PATH=/bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs tmp /tmp
mkdir -p "/home/$USER"
chown "$USER" "/home/$USER"

if ! su -s /bin/sh "$USER" -c "USER=$USER PATH=/bin sh /steps.sh $STEP"; then
	echo "the step failed"
	reboot -f
fi
echo "the step is done"
if [ "$STEP" = stop ]; then
	sleep 600 # The test cuts the power.
fi

# This is what any init does at a reboot.
kill -TERM -1
sleep 1
kill -KILL -1
sync
reboot -f
