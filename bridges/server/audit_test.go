package server_test

import (
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/internal/testrig"
)

func TestAuditNamesRefusalsAndOutlivesTheSandbox(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	c := r.as(firstKey)
	id := c.create(&v1.CreateRequest{Network: &v1.Network{Allow: []string{"allowed.example"}}})
	if _, err := exec.LookPath("/usr/bin/curl"); err != nil {
		testrig.Missing(t, "curl is not installed")
	}
	c.sh(id, "! curl -s http://refused.example")
	must(c.Kill(ctx, &v1.KillRequest{SandboxId: id}))(t)

	details := make(map[string]string)
	for _, e := range must(c.GetAudit(ctx, &v1.GetAuditRequest{SandboxId: id}))(t).Events {
		details[e.Kind] += e.Detail
	}
	equal(t, "the policy", details["network"], `{"allow":["allowed.example"]}`)
	if !strings.HasPrefix(details["refuse"], "refused.example") || !strings.Contains(details["refuse"], "the rule refused.example") {
		t.Errorf("the refusals: %q", details["refuse"])
	}
	wantClass(t, "for another tenant", errOf(r.as(secondKey).GetAudit(ctx, &v1.GetAuditRequest{SandboxId: id})), "not_found")
}
