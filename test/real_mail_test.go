package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

// mailServer says how to start a real server. Both listen on loopback, refuse the owners whose number ends in 7, and
// can deliver nowhere but into the folder inbox. In all their text, ROOT, HOME and PORT stand for the unpacked package,
// the server's own folder and its port.
type mailServer struct {
	// files is the server's config, in testdata.
	files   []string
	command string
	// refusal is part of what it says of a dead address.
	refusal string
}

var mailServers = map[string]mailServer{
	"postfix": {
		files: []string{"main.cf", "master.cf"},
		command: "export LD_LIBRARY_PATH=ROOT/usr/lib/postfix; mkdir data queue; cd queue; " +
			"mkdir pid active bounce corrupt defer deferred flush hold incoming private public trace; " +
			"chown daemon:mail * ../data; exec ROOT/usr/lib/postfix/sbin/master -c HOME -d",
		refusal: "550 5.1.1",
	},
	"exim": {
		files: []string{"exim.conf"}, command: "exec ROOT/usr/sbin/exim4 -C HOME/exim.conf -bdf",
		refusal: "550 Unrouteable address",
	},
}

// startMailServer points the world at the server, and returns its folder.
func (w *world) startMailServer(root string, server mailServer) string {
	home, err := os.MkdirTemp("/tmp", "nightjar-mail-") // The server's own users must be able to reach it.
	w.must(err)
	w.Cleanup(func() { _ = os.RemoveAll(home) })
	w.must(os.Chmod(home, 0o777))
	port := devstack.FreePort()
	fill := strings.NewReplacer("ROOT", root, "HOME", home, "PORT", fmt.Sprint(port))
	for _, name := range server.files {
		text := fill.Replace(w.testdata("mail-servers/" + name))
		w.must(os.WriteFile(filepath.Join(home, name), []byte(text), 0o644))
	}
	process, err := devstack.Launch{
		Args: []string{"/bin/sh", "-ec", fill.Replace(server.command)}, Log: filepath.Join(home, "log"),
	}.Start()
	w.must(err)
	w.Cleanup(func() {
		process.Stop(syscall.SIGTERM)
		if log, _ := os.ReadFile(filepath.Join(home, "log")); w.Failed() {
			w.Logf("the mail server's log:\n%s", log)
		}
	})
	w.must(process.Await(w.Context(), devstack.Listening(port)))
	w.env["NIGHTJAR_MAIL_URL"] = "smtp://" + devstack.Address(port)
	return home
}

var deliveredTo = regexp.MustCompile(`(?m)^(?:Delivered-To|Envelope-to): (.*)$`)

func TestRealMailServers(t *testing.T) {
	root := os.Getenv("NIGHTJAR_MAIL_SERVERS")
	if root == "" {
		t.Skip("as root, set NIGHTJAR_MAIL_SERVERS to the folder that scripts/get-mail-servers prints")
	}
	for name, server := range mailServers {
		t.Run(name, func(t *testing.T) {
			const accounts, dead = 60, 6
			w := newWorld(t).items(accounts, "", "title = 'Vorschauen für alle, die eine lange Zeile mögen'")
			home := w.startMailServer(root, server)
			w.contains(w.run(3, "nightjar", "doctor", "--send-test", owner(7)).output(), server.refusal)
			w.run(0, "cleanup", "items")
			w.expect("SELECT state, count(*), bool_and(account LIKE '%7') FROM nightjar.deliveries GROUP BY 1 ORDER "+
				"BY 1",
				"failed 6 t; sent 54 f")

			var paths []string
			w.await("the server has delivered the mails", func() bool {
				paths, _ = filepath.Glob(home + "/inbox/new/*")
				return len(paths) >= accounts-dead
			})
			told := map[int]bool{}
			for _, path := range paths {
				body, err := os.ReadFile(path)
				w.must(err)
				to := string(deliveredTo.FindSubmatch(body)[1])
				var account int
				_, err = fmt.Sscanf(to, "owner%d@", &account)
				w.must(err)
				l := w.read(fake.Received{To: []string{to}, Body: body})
				w.checkReport(account, l)
				w.contains(l.subject, "Vorschauen für alle, die eine lange Zeile mögen: ")
				told[account] = true
			}
			equal(w, "accounts told", len(told), len(paths))
		})
	}
}
