package rpc

import (
	"context"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

func (sandboxes) GetImage(ctx context.Context, req *v1.GetImageRequest) (*v1.GetImageResponse, error) {
	sb, err := peek(ctx, req)
	if err != nil {
		return nil, err
	}
	image, err := sb.Image(ctx)
	if err != nil {
		return nil, err
	}
	healthcheck, err := healthcheckOf(image.Config.Healthcheck)
	if err != nil {
		return nil, err
	}
	return &v1.GetImageResponse{
		Entrypoint:  image.Config.Entrypoint,
		Cmd:         image.Config.Cmd,
		Workdir:     image.Config.WorkingDir,
		Healthcheck: healthcheck,
	}, nil
}

// healthcheckOf converts the health check of an image's configuration. It returns nil if there is none.
func healthcheckOf(stored json.RawMessage) (*v1.Healthcheck, error) {
	if len(stored) == 0 {
		return nil, nil
	}
	var check struct {
		Test                           []string
		Interval, Timeout, StartPeriod time.Duration
		Retries                        int32
	}
	if err := json.Unmarshal(stored, &check); err != nil {
		return nil, fault.Invalid.Errorf("the image's health check is malformed: %v", err)
	}
	if len(check.Test) == 0 {
		return nil, nil
	}
	return &v1.Healthcheck{
		Test:        check.Test,
		Interval:    durationpb.New(check.Interval),
		Timeout:     durationpb.New(check.Timeout),
		StartPeriod: durationpb.New(check.StartPeriod),
		Retries:     check.Retries,
	}, nil
}
