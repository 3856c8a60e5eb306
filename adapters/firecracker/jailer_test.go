//go:build linux && amd64

package firecracker

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

func TestRealJailer(t *testing.T) {
	adapter := genuine(t)
	unjailed := adapter
	if adapter.Jailer = os.Getenv("TIFFIN_TEST_JAILER"); adapter.Jailer == "" || os.Geteuid() != 0 {
		t.Skip("it needs root, and Firecracker's jailer in TIFFIN_TEST_JAILER")
	}
	creator := openClient(t, adapter)
	sb, err := creator.Create(t.Context(), core.Spec{Image: busyBox(t)})
	if err != nil {
		t.Fatal(err)
	}
	defer sb.Close()
	output(t, sb, "echo jailed >note")

	m := machine(filepath.Join(creator.Home(), name, "machines", sb.ID()))
	pid, err := os.ReadFile(m.inRoot(filepath.Base(adapter.Binary) + ".pid"))
	if err != nil {
		t.Fatal(err)
	}
	process := "/proc/" + string(pid)
	user := (&boot{id: sb.ID()}).jailUser()
	if status, err := os.ReadFile(process + "/status"); !strings.Contains(string(status), fmt.Sprintf("Uid:\t%d\t", user.uid)) {
		t.Errorf("Firecracker does not run as %d: %s, %v", user.uid, status, err)
	}
	if _, err := os.Stat(process + "/root/" + scratchFile); err != nil {
		t.Errorf("Firecracker's root is not the machine's: %v", err)
	}

	// A client needs no jailer to use and to end a jailed machine.
	client, err := core.Open(t.Context(), core.Options{Adapter: unjailed, Home: creator.Home()})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	other, err := client.Connect(t.Context(), sb.ID())
	if err != nil {
		t.Fatal(err)
	}
	if got := output(t, other, "cat note"); got != "jailed\n" {
		t.Errorf("got %q", got)
	}
	if err := other.Kill(t.Context()); err != nil {
		t.Error(err)
	}
	wantNoMachines(t, client)
}
