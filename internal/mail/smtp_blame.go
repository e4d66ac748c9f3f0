package mail

import (
	"context"
	"time"
)

// Blame names the witness and then the refused recipient in one envelope, on a connection of its own, and hangs up
// without a body. The recipient is at fault only if the server takes the first and again refuses the second.
func (s *smtpServer) Blame(ctx context.Context, m *Message, witness string) Fault {
	c, err := s.dial(ctx)
	if err != nil {
		return FaultUnknown
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	_ = c.socket.SetDeadline(time.Now().Add(c.timeout))

	commands := envelope(m)
	for _, command := range []string{commands[0], "RCPT TO:<" + witness + ">\r\n"} {
		answer, err := c.ask(command)
		if err != nil {
			return FaultUnknown
		}
		if answer.code/100 != 2 {
			return FaultProvider
		}
	}
	answer, err := c.ask(commands[1])
	if err != nil || answer.code/100 == 2 || answer.code == 421 {
		return FaultUnknown
	}
	// A server that will not relay still takes mail for its own domains, where the witness may be.
	if relayDenied.MatchString(answer.text + " ") {
		return FaultUnknown
	}
	return FaultRecipient
}

func (c *smtpConn) ask(command string) (reply, error) {
	c.write(command)
	return c.read()
}
