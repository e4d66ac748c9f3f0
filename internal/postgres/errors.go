package postgres

import (
	"errors"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nightjar-run/nightjar/internal/exit"
)

// redact removes what may quote a row: details, data errors, and anything that a trigger or function raised.
func redact(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case Raised(e):
		e.Message, e.Hint = "a trigger or function raised an error, whose text is in the server's log", ""
	case strings.HasPrefix(e.Code, "22") && e.Position == 0:
		e.Message = "a value in some row is invalid for its use (" + e.Routine + "); the value is in the server's log"
	}
	e.Detail, e.Where = "", ""
	return err
}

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

// Blame turns the server's objection to a user's SQL into an error that names the setting. Other errors pass.
func Blame(setting string, err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](redact(err)); ok && Is(err, "0A", "21", "22", "25006", "3F", "42", "55000") {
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
