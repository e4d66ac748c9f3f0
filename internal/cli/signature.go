package cli

import (
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/run"
)

// Signed is the flags of a command that is an operator's decision.
type Signed struct {
	By  string `help:"Who decides this. The default is the login name." placeholder:"NAME"`
	Why string `help:"Why, for the record." placeholder:"TEXT"`
}

// maxSignature is the most bytes in a name or a reason.
const maxSignature = 1000

// Validate is called when the flags have been parsed.
func (s Signed) Validate() error {
	if max(len(s.By), len(s.Why)) > maxSignature {
		return failure.Usage.Errorf("--by and --why may each have up to %d bytes", maxSignature)
	}
	return nil
}

func (s Signed) signature() run.Signature {
	by := strings.TrimSpace(s.By)
	if by == "" {
		by = loginName()
	}
	return run.Signature{By: mail.OneLine(by, maxSignature), Why: mail.OneLine(s.Why, maxSignature)}
}

// loginName falls back on the number, since a container's user often has no name.
func loginName() string {
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}

func signedBy(by, why string) string { return strings.TrimSuffix(by+": "+why, ": ") }
