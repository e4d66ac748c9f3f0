package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The lines of the env file are taken as they stand, as kubectl takes them.
func TestTheCrontabReadsAnEnvFileWithNoQuotes(t *testing.T) {
	w := newWorld(t).items(3, "", "")
	w.run(4, "cleanup", "items", "--budget", "0s")
	w.write("env", "# A comment.\n\nNIGHTJAR_DATABASE_URL="+w.env["NIGHTJAR_DATABASE_URL"]+
		"?sslmode=disable&connect_timeout=5\nNIGHTJAR_MAIL_URL="+w.env["NIGHTJAR_MAIL_URL"])
	crontab, err := os.ReadFile("../deploy/crontab")
	w.must(err)
	_, command, _ := strings.Cut(string(crontab), "* * * * * nightjar ")
	command = strings.NewReplacer("/etc/nightjar", w.dir, "/usr/bin", binDir, "| logger -t nightjar", "").Replace(
		command,
	)
	shell := exec.CommandContext(t.Context(), "sh", "-c", command)
	shell.Env = []string{}
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	w.judgeExact(3)
}
