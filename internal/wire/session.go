// Package wire is the protocol between the host and the guest.
//
// A connection opens with a greeting from each side and then carries a session
// of package mux. The host opens one stream for each call:
//
//	host:  Call, Message (the request), then for an upload Data... End
//	guest: for a download Data, Stderr and Message frames, then Reply or Error
//
// The host closes the stream when it has what it needs. Closing it earlier
// cancels the call.
package wire

import (
	"fmt"
	"io"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// Version changes only when an older peer could misread a newer one. A new
// call or a new optional field does not change it.
const Version = 1

// Magic starts each greeting.
const Magic = "\x00tiffin\n"

// A Role is what a side declares itself to be in its greeting.
type Role byte

// The host's roles. An ephemeral sandbox ends when its owner's connection does.
const (
	RoleClient Role = 'c'
	RoleOwner  Role = 'o'
)

// The guest's roles.
const (
	// RoleGuest is a guest that takes calls.
	RoleGuest Role = 'g'
	// RoleStarting is a guest that waits for Init.
	RoleStarting Role = 's'
	// RoleStopped is a guest that has ended its workload, and only holds the files.
	RoleStopped Role = 'x'
)

// Greet sends this side's greeting.
func Greet(w io.Writer, role Role) error {
	_, err := w.Write(append([]byte(Magic), Version, byte(role)))
	return err
}

// ReadGreeting reads the other side's greeting and returns its role.
func ReadGreeting(r io.Reader) (Role, error) {
	var buf [len(Magic) + 2]byte
	if _, err := io.ReadFull(r, buf[:]); err != nil {
		return 0, fmt.Errorf("read greeting: %w", err)
	}
	if string(buf[:len(Magic)]) != Magic {
		return 0, fault.Protocol.Errorf("expected Tiffin's greeting, got %q", buf[:])
	}
	if v := buf[len(Magic)]; v != Version {
		return 0, fault.Protocol.Errorf("the other side speaks protocol %d and this one %d: "+
			"use a guest from the same release of Tiffin (check TIFFIN_GUEST)", v, Version)
	}
	return Role(buf[len(Magic)+1]), nil
}
