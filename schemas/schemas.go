// Package schemas embeds the JSON Schemas of events, control records and policies, and the
// OpenAPI description of the HTTP API.
package schemas

import "embed"

// Files holds event.schema.json, control.schema.json, policy.schema.json and openapi.yaml.
//
//go:embed *.json openapi.yaml
var Files embed.FS
