package demo

import (
	"context"
	"net/smtp"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

// closedMailbox refuses its first mail, so that the night leaves a failed report which a retry then delivers.
const closedMailbox = "team13@example.com"

// startMail starts the mail server, and returns where its mail can be read. That is Mailpit if its program is given,
// and otherwise a folder.
func (d *demo) startMail(ctx context.Context, mailpit string) (inbox string, err error) {
	inbox = filepath.Join(d.dir, "inbox")
	deliver := keepIn(inbox)
	if mailpit != "" {
		port := devstack.FreePort()
		ui := devstack.Address(devstack.FreePort())
		err := d.start(ctx, port, mailpit, "--smtp", devstack.Address(port), "--listen", ui,
			"--database", filepath.Join(d.dir, "mailpit.db"), "--disable-version-check", "--smtp-disable-rdns")
		if err != nil {
			return "", err
		}
		inbox = "http://" + ui
		deliver = func(r fake.Received) error {
			return smtp.SendMail(devstack.Address(port), nil, "demo@example.com", r.To, r.Body)
		}
	}
	server := &fake.SMTP{Discard: true, Deliver: deliver}
	var refused atomic.Bool
	server.Script(func(s fake.Step) string {
		if s.Stage == fake.Rcpt && s.To == closedMailbox && !refused.Swap(true) {
			return "550 5.2.1 this mailbox is disabled just now"
		}
		return ""
	})
	if err := server.Start(); err != nil {
		return "", err
	}
	d.smtp = server
	return inbox, nil
}

func keepIn(folder string) func(fake.Received) error {
	return func(r fake.Received) error {
		if err := os.MkdirAll(folder, 0o750); err != nil {
			return err
		}
		name := r.At.Format("150405.000000000") + "-" + filepath.Base(r.To[0]) + ".eml"
		return os.WriteFile(filepath.Join(folder, name), r.Body, 0o600)
	}
}
