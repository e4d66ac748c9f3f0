package test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nightjar-run/nightjar/internal/devstack"
)

// certificate returns one for 127.0.0.1, and the path of a file that trusts it.
func (w *world) certificate() (tls.Certificate, string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	w.write("trust.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return server.TLS.Certificates[0], filepath.Join(w.dir, "trust.pem")
}

func worldWithOwnPostgres(t *testing.T, settings ...string) *world {
	t.Parallel()
	pg, err := programs.StartPostgres(t.Context(), settings...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pg.Close)
	return worldOn(t, pg).migrated()
}

func TestPostgresCrashesAndRestarts(t *testing.T) {
	w := worldWithOwnPostgres(t).withBroker().items(300, "connections = 2", "batch_size = 200\nlease = '6s'")
	restart := func() {
		w.pg.Crash()
		w.must(w.pg.Start(t.Context()))
		w.db.Reset()
	}
	gate := w.gate("AFTER DELETE ON items FOR EACH ROW WHEN (OLD.name = '12-item-5')")
	runner := w.start("cleanup", "items")
	gate.await()
	restart()
	gate.open()
	runner.exits(0)

	w.pg.Crash()
	worker := w.start("delivery-worker").awaitLog("database_away") // It starts before its database.
	worker.freeze()
	restart()
	await, release := w.stallAt("dot", owner(200))
	worker.wake()
	await()
	restart()
	release()
	w.judgeExact(300)
}

func TestConnectionsCutDuringCommit(t *testing.T) {
	w := newWorld(t).withBroker().items(100, "connections = 2", "batch_size = 50\nlease = '6s'")
	w.env["NIGHTJAR_DATABASE_URL"] += "?sslmode=disable"
	var commits, cuts atomic.Int64
	w.through("NIGHTJAR_DATABASE_URL", w.pg.Port).CutAfter(func(sent []byte) bool {
		// The ledger's statements commit by themselves.
		commit := bytes.Contains(sent, []byte("commit\x00")) || bytes.Contains(sent, []byte("deliveryTurn"))
		return commit && commits.Add(1)%4 == 0 && cuts.Add(1) > 0
	})
	w.await("a launch gets through", func() bool { return w.start("cleanup", "items").wait() == 0 })
	before := cuts.Load()
	w.worker()
	w.env["NIGHTJAR_DATABASE_URL"] = w.pg.URL(w.name)
	if w.judgeExact(100); before < 3 || cuts.Load() < before+3 {
		t.Errorf("only %d and %d commits were cut", before, cuts.Load()-before)
	}
}

func TestAnOutboxRowThatCommitsLateIsPublished(t *testing.T) {
	w := newWorld(t).withBroker().items(5, "", "")
	w.config(mailTable + "lease = '1h'" + itemsJob + "lease = '5m'" + strings.NewReplacer("cleanup.items", "cleanup.quick", "NOT pinned", "false").Replace(itemsJob) + "empty = 'send'")
	gate := w.gate("AFTER UPDATE ON nightjar.mailings FOR EACH ROW WHEN (NEW.job = 'items')")
	w.worker()
	// The runners cannot reach the broker, so both rows are for the worker's one relay to find.
	w.through("NIGHTJAR_AMQP_URL", w.broker.Nodes[0].Port).SetDown(true)
	w.start("cleanup", "items")
	gate.await()
	w.start("cleanup", "quick")
	w.await("the later row is delivered", func() bool { return w.smtp.Count() == 5 })
	gate.open()
	w.awaitFinished()
	w.checkReport(3, w.inbox()[owner(3)][1])
	equal(w, "mails", w.smtp.Count(), 10)
}

func TestBehindPgBouncerInTransactionModeOverTLS(t *testing.T) {
	t.Parallel()
	w := worldOn(t, sharedDB).withBroker().items(300, operators, "batch_size = 200")
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	certificate, trust := w.certificate()
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	w.must(err)
	port, in := devstack.FreePort(), func(name string) string { return filepath.Join(w.pg.Dir, "bouncer-"+name) }
	for name, text := range map[string]string{
		"pem":   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"users": fmt.Sprintf(`"postgres" %q`+"\n", w.pg.Password),
		"ini": fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%d\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\n"+
			"pool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\nauth_type = plain\nauth_file = %s\n"+
			"client_tls_sslmode = require\nclient_tls_key_file = %s\nclient_tls_cert_file = %[4]s\n", w.pg.Port, port, in("users"), in("pem")),
	} {
		w.must(os.WriteFile(in(name), []byte(text), 0o644))
	}
	bouncer, err := devstack.Launch{Args: []string{program, in("ini")}, Log: in("log"), User: w.pg.User}.Start()
	w.must(err)
	t.Cleanup(func() { bouncer.Stop(syscall.SIGKILL) })
	w.must(bouncer.Await(t.Context(), devstack.Listening(port)))
	w.env["NIGHTJAR_DATABASE_URL"] = strings.Replace(w.pg.URL(w.name), devstack.Address(w.pg.Port), devstack.Address(port), 1) + "?sslmode=verify-full&sslrootcert=" + trust

	w.migrated().worker()
	w.worker()
	w.run(0, "cleanup", "items")
	w.judgeExact(300)
	w.lacks(w.logs(), `"level":"warn"`)
}
