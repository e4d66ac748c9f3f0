package main

import (
	"bytes"
	"fmt"
	"net/smtp"
	"os"
	"strconv"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"

	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

const sender = "Items <items@example.com>"

// reportArgs is a peer's job: what Nightjar keeps for a report.
type reportArgs struct {
	Account string   `json:"account"`
	To      string   `json:"to"`
	Removed int64    `json:"removed"`
	Labels  []string `json:"labels"`
}

func (reportArgs) Kind() string { return "report" }

var (
	renderer = must(report.Compile(report.Default(report.KindReport)))
	from     = must(mail.ParseAddress(sender))
	today    = schedule.Date(began.Format(time.DateOnly))
)

// render makes the very mail that Nightjar would, with Nightjar's own renderer.
func (a reportArgs) render() *mail.Message {
	m := &mail.Message{Key: fmt.Sprintf("%032s", a.Account), From: from, To: mail.Address{Email: a.To}, Date: began}
	check(
		renderer.Render(
			&report.Data{
				Job: "items", Date: today, Verb: "removed", Account: a.Account, Removed: a.Removed, Labels: a.Labels,
			},
			m,
		),
	)
	return m
}

func connections() int { return must(strconv.Atoi(os.Getenv("CONNECTIONS"))) }

// pool opens the connections and returns a send that takes whichever is free.
func pool(dial func(address string) func(*mail.Message) error) func(reportArgs) error {
	free := make(chan func(*mail.Message) error, connections())
	for range cap(free) {
		free <- dial(strings.TrimPrefix(os.Getenv("NIGHTJAR_MAIL_URL"), "smtp://"))
	}
	return func(a reportArgs) error {
		m := a.render()
		send := <-free
		defer func() { free <- send }()
		return send(m)
	}
}

// dialNetSMTP borrows Nightjar's MIME writer, since net/smtp has none.
func dialNetSMTP(address string) func(*mail.Message) error {
	client := must(smtp.Dial(address))
	var body bytes.Buffer
	return func(m *mail.Message) error {
		check(client.Mail(m.From.Email))
		check(client.Rcpt(m.To.Email))
		w := must(client.Data())
		body.Reset()
		m.WriteMIME(&body)
		must(body.WriteTo(w))
		return w.Close()
	}
}

// dialGoMail turns off the NOOP and RSET that go-mail adds to each mail by default.
func dialGoMail(address string) func(*mail.Message) error {
	host, port, _ := strings.Cut(address, ":")
	client := must(gomail.NewClient(host, gomail.WithPort(must(strconv.Atoi(port))), gomail.WithTLSPolicy(gomail.NoTLS),
		gomail.WithoutNoop(), gomail.WithoutRset(), gomail.WithTimeout(10*time.Minute)))
	check(client.DialWithContext(ctx))
	return func(m *mail.Message) error {
		msg := gomail.NewMsg()
		check(msg.From(sender))
		check(msg.To(m.To.Email))
		msg.Subject(m.Subject)
		msg.SetMessageIDWithValue(m.Key + "@example.com")
		msg.SetBodyString(gomail.TypeTextPlain, m.Text)
		msg.AddAlternativeString(gomail.TypeTextHTML, m.HTML)
		return client.Send(msg)
	}
}

// dialOurs pipelines each envelope. A job knows nothing of the next one, so it cannot start that behind its own.
func dialOurs(address string) func(*mail.Message) error {
	conn := must(must(mail.Open("smtp://"+address, "")).Dial(ctx))
	return func(m *mail.Message) error {
		if result := conn.Send(ctx, m, nil); result.Class != mail.Sent {
			return fmt.Errorf("%+v", result)
		}
		return nil
	}
}
