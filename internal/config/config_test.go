package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/reconcile"
)

const minimal = `[mail]
from = "a@example.com"

[cleanup.rows]
schedule = "0 2 * * *"
table = "rows"
where = '''
  expires_at < @cutoff
  AND NOT pinned'''

[reconcile.pay]
schedule = "0 3 * * *"
accounts = ["acct_1"]
provider = { type = "external" }
`

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nightjar.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestDefaultsAndAFileSavedOnWindows(t *testing.T) {
	var rules []string
	for _, text := range []string{minimal, "\ufeff" + strings.ReplaceAll(minimal, "\n", "\r\n")} {
		c, err := load(t, text)
		if err != nil {
			t.Fatal(err)
		}
		job := c.Job("rows").(*cleanup.Job)
		payments := c.Job("pay").(*reconcile.Job)
		if job.MaxPercent != 25 || job.Deadline.Duration != time.Hour || c.Mail.Connections != 8 ||
			payments.Grace.Duration != 48*time.Hour {
			t.Errorf("the defaults are missing from %+v", job)
		}
		rules = append(rules, job.Spec().Rule)
	}
	if rules[0] != rules[1] {
		t.Error("line ends changed the rule")
	}
}

func TestInlineTablesKeepTheirDefaults(t *testing.T) {
	c, err := load(t, `mail = { from = "a@example.com" }
		cleanup.rows = { schedule = "0 2 * * *", table = "rows", where = "a < @cutoff" }
		retention.detail = { keep = "1d" }`)
	if err != nil || c.Job("rows").(*cleanup.Job).MaxPercent != 25 || c.Mail.Connections != 8 ||
		c.Retention.Detail.Budget.Bytes == 0 {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestErrorsNameTheSettingAndTheCause(t *testing.T) {
	const job, mail = "[cleanup.rows]\n", "[mail]\n"
	for _, c := range [][3]string{
		{job, job + "wher = 'x'\n", "line 5: cleanup.rows.wher: unknown setting; did you mean where?"},
		{job, job + "max-percent = 5\n", "did you mean max_percent?"},
		{job, job + "shedule = 'x'\n", "did you mean schedule?"},
		{job, job + "teardown = { urll = 'x' }\n", "did you mean url?"},
		{job, job + "operators = []\n", "cleanup.rows.operators: unknown setting; it belongs under [mail]"},
		{job, job + "colour = 'red'\n", "unknown setting; docs/configuration.md lists them"},
		{job, "[cleanups.rows]\n", "did you mean cleanup?"},
		{job, job + "lease = 30\n", `line 5: cleanup.rows.lease: "30" is not a duration`},
		{
			job, job + "batch_size = '5'\n",
			"line 5: cleanup.rows.batch_size: this setting does not take a value of type string; " +
				"it takes a whole number",
		},
		{mail, mail + "operators = 'a@example.com'\n", `it takes a list, as in ["a", "b"]`},
		{job, job + `label = ""Name""` + "\n", "if the text has double quotes in it"},
		{job, job + "batch_size = 100001\n", "cleanup.rows.batch_size: must be from 1 to 100000"},
		{job, job + "workers = 17\n", "cleanup.rows.workers: must be from 1 to 16"},
		{job, job + "max_percent = nan\n", "cleanup.rows.max_percent"},
		{job, job + "timezone = 'CEST'\n", `cleanup.rows.timezone: "CEST" is not a time zone`},
		{job, job + "recipients = 'SELECT 1'\n", "cleanup.rows.recipients: needs `account`"},
		{job, job + "template.html = '{{.Cuont}}'\n", "cleanup.rows.template: template: html:1:2: executing"},
		{job, job + "teardown = { url = 'x', secret_env = 'S' }\n", "cleanup.rows.teardown.url"},
		{job, "[cleanup.pay]\n", "reconcile.pay: a cleanup job has the same name"},
		{job, "[cleanup.\"a:b\"]\n", "a job's name"},
		{job, "[cleanup." + strings.Repeat("a", 64) + "]\n", "a job's name is up to 63"},
		{
			job, job + "teardown = { url = 'https://example.com', secret_env = 'S', concurrency = 33 }\n",
			"teardown.concurrency: must be from 1 to 32",
		},
		{`"acct_1"`, `"` + strings.Repeat("a", 101) + `"`, "an account's name is up to 100"},
		{"@cutoff", "now()", "cleanup.rows.where: does not use @cutoff"},
		{"@cutoff", "now() -- @cutoff", "does not use @cutoff"},
		{"@cutoff", "@cutof", "unknown placeholder @cutof"},
		{`"0 2 * * *"`, `"0 2 * *"`, "line 5: cleanup.rows.schedule: a schedule has five fields"},
		{"a@example.com", "nobody", "line 2: mail.from: not an email address"},
		{mail, mail + "rate = '14'\n", `mail.rate: "14" is not a rate`},
		{mail, mail + "connections = 257\n", "mail.connections: must be from 1 to 256"},
		{mail, "#" + strings.Repeat(" ", maxSize) + mail, "over 1 MB"},
		{`"acct_1"`, `"../etc"`, "reconcile.pay.accounts: an account's name"},
		{`"acct_1"`, strings.Repeat(`"a",`, 10_001), "at most 10,000 accounts"},
		{"accounts =", "internal = 'SELECT @window_start, @window_end'\naccounts =", "reconcile.pay.amounts: must be"},
	} {
		_, err := load(t, strings.Replace(minimal, c[0], c[1], 1))
		if !failure.Is(err, failure.Setting, failure.Usage) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.40q: got %v, want %q", c[1], err, c[2])
		}
	}
}

func TestEveryExampleInTheManualLoads(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	examples := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			if _, err := load(t, block[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
			examples++
		}
	}
	if examples < 5 {
		t.Errorf("only %d examples were found", examples)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	reference, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var walk func(reflect.Type)
	walk = func(shape reflect.Type) {
		for shape.Kind() == reflect.Pointer || shape.Kind() == reflect.Map {
			shape = shape.Elem()
		}
		if shape.Kind() != reflect.Struct {
			return
		}
		for field := range shape.Fields() {
			name := field.Tag.Get("toml")
			if name != "" && !regexp.MustCompile("[`.\\[]"+name+"[`.\\]]").Match(reference) {
				t.Errorf("docs/configuration.md lacks the setting %s of %s", name, shape)
			}
			if name != "" || field.Anonymous {
				walk(field.Type)
			}
		}
	}
	walk(reflect.TypeFor[File]())
}

func TestAFileWithTooManyKeysIsRefusedBeforeItIsDecoded(t *testing.T) {
	var keys strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&keys, "k%d=1\n", i)
	}
	inline := "a = {" + strings.ReplaceAll(keys.String(), "\n", ",") + "}"
	for _, text := range []string{keys.String(), inline, strings.Repeat("a.", 400_000) + "a=1"} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), "over 10000 keys") {
			t.Errorf("%.20s: got %.200v", text, err)
		}
	}
}

func TestJobsThatShareAReportMustAgree(t *testing.T) {
	job := func(name, settings string) string {
		if !strings.Contains(settings, "recipients") {
			settings += "\nrecipients = 'SELECT  id AS account, email FROM accounts'"
		}
		return "[cleanup." + name + "]\nschedule = '*/5 * * * *'\ntable = 't'\nwhere = 'at < @cutoff'\n" +
			"account = 'id'\nreport = 'both'\n" + settings + "\n"
	}
	for settings, want := range map[string]string{
		"recipients = 'SELECT id AS account, email FROM accounts'": "",
		"recipients = 'SELECT id AS account, email FROM users'": "cleanup.b.recipients: must be the same as in " +
			"cleanup.a",
		"timezone = 'Europe/Berlin'": "cleanup.b.timezone: must be the same",
		"send_at = '08:00'":          "cleanup.b.send_at: must be the same",
		"template.subject = 'Mine'":  "cleanup.b.template: cannot be set as well",
	} {
		path := filepath.Join(t.TempDir(), "nightjar.toml")
		if err := os.WriteFile(path, []byte(job("a", "template.text = 'Text'")+job("b", settings)), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Load(path)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
