package rpc

import (
	"context"

	"google.golang.org/protobuf/proto"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
)

// auditPageSize is the size in bytes at which a page of a trail is full.
const auditPageSize = 2 << 20

func (sandboxes) GetAudit(ctx context.Context, req *v1.GetAuditRequest) (*v1.GetAuditResponse, error) {
	events, err := fleet.From(ctx).Audit(ctx, req.SandboxId, req.Cursor)
	if err != nil {
		return nil, err
	}
	var page v1.GetAuditResponse
	var size int
	var cursor int64
	for event, err := range events {
		if err != nil {
			return nil, err
		}
		if size >= auditPageSize {
			page.NextCursor = cursor
			break
		}
		message := eventOf(event)
		page.Events = append(page.Events, message)
		size += proto.Size(message)
		cursor = event.Cursor
	}
	return &page, nil
}

func eventOf(e core.Event) *v1.AuditEvent {
	event := &v1.AuditEvent{
		Time: timestamp(e.Time), Kind: string(e.Kind), ProcessId: e.Process, Args: e.Args, Script: e.Script,
		Exit: exitOf(e.Exit), Path: e.Path, User: e.User, Detail: e.Detail, Error: e.Error, Host: e.Host,
	}
	if e.Refusal != nil {
		event.Refusal = refusalOf(*e.Refusal)
	}
	if e.Network != nil {
		event.Network = policyOf(*e.Network)
	}
	return event
}

// newRefusals returns those that no client has been told of.
func newRefusals(sb *core.Sandbox) []*v1.Refusal {
	refusals, _ := sb.Refusals() // Refusals only explain a result, which stands without them.
	return lists.Map(refusals, refusalOf)
}

func refusalOf(r core.Refusal) *v1.Refusal {
	return &v1.Refusal{Host: r.Host, Reason: r.Reason, Rule: r.Rule}
}
