package postgres

import (
	"errors"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nightjar-run/nightjar/internal/failure"
)

// Raised reports whether err was raised by a trigger or function of the application's.
func Raised(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Routine == "exec_stmt_raise" || strings.HasPrefix(e.Code, "P0"))
}

// Is reports whether err is a server error whose SQLSTATE starts with one of the prefixes.
func Is(err error, prefixes ...string) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, prefix := range prefixes {
			if strings.HasPrefix(e.Code, prefix) {
				return true
			}
		}
	}
	return false
}

// classify gives its kind to an error that the database's driver has returned.
func classify(err error) error {
	switch {
	case !failure.Is(err, failure.Unexpected):
		return err
	case isFull(err), Is(err, "08", "57P", "25P03", "25006"):
		// The last of these means that the server is read-only, as it is in the middle of a failover.
		return failure.Outage.Wrap(err)
	case Is(err, "40", "53", "55P03", "57014"):
		return failure.Retry.Wrap(err)
	case !FromServer(err) && connectionFailed(err):
		return failure.Outage.Wrap(err)
	}
	return err
}

func connectionFailed(err error) bool {
	_, network := errors.AsType[net.Error](err)
	_, connect := errors.AsType[*pgconn.ConnectError](err)
	closed := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, pgconn.ErrConnClosed)
	return network || connect || closed || pgconn.SafeToRetry(err)
}

// isFull reports whether the server, or a pooler in front of it, has refused a login for want of a free connection.
// PgBouncer has one code for all its refusals, so only its words tell.
func isFull(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == "53300" || strings.Contains(e.Message, "no more connections allowed"))
}

// FromServer reports whether err is PostgreSQL's own answer to a statement.
func FromServer(err error) bool {
	_, ok := errors.AsType[*pgconn.PgError](err)
	return ok
}

// UnknownHost reports whether err says that a host's name does not exist.
func UnknownHost(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}

// BadValue reports whether err is about one stored value, which the server would not give out or this program could
// not read.
func BadValue(err error) bool {
	_, unreadable := errors.AsType[pgx.ScanArgError](err)
	return unreadable || Is(err, "22")
}

// Blame turns the server's objection to a user's SQL into an error that names the setting. Other errors pass.
func Blame(setting string, err error) error {
	return blame(setting, redact(err))
}

// BlameUnrun is Blame for a statement that was only parsed or planned. It has read no row, so the server's message
// is kept, unless it came from a function that the planner called.
func BlameUnrun(setting string, err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Where != "" {
		return Blame(setting, err)
	}
	return blame(setting, err)
}

func blame(setting string, err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if ok && Is(err, "0A", "21", "22", "25006", "3F", "42", "55000") {
		return failure.InSetting(setting, "%s", strings.TrimSuffix(e.Message+". "+e.Hint, ". "))
	}
	return err
}

// Class sorts an error for folding repeats in the log.
func Class(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return "sqlstate " + e.Code
	}
	if failure.Is(err, failure.Outage) {
		return "connection"
	}
	return "other"
}
