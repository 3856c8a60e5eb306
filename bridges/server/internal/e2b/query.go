package e2b

import (
	"net/url"
	"slices"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

var fileParameters = []string{"path", "username", "signature", "signature_expiration"}

// parameters are what each route takes in its query. The other routes take nothing.
var parameters = map[string][]string{
	"GET /v2/sandboxes":           {"metadata", "state", "template", "startedAfter", "order", "limit", "nextToken"},
	"GET /sandboxes/{id}/metrics": {"start", "end"},
	"GET /snapshots":              {"sandboxID", "name", "order", "limit", "nextToken"},

	"GET /templates/{id}/builds/{build}/status": {"logsOffset", "limit"},
	"PUT " + uploadPath + "{hash}":              {"token"},

	"GET /files":  fileParameters,
	"POST /files": fileParameters,
}

// checkQuery refuses a query of which the route with a pattern would ignore a part.
func checkQuery(pattern, rawQuery string) error {
	if pattern == "/" { // That route refuses the whole request.
		return nil
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return fault.Invalid.Errorf("the query: %w", err)
	}
	for name := range query {
		if !slices.Contains(parameters[pattern], name) {
			return fault.Unsupported.Errorf("Tiffin does not support the parameter %.80q of %s: leave it out",
				name, pattern)
		}
	}
	return nil
}
