package e2b

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// errUnknownUser marks an acting user that the sandbox does not have.
var errUnknownUser = errors.New("unknown user")

// A failure is an error on the wire. The SDKs read Code, not the response's status.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// A lateError came after the reply had begun. Unless that has told of it, the
// connection is cut, so that the client cannot take a part for the whole.
type lateError struct {
	error
	abort bool
}

func (e *lateError) Unwrap() error { return e.error }

func refuse(w http.ResponseWriter, status int, message string) {
	_ = compat.WriteJSON(w, status, failure{status, message}) // the client may have gone
}

// An outcome is how each part of the protocol tells of a class of error.
type outcome struct {
	class          error
	control, inner int
	code           connect.Code
}

// outcomes are in order of precedence. The SDKs take only a 502 from an inner route
// for a sandbox that has gone: a 404 there is a missing file.
var outcomes = []outcome{
	{errUnknownUser, http.StatusUnauthorized, http.StatusUnauthorized, connect.CodeUnauthenticated},
	{compat.ErrTooLarge, http.StatusRequestEntityTooLarge, http.StatusRequestEntityTooLarge,
		connect.CodeResourceExhausted},
	{core.ErrLost, http.StatusNotFound, http.StatusBadGateway, connect.CodeUnavailable},
	{core.ErrStopped, http.StatusConflict, http.StatusBadGateway, connect.CodeUnavailable},
	{core.ErrPaused, http.StatusConflict, http.StatusBadGateway, connect.CodeUnavailable},
	{core.ErrInvalid, http.StatusBadRequest, http.StatusBadRequest, connect.CodeInvalidArgument},
	{core.ErrNotFound, http.StatusNotFound, http.StatusNotFound, connect.CodeNotFound},
	{core.ErrExists, http.StatusConflict, http.StatusConflict, connect.CodeAlreadyExists},
	{core.ErrPermission, http.StatusForbidden, http.StatusForbidden, connect.CodePermissionDenied},
	{core.ErrIsDir, http.StatusBadRequest, http.StatusBadRequest, connect.CodeInvalidArgument},
	{core.ErrNotDir, http.StatusBadRequest, http.StatusBadRequest, connect.CodeInvalidArgument},
	{core.ErrNotEmpty, http.StatusBadRequest, http.StatusBadRequest, connect.CodeInvalidArgument},
	{core.ErrUnsupported, http.StatusNotImplemented, http.StatusNotImplemented, connect.CodeUnimplemented},
	{core.ErrLimit, http.StatusTooManyRequests, http.StatusInsufficientStorage, connect.CodeResourceExhausted},
	{core.ErrUnavailable, http.StatusServiceUnavailable, http.StatusServiceUnavailable, connect.CodeUnavailable},
	{context.DeadlineExceeded, http.StatusGatewayTimeout, http.StatusGatewayTimeout, connect.CodeDeadlineExceeded},
	{context.Canceled, http.StatusRequestTimeout, http.StatusRequestTimeout, connect.CodeCanceled},
}

func outcomeOf(err error) outcome {
	for _, o := range outcomes {
		if errors.Is(err, o.class) {
			return o
		}
	}
	return outcome{nil, http.StatusInternalServerError, http.StatusInternalServerError, connect.CodeInternal}
}

func controlStatus(err error) int { return outcomeOf(err).control }
func innerStatus(err error) int   { return outcomeOf(err).inner }

// explain words an error for the SDKs, which look for "was not found".
func (c *call) explain(err error) error {
	switch {
	case c.ctx.Err() != nil: // a shutdown says so in the cause
		return context.Cause(c.ctx)
	case errors.Is(err, core.ErrLost):
		return fault.Lost.Errorf("sandbox %.40q was not found: the sandbox was killed or reached its end of life (%w)",
			c.id, err)
	case errors.Is(err, core.ErrPaused):
		return fault.Paused.Errorf("sandbox %.40q was not found running: it is paused, and connecting to it resumes it",
			c.id)
	}
	return err
}

// connectError returns an error as Connect sends it, or nil for none.
func (c *call) connectError(err error) *connect.Error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*connect.Error](err); ok {
		return known
	}
	err = c.explain(err)
	return connect.NewError(outcomeOf(err).code, err)
}
