// Package api holds the JSON types, paths and header names of the HTTP API.
//
// It imports only the standard library, so that the client and the server can share it without sharing
// dependencies.
package api
