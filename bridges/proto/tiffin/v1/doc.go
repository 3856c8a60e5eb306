// Package tiffinv1 holds the messages of Tiffin's Connect API. Its clients are in
// package tiffinv1connect, and docs/api.md is its manual.
package tiffinv1
