package postgres

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nightjar-run/nightjar/internal/exit"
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

// Transient reports whether err came from a lost connection, a restart or a deadlock, so that trying again can work.
func Transient(err error) bool {
	if Is(err, "") {
		return Is(err, "08", "40", "53300", "57P", "25P03", "25006")
	}
	_, network := errors.AsType[net.Error](err)
	_, connect := errors.AsType[*pgconn.ConnectError](err)
	return network || connect || pgconn.SafeToRetry(err) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, io.EOF) || errors.Is(err, pgconn.ErrConnClosed)
}

// BadValue reports whether err is about one stored value, which the server would not give out or this program could
// not read.
func BadValue(err error) bool {
	_, unreadable := errors.AsType[pgx.ScanArgError](err)
	return unreadable || Is(err, "22")
}

// Passing reports whether err is transient, or came from a timeout or a shortage, which may also clear by itself.
func Passing(err error) bool {
	return Transient(err) || Is(err, "53", "55P03", "57014") || errors.Is(err, context.DeadlineExceeded)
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
		return exit.Setting(setting, "%s", strings.TrimSuffix(e.Message+". "+e.Hint, ". "))
	}
	return err
}

// Class sorts an error for folding repeats in the log.
func Class(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return "sqlstate " + e.Code
	}
	if Transient(err) {
		return "connection"
	}
	return "other"
}
