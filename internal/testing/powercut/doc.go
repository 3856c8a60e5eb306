// Package powercut tests the local backend on a machine that loses its power and
// reboots. The machine is QEMU's, with a distribution's kernel and an ext4 disk.
package powercut
