package rpc

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
)

type sandboxes struct {
	preview func(ctx context.Context, id string, port int) (url, token string, err error)
}

// A sandboxRequest names a sandbox.
type sandboxRequest interface{ GetSandboxId() string }

// use returns the sandbox that a request names, if it is the caller's.
func use(ctx context.Context, req sandboxRequest) (*core.Sandbox, error) {
	return fleet.From(ctx).Use(ctx, req.GetSandboxId())
}

// peek is use for a request that only looks, and so must not keep the sandbox running.
func peek(ctx context.Context, req sandboxRequest) (*core.Sandbox, error) {
	return fleet.From(ctx).Peek(ctx, req.GetSandboxId())
}

// act answers a request that does something to a sandbox, and returns nothing.
func act[Response any](ctx context.Context, req sandboxRequest, fn func(*core.Sandbox) error) (*Response, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	return new(Response), fn(sb)
}

func (sandboxes) Create(ctx context.Context, req *v1.CreateRequest) (*v1.CreateResponse, error) {
	spec, err := specOf(req)
	if err != nil {
		return nil, err
	}
	sb, err := fleet.From(ctx).Create(ctx, spec)
	sandbox, err := describe(ctx, sb, err)
	return &v1.CreateResponse{Sandbox: sandbox}, err
}

func (sandboxes) Get(ctx context.Context, req *v1.GetRequest) (*v1.GetResponse, error) {
	sb, err := peek(ctx, req)
	sandbox, err := describe(ctx, sb, err)
	return &v1.GetResponse{Sandbox: sandbox}, err
}

func (sandboxes) List(ctx context.Context, req *v1.ListRequest) (*v1.ListResponse, error) {
	list := fleet.From(ctx).List
	if req.All {
		list = fleet.From(ctx).ListAll
	}
	infos, err := list(ctx, req.Labels)
	return &v1.ListResponse{Sandboxes: lists.Map(infos, sandboxOf)}, err
}

func (sandboxes) ListEnded(ctx context.Context, req *v1.ListEndedRequest) (*v1.ListEndedResponse, error) {
	ends, err := fleet.From(ctx).ListEnded(ctx, req.Labels)
	return &v1.ListEndedResponse{Ends: lists.Map(ends, func(end core.End) *v1.End {
		return &v1.End{
			Id: end.ID, Labels: end.Labels, At: timestamp(end.At), Reason: text(end.Reason), Killed: end.Killed,
		}
	})}, err
}

func (sandboxes) Renew(ctx context.Context, req *v1.RenewRequest) (*v1.RenewResponse, error) {
	ttl, err := ttlOf(req.Ttl, req.NoExpiry)
	if err != nil {
		return nil, err
	}
	sb, err := use(ctx, req)
	if err == nil {
		_, err = sb.Renew(ctx, ttl)
	}
	sandbox, err := describe(ctx, sb, err)
	return &v1.RenewResponse{Sandbox: sandbox}, err
}

func (sandboxes) KeepAlive(ctx context.Context, req *v1.KeepAliveRequest) (*v1.KeepAliveResponse, error) {
	next, err := fleet.From(ctx).KeepAlive(ctx, req.SandboxId)
	return &v1.KeepAliveResponse{Next: durationOf(next)}, err
}

func (sandboxes) SetLabels(ctx context.Context, req *v1.SetLabelsRequest) (*v1.SetLabelsResponse, error) {
	return &v1.SetLabelsResponse{}, fleet.From(ctx).SetLabels(ctx, req.SandboxId, req.Labels)
}

func (sandboxes) Pause(ctx context.Context, req *v1.PauseRequest) (*v1.PauseResponse, error) {
	return act[v1.PauseResponse](ctx, req, func(sb *core.Sandbox) error { return sb.Pause(ctx) })
}

func (sandboxes) Resume(ctx context.Context, req *v1.ResumeRequest) (*v1.ResumeResponse, error) {
	return act[v1.ResumeResponse](ctx, req, func(sb *core.Sandbox) error { return sb.Resume(ctx) })
}

func (sandboxes) Stop(ctx context.Context, req *v1.StopRequest) (*v1.StopResponse, error) {
	return &v1.StopResponse{}, fleet.From(ctx).Stop(ctx, req.SandboxId, "")
}

func (sandboxes) Wake(ctx context.Context, req *v1.WakeRequest) (*v1.WakeResponse, error) {
	return act[v1.WakeResponse](ctx, req, func(sb *core.Sandbox) error { return sb.Start(ctx) })
}

func (sandboxes) Kill(ctx context.Context, req *v1.KillRequest) (*v1.KillResponse, error) {
	return &v1.KillResponse{}, fleet.From(ctx).Kill(ctx, req.SandboxId)
}

func (sandboxes) Fork(ctx context.Context, req *v1.ForkRequest) (*v1.ForkResponse, error) {
	ttl, err := ttlOf(req.Ttl, false)
	if err != nil {
		return nil, err
	}
	opts := core.ForkOptions{Name: req.Name, Labels: req.Labels, TTL: ttl}
	forks, err := fleet.From(ctx).ForkMany(ctx, req.SandboxId, int(cmp.Or(req.Count, 1)), opts)
	if err != nil {
		return nil, err
	}
	reply := new(v1.ForkResponse)
	for _, fork := range forks {
		sandbox, err := describe(ctx, fork, nil)
		if err != nil {
			return nil, err
		}
		reply.Sandboxes = append(reply.Sandboxes, sandbox)
	}
	reply.Sandbox = reply.Sandboxes[0]
	return reply, nil
}

func (sandboxes) GetMetrics(ctx context.Context, req *v1.GetMetricsRequest) (*v1.GetMetricsResponse, error) {
	sb, err := peek(ctx, req)
	if err != nil {
		return nil, err
	}
	m, err := sb.Metrics(ctx)
	return &v1.GetMetricsResponse{
		CpuTime: durationpb.New(m.CPUTime), MemoryBytes: m.Memory, Processes: int32(m.Processes),
	}, err
}

func (sandboxes) SetNetwork(ctx context.Context, req *v1.SetNetworkRequest) (*v1.SetNetworkResponse, error) {
	return &v1.SetNetworkResponse{}, fleet.From(ctx).SetNetwork(ctx, req.SandboxId, networkOf(req.Network))
}

func (sandboxes) WaitForPort(ctx context.Context, req *v1.WaitForPortRequest) (*v1.WaitForPortResponse, error) {
	return act[v1.WaitForPortResponse](ctx, req, func(sb *core.Sandbox) error {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(req.Timeout.AsDuration(), time.Minute))
		defer cancel()
		return sb.WaitForPort(ctx, int(req.Port))
	})
}

func (s sandboxes) GetPreview(ctx context.Context, req *v1.GetPreviewRequest) (*v1.GetPreviewResponse, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	url, token, err := s.preview(ctx, sb.ID(), int(req.Port))
	return &v1.GetPreviewResponse{Url: url, Token: token}, err
}
