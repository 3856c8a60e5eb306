package server_test

import (
	"testing"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
)

func TestADiskBuysNoMemory(t *testing.T) {
	const most = 3 << 30
	c := newRig(t, func(cfg *server.Config) { cfg.Limits.Memory = most }).as(firstKey)
	res, err := c.Create(t.Context(), &v1.CreateRequest{Limits: &v1.Limits{DiskBytes: 10 << 30}})
	if classOf(err) == "unsupported" { // this user has no cgroup, so the maximum cannot hold
		return
	}
	equal(t, "the memory", must(res, err)(t).Sandbox.Enforced.MemoryBytes, most)
}
