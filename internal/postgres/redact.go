package postgres

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// safeStates are the SQLSTATEs whose messages name only objects and settings, when the statement itself raises them.
var safeStates = []string{
	"08",    // The connection failed.
	"21",    // A subquery gave several rows.
	"22021", // Bytes are not valid in their encoding. The message has one character's bytes, in hexadecimal.
	"22P05", // A character does not exist in the database's encoding. The same goes for this message.
	"23",    // A constraint failed. The values are in the detail, which is always dropped.
	"25",    // The transaction is read-only, or has failed.
	"28",    // The login failed.
	"40",    // The transaction was rolled back, as in a deadlock.
	"42501", // A privilege is missing.
	"53",    // The server ran out of something.
	"55P03", // A lock was not granted in time.
	"57",    // The statement was cancelled, or the server is stopping.
}

// safeSources are the server's source files whose messages name only objects, even inside a trigger or a function.
var safeSources = []string{
	"aclchk.c", "deadlock.c", "execMain.c", "execPartition.c", "execReplication.c", "nbtinsert.c", "postgres.c",
	"ri_triggers.c",
	"rls.c", "sequence.c",
}

// redact keeps a server's message only if it is known not to quote a row. Any function may put its input into an
// error of any class, so there is no list of unsafe messages that could be complete.
func redact(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	if !quotesNoRow(e) {
		e.Message = withheldMessage(e)
		e.Hint = ""
	}
	e.Detail = ""
	e.Where = ""
	e.InternalQuery = ""
	return err
}

func quotesNoRow(e *pgconn.PgError) bool {
	if slices.Contains(safeSources, e.File) {
		return true
	}
	// A context means that the error came from inside a function, which may have chosen both its code and its text.
	if e.Where != "" || Raised(e) {
		return false
	}
	// A position points into the statement's own text, which is read before any row is.
	return e.Position > 0 || Is(e, safeStates...)
}

func withheldMessage(e *pgconn.PgError) string {
	switch {
	case Raised(e):
		return "a trigger or function raised an error, whose text is in the server's log"
	case strings.HasPrefix(e.Code, "22"):
		return "a value in some row is invalid for its use (" + e.Routine + "); the value is in the server's log"
	}
	return "the statement failed in " + e.Routine + "; the message may quote a row, so it is only in the server's log"
}
