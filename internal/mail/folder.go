package mail

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
)

// folder writes each message to a .eml file named after its key, so a repeat replaces its first copy.
type folder string

func (f folder) Dial(context.Context) (Conn, error) { return f, os.MkdirAll(string(f), 0o750) }

func (f folder) Send(_ context.Context, m, _ *Message) Result {
	if m.withdrawn() {
		return Result{Class: Withdrawn}
	}
	if err := f.write(m); err != nil {
		return Result{Class: Unavailable, Code: err.Error()}
	}
	return Result{Class: Sent, Reply: m.Key + ".eml"}
}

func (f folder) write(m *Message) error {
	file, err := os.CreateTemp(string(f), ".partial-*")
	if err != nil {
		return err
	}
	var b bytes.Buffer
	m.WriteMIME(&b)
	_, err = b.WriteTo(file)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), filepath.Join(string(f), m.Key+".eml"))
}

func (folder) Blame(context.Context, *Message, string) Fault { return FaultUnknown }

func (folder) Close() {}
