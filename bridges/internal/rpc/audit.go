package rpc

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/internal/fleet"
	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/core"
)

func (sandboxes) GetAudit(ctx context.Context, req *v1.GetAuditRequest) (*v1.GetAuditResponse, error) {
	events, err := fleet.From(ctx).Audit(ctx, req.SandboxId)
	return &v1.GetAuditResponse{Events: each(events, func(e core.Event) *v1.AuditEvent {
		return &v1.AuditEvent{
			Time: timestamp(e.Time), Kind: string(e.Kind), ProcessId: e.Process, Args: e.Args, Script: e.Script,
			Exit: exitOf(e.Exit), Path: e.Path, User: e.User, Detail: detailOf(e), Error: e.Error,
		}
	})}, err
}

// detailOf adds to an event's detail what it says of the network.
func detailOf(e core.Event) string {
	switch {
	case e.Refusal != nil && e.Refusal.Rule != "":
		return e.Host + " " + e.Refusal.Reason + " (the rule " + e.Refusal.Rule + " would allow it)"
	case e.Refusal != nil:
		return e.Host + " " + e.Refusal.Reason
	case e.Host != "":
		return strings.TrimSpace(e.Host + " " + e.Detail)
	case e.Network != nil:
		policy, _ := json.Marshal(e.Network) // strings and a bool
		return string(policy)
	}
	return e.Detail
}
