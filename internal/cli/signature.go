package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/nightjar-run/nightjar/internal/run"
)

// Signed is the flags of a command that is an operator's decision.
type Signed struct {
	By  string `help:"Who decides this. The default is the login name." placeholder:"NAME"`
	Why string `help:"Why, for the record." placeholder:"TEXT"`
}

// Validate is called when the flags have been parsed.
func (s Signed) Validate() error {
	_, err := run.Sign(s.By, s.Why)
	return err
}

func (s Signed) signature() run.Signature {
	signed, _ := run.Sign(cmp.Or(strings.TrimSpace(s.By), loginName()), s.Why) // The flags have been validated.
	return signed
}

// loginName falls back on the number, since a container's user often has no name.
func loginName() string {
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}
