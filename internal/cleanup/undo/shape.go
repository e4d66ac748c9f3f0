package undo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/failure"
)

// shape is what is stored about the table that some copies came from.
type shape struct {
	Change  change
	Table   string
	TableID uint32
	Columns []column
	Link    []string
}

// mapping is how copies of one shape fit their table as it is now.
type mapping struct {
	shape
	oid  uint32
	name string
	// only is the name without any inheritance children.
	only     string
	members  []uint32
	triggers []string
	live     []column
	key      []string
	// written names the columns that the copies have and that can be written.
	written        []string
	refersToItself bool
}

//go:embed sql/live_table.sql
var liveTableSQL string

// These are the bits of pg_trigger.tgtype.
const (
	firesOnInsert = 4
	firesOnUpdate = 16
)

// fit looks the table up, and refuses a change to it that cannot be mapped.
func (s shape) fit(ctx context.Context, tx pgx.Tx) (*mapping, error) {
	m := &mapping{shape: s}
	event := firesOnUpdate
	if s.Change == deleted {
		event = firesOnInsert
	}
	var partitioned bool
	var rules []string
	var grant string
	described := tx.QueryRow(ctx, liveTableSQL, s.Table, event, s.Link)
	err := described.Scan(&m.oid, &m.name, &partitioned, &m.members, &m.triggers, &rules, &m.refersToItself, &grant)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, m.unfit("there is no such table now; if it was renamed, give it that name again for the restore")
	case err != nil:
		return nil, err
	case grant != "":
		return nil, m.unfit("this role may not write them; the fix is %s", grant)
	case len(rules) > 0 && s.Change == deleted:
		return nil, m.unfit("its rule %q would rewrite the insert; disable it for the restore", rules[0])
	}
	m.only = m.name
	if !partitioned {
		m.only = "ONLY " + m.name
	}
	if err := tx.QueryRow(ctx, "SELECT "+columnsOf(m.oid)).Scan(&m.live); err != nil {
		return nil, err
	}
	m.key, err = keyNames(ctx, tx, m.oid)
	if err != nil {
		return nil, err
	}
	return m, m.matchColumns()
}

func (m *mapping) unfit(format string, args ...any) error {
	return failure.Hold.Errorf("the rows of %s cannot be restored: %s", m.Table, fmt.Sprintf(format, args...))
}

func find(columns []column, name string) (column, bool) {
	at := slices.IndexFunc(columns, func(c column) bool { return c.Name == name })
	if at < 0 {
		return column{}, false
	}
	return columns[at], true
}

func (m *mapping) matchColumns() error {
	for _, now := range m.live {
		old, wasThere := find(m.Columns, now.Name)
		switch former := m.formerName(now); {
		case former != "":
			return m.unfit("its column %q seems to have been renamed to %q; rename it back for the restore",
				former, now.Name)
		case !wasThere && now.Required && m.Change == deleted && len(m.triggers) == 0:
			return m.unfit("its new column %q is NOT NULL; give it a default for the restore", now.Name)
		case !wasThere, now.Generated:
		case m.oid == m.TableID && old.Number != now.Number && old.Type == now.Type:
			return m.unfit("its column %q has been replaced by another of that name; to restore without the old "+
				"values, give the new one another name meanwhile", now.Name)
		case !meansTheSame(old, now):
			return m.unfit("its column %q has changed from %s to %s, and the old values may mean something else now",
				now.Name, old.Type, now.Type)
		default:
			m.written = append(m.written, now.Name)
		}
	}
	if slices.ContainsFunc(m.key, func(name string) bool { _, wasThere := find(m.Columns, name); return !wasThere }) {
		m.key = nil
	}
	if m.Change != deleted && len(m.key) == 0 {
		return m.unfit("it no longer has the key by which they are found")
	}
	return nil
}

func (m *mapping) dropped() (names []string) {
	for _, old := range m.Columns {
		if _, isThere := find(m.live, old.Name); !isThere && !old.Generated {
			names = append(names, old.Name)
		}
	}
	return names
}

// formerName returns the other name that a column had in the copies, if it had one. A table that has been made anew,
// as from a dump, has other numbers, and then any column that has gone may have become any that is new.
func (m *mapping) formerName(now column) string {
	_, wasThere := find(m.Columns, now.Name)
	for _, old := range m.Columns {
		_, isThere := find(m.live, old.Name)
		sameTable := m.oid == m.TableID
		if sameTable && old.Number == now.Number && old.Name != now.Name || !sameTable && !wasThere && !isThere {
			return old.Name
		}
	}
	return ""
}

// alike lists the types that read each other's values without loss, or else fail.
var alike = [][]string{{"smallint", "integer", "bigint"}, {"text", "character varying"}}

func meansTheSame(old, now column) bool {
	return old.Type == now.Type || slices.ContainsFunc(alike, func(types []string) bool {
		return slices.Contains(types, old.Base) && slices.Contains(types, now.Base)
	})
}

// rowType returns a type that reads the copies. If the table's own no longer does, it makes one under the given name,
// which lasts as long as the transaction.
func (m *mapping) rowType(ctx context.Context, tx pgx.Tx, spare string) (string, error) {
	isSame := func(old, now column) bool { return old.Name == now.Name && old.Type == now.Type }
	if slices.EqualFunc(m.Columns, m.live, isSame) {
		return m.name, nil
	}
	definitions := make([]string, len(m.Columns))
	for i, old := range m.Columns {
		definitions[i] = pgx.Identifier{old.Name}.Sanitize() + " text"
		if now, isThere := find(m.live, old.Name); isThere && meansTheSame(old, now) {
			definitions[i] = pgx.Identifier{old.Name}.Sanitize() + " " + now.Type
		}
	}
	_, err := tx.Exec(ctx, "CREATE TEMPORARY TABLE "+spare+" ("+strings.Join(definitions, ", ")+") ON COMMIT DROP")
	return "pg_temp." + spare, err
}
