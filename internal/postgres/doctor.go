package postgres

import (
	"context"
	_ "embed"
	"strings"
)

// Installation is what the server says about Nightjar's place in it.
type Installation struct {
	// ReadOnly says why nothing can be written, and is empty if it can.
	ReadOnly string
	// Grants is SQL that gives this role what it lacks in Nightjar's schema, and is empty if it lacks nothing.
	Grants string
	// Publications are those that carry Nightjar's tables.
	Publications []string
}

//go:embed sql/installation.sql
var describeInstallationSQL string

// DescribeInstallation reads the server's catalog, and works before Nightjar's schema exists.
func DescribeInstallation(ctx context.Context, pool *Pool) (Installation, error) {
	var installation Installation
	var grants []string
	err := pool.QueryRow(ctx, describeInstallationSQL).Scan(&installation.ReadOnly, &grants, &installation.Publications)
	installation.Grants = strings.Join(grants, " ")
	return installation, err
}
