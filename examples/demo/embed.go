// Package example embeds the config and the data that `nightjar demo` runs.
package example

import _ "embed"

// Config is the demo's nightjar.toml.
//
//go:embed nightjar.toml
var Config string

// Schema makes and fills the demo's tables.
//
//go:embed schema.sql
var Schema string
