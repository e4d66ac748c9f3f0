package postgres

import (
	"context"
	"embed"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/nightjar-run/nightjar/internal/failure"
)

//go:embed migrations/*.sql
var migrations embed.FS

//go:embed sql/create_schema.sql
var createSchemaSQL string

//go:embed sql/schema_version.sql
var schemaVersionSQL string

// SchemaVersion is the version that this build needs. Migrations are numbered from 1 with no gaps.
func SchemaVersion() int {
	files, _ := migrations.ReadDir("migrations")
	return len(files)
}

// Migrate brings the schema up to date and returns how many migrations it applied. Hosts that call it at once wait
// for each other.
func Migrate(ctx context.Context, pool *Pool) (applied int, err error) {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return 0, err
	}
	db := stdlib.OpenDBFromPool(pool.conns)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithTableName("nightjar.migrations"))
	if err != nil {
		return 0, err
	}
	// The lock sits in a transaction of its own, which works behind PgBouncer and ends if this process does. Unlike
	// goose's locks it also covers creating the schema that goose's table lives in.
	err = Tx(ctx, pool, Limits{}, func(lock pgx.Tx) error {
		if err := Lock(ctx, lock, "migrate"); err != nil {
			return err
		}
		exists, err := queries(pool).schemaExists(ctx)
		if err == nil && !exists {
			_, err = pool.Exec(ctx, createSchemaSQL)
		}
		if err != nil {
			return err
		}
		results, err := provider.Up(ctx)
		applied = len(results)
		return err
	})
	if Is(err, "42501") {
		return 0, failure.InSetting(URLSetting, "%w; `nightjar doctor` prints the GRANT that this role needs", err)
	} else if err != nil {
		return 0, err
	}
	return applied, CheckSchema(ctx, pool)
}

// CheckSchema refuses a database whose schema is older or newer than this build.
func CheckSchema(ctx context.Context, pool *Pool) error {
	var version int
	err := pool.QueryRow(ctx, schemaVersionSQL).Scan(&version)
	switch want := SchemaVersion(); {
	case err != nil && !Is(err, "42P01", "3F000"):
		return failure.While("reading the schema's version", err)
	case version == 0:
		return failure.Setting.Errorf("this database has no Nightjar schema yet; run `nightjar migrate`")
	case version < want:
		return failure.Setting.Errorf(
			"the schema is at version %d and this build needs %d; run `nightjar migrate`", version, want,
		)
	case version > want:
		return failure.Setting.Errorf(
			"the schema is at version %d, newer than this build's %d; upgrade Nightjar on this host", version, want,
		)
	}
	return nil
}
