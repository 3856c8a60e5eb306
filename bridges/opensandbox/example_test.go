package opensandbox_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/tiffin-sandbox/tiffin/bridges/opensandbox"
)

// With no keys, the handler refuses each call in OpenSandbox's shape.
func ExampleHandler() {
	handler := opensandbox.Handler(opensandbox.Options{}, http.NotFoundHandler())

	res := httptest.NewRecorder()
	handler.ServeHTTP(res, httptest.NewRequest(http.MethodGet, "/v1/sandboxes", nil))
	fmt.Println(res.Code, res.Body)
	// Output: 401 {"code":"INVALID_API_KEY","message":"the API key is missing or wrong: set OPEN_SANDBOX_API_KEY, or send it as OPEN-SANDBOX-API-KEY"}
}
