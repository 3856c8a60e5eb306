// Package typescript has no Go code. Its folder is the npm package tiffin-sandbox, and
// its test runs that package's tests against a real server.
package typescript
