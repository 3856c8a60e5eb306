// Package diskspace measures the disks of this machine.
package diskspace
