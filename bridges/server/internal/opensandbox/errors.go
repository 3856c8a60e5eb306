package opensandbox

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// The codes of what is not found.
const (
	codeNoSandbox  = "SANDBOX_NOT_FOUND"
	codeNoSnapshot = "SNAPSHOT_NOT_FOUND"
	codeNoFile     = "FILE_NOT_FOUND"
	codeNoContext  = "CONTEXT_NOT_FOUND"
)

var (
	errNoKey = &apiError{http.StatusUnauthorized, "INVALID_API_KEY",
		errors.New("the API key is missing or wrong: set OPEN_SANDBOX_API_KEY, or send it as OPEN-SANDBOX-API-KEY")}
	errNoToken = &apiError{http.StatusUnauthorized, "INVALID_ACCESS_TOKEN",
		errors.New("this endpoint's token is missing, wrong or expired: " +
			"use the whole endpoint that the server returned, with its headers")}
)

// An apiError is an error with the status and the code that it is sent with.
type apiError struct {
	status int
	code   string
	error
}

func (e *apiError) Unwrap() error { return e.error }

// answers maps the codes of core's error classes to the protocol's.
var answers = map[string]apiError{
	"not_found":   {status: http.StatusNotFound, code: "NOT_FOUND"},
	"lost":        {status: http.StatusNotFound, code: codeNoSandbox},
	"exists":      {status: http.StatusConflict, code: "ALREADY_EXISTS"},
	"stopped":     {status: http.StatusConflict, code: "SANDBOX_NOT_RUNNING"},
	"paused":      {status: http.StatusConflict, code: "SANDBOX_NOT_RUNNING"},
	"permission":  {status: http.StatusForbidden, code: "FORBIDDEN"},
	"limit":       {status: http.StatusForbidden, code: "LIMIT_EXCEEDED"}, // after 429 the SDKs would try again
	"unsupported": {status: http.StatusNotImplemented, code: "NOT_SUPPORTED"},
	"unavailable": {status: http.StatusServiceUnavailable, code: "UNAVAILABLE"},
	"protocol":    {status: http.StatusInternalServerError, code: "RUNTIME_ERROR"},
	"":            {status: http.StatusInternalServerError, code: "RUNTIME_ERROR"},
}

// answerTo returns how an error is sent. Any class that answers lacks is the request's fault.
func answerTo(err error) (status int, code string) {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known.status, known.code
	}
	if errors.Is(err, compat.ErrTooLarge) {
		return http.StatusRequestEntityTooLarge, "REQUEST_TOO_LARGE"
	}
	answer := answers[fault.Code(err)]
	return cmp.Or(answer.status, http.StatusBadRequest), cmp.Or(answer.code, "INVALID_REQUEST")
}

// refuse answers with an error in the protocol's shape.
func refuse(w http.ResponseWriter, err error) {
	status, code := answerTo(err)
	_ = compat.WriteJSON(w, status, map[string]string{"code": code, "message": err.Error()}) // the client may have gone
}

// missing gives err a code if it is of class ErrNotFound.
func missing(code string, err error) error {
	if errors.Is(err, core.ErrNotFound) {
		return &apiError{http.StatusNotFound, code, err}
	}
	return err
}

func unsupported(what string) error {
	return fault.Unsupported.Errorf("Tiffin does not support %.300s", what)
}

func errNoRoute(r *http.Request) error { return unsupported(r.Method + " " + r.URL.EscapedPath()) }
