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

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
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

// failOver promotes a replica that has missed whatever is committed during meanwhile.
func (w *world) failOver(meanwhile func()) {
	replica, err := w.pg.StartReplica(w.Context())
	w.must(err)
	w.Cleanup(replica.Close)
	w.must(replica.StopReplicating(w.Context()))
	var known int64
	conn, err := pgx.Connect(w.Context(), replica.URL(w.name))
	w.must(err)
	w.must(conn.QueryRow(w.Context(), "SELECT count(*) FROM nightjar.deliveries WHERE state = 'sent'").Scan(&known))
	conn.Close(w.Context())
	meanwhile()
	w.must(w.pg.FailOver(w.Context(), replica))
	w.db.Reset()
	w.forgotten += int64(w.smtp.Count()) - known
}

func TestAFailoverLeavesNoClaimForGood(t *testing.T) {
	for name, workerLeaves := range map[string]bool{"the worker stays": false, "the worker leaves": true} {
		t.Run(name, func(t *testing.T) {
			w := worldWithOwnPostgres(t).withBroker().items(100, "lease = '8s'\nconnections = 1", "")
			await, release := w.stallAt(fake.Dot, owner(20))
			w.run(0, "cleanup", "items")
			worker := w.worker()
			await()
			w.awaitSQL("(SELECT count(claimed_by) FROM nightjar.deliveries) > 0")
			w.failOver(func() {
				release()
				w.awaitFinished()
			})
			if workerLeaves {
				worker.stop()
				w.worker()
			}
			w.judge(100)
		})
	}
}

func TestAFailoverThatLosesAMailingMarksNoOtherAsSent(t *testing.T) {
	w := worldWithOwnPostgres(t).withBroker().items(1, "lease = '1m'", "")
	await, release := w.stallAt(fake.Dot, owner(1))
	w.worker()
	w.awaitSQL("EXISTS (SELECT FROM nightjar.workers)")
	w.failOver(func() {
		w.run(0, "cleanup", "items")
		await()
	})
	// The delivery's id is given out again, to another recipient, while the worker is still sending the first.
	w.sql("UPDATE accounts SET email = 'new-' || email")
	w.through("NIGHTJAR_AMQP_URL", w.broker.Nodes[0].Port).SetDown(true)
	gate := w.gate("BEFORE UPDATE ON nightjar.outbox FOR EACH STATEMENT")
	w.start("cleanup", "items")
	w.awaitSQL("EXISTS (SELECT FROM nightjar.deliveries WHERE id = 1)")
	release()
	w.await("the first is acknowledged", func() bool { return strings.Contains(w.logs(), "report_sent") })
	gate.open()
	w.awaitFinished()
	w.only("new-" + owner(1))
}

func TestOwnCommitsAreDurableWhereOthersAreNot(t *testing.T) {
	w := newWorld(t).items(5, "", "")
	w.sql(`CREATE TABLE commits (written text, setting text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO public.commits VALUES (TG_TABLE_NAME, current_setting('synchronous_commit')); RETURN NULL;
			END $$;
		ALTER DATABASE ` + w.name + ` SET synchronous_commit = off`)
	// A deferred trigger runs last, and so sees the setting under which its transaction commits.
	for _, table := range []string{"deliveries", "jobs", "runs"} {
		w.sql("CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON nightjar." + table +
			" INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()")
	}
	w.run(0, "cleanup", "items")
	w.run(0, "nightjar", "runs", "pause", "items")
	w.expect("SELECT DISTINCT * FROM commits ORDER BY 1", "deliveries on; jobs on; runs on")
}

func TestEveryTableCanBePublishedAndCommitsDurably(t *testing.T) {
	w := newWorld(t).items(5, operators, "")
	w.expect(`SELECT relname FROM pg_class c
		WHERE relnamespace = 'nightjar'::regnamespace AND relkind = 'r' AND relpersistence = 'p' AND NOT (
			EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
			AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'commit_durably'))`, "")
	w.sql("CREATE PUBLICATION cdc FOR ALL TABLES")
	w.contains(w.run(0, "nightjar", "doctor").output(), "the publication cdc carries Nightjar's tables")
	w.run(0, "cleanup", "items")
	w.judgeExact(5)
}

func TestDoctorFailsOnAReplica(t *testing.T) {
	w := worldWithOwnPostgres(t).items(1, "", "")
	replica, err := w.pg.StartReplica(t.Context())
	w.must(err)
	t.Cleanup(replica.Close)
	w.env["NIGHTJAR_DATABASE_URL"] = replica.URL(w.name)
	w.contains(w.run(3, "nightjar", "doctor").output(), "nothing can be written, because it is a replica")
}

func TestConnectionsCutDuringCommit(t *testing.T) {
	w := newWorld(t).withBroker().items(100, "connections = 2", "batch_size = 50\nlease = '6s'")
	w.env["NIGHTJAR_DATABASE_URL"] += "?sslmode=disable"
	var commits, cuts atomic.Int64
	w.through("NIGHTJAR_DATABASE_URL", w.pg.Port).CutAfter(func(sent []byte) bool {
		// The ledger's statements commit by themselves.
		commit := bytes.Contains(sent, []byte("commit\x00")) || bytes.Contains(sent, []byte("recordAndClaim"))
		return commit && commits.Add(1)%4 == 0 && cuts.Add(1) > 0
	})
	w.await("a launch gets through", func() bool { return w.start("cleanup", "items").wait() == 0 })
	before := cuts.Load()
	w.worker()
	w.env["NIGHTJAR_DATABASE_URL"] = w.pg.URL(w.name)
	w.judgeExact(100)
	if before < 3 || cuts.Load() < before+3 {
		t.Errorf("only %d and %d commits were cut", before, cuts.Load()-before)
	}
}

func TestAnOutboxRowThatCommitsLateIsPublished(t *testing.T) {
	w := newWorld(t).withBroker().items(5, "", "")
	w.config(
		mailTable + "lease = '1h'" + itemsJob + "lease = '5m'" +
			strings.NewReplacer("cleanup.items", "cleanup.quick", "NOT pinned", "false").Replace(itemsJob) +
			"empty = 'send'",
	)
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
	port := devstack.FreePort()
	in := func(name string) string { return filepath.Join(w.pg.Dir, "bouncer-"+name) }
	for name, text := range map[string]string{
		"pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})) +
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"users": fmt.Sprintf(`"postgres" %q`+"\n", w.pg.Password),
		"ini": fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%d\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"+
			"listen_port = %d\nunix_socket_dir =\n"+
			"pool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\nauth_type = plain\n"+
			"max_client_conn = 12\n"+
			"auth_file = %s\n"+
			"client_tls_sslmode = require\nclient_tls_key_file = %s\nclient_tls_cert_file = %[4]s\n", w.pg.Port, port,
			in("users"), in("pem")),
	} {
		w.must(os.WriteFile(in(name), []byte(text), 0o644))
	}
	bouncer, err := devstack.Launch{Args: []string{program, in("ini")}, Log: in("log"), User: w.pg.User}.Start()
	w.must(err)
	t.Cleanup(func() { bouncer.Stop(syscall.SIGKILL) })
	w.must(bouncer.Await(t.Context(), devstack.Listening(port)))
	pooled := strings.Replace(w.pg.URL(w.name), devstack.Address(w.pg.Port), devstack.Address(port), 1)
	w.env["NIGHTJAR_DATABASE_URL"] = pooled + "?sslmode=verify-full&sslrootcert=" + trust

	w.migrated().worker()
	w.worker()
	// A pooler that is full is waited for.
	var others []*pgx.Conn
	for {
		conn, err := pgx.Connect(t.Context(), w.env["NIGHTJAR_DATABASE_URL"])
		if err != nil {
			w.contains(err.Error(), "no more connections allowed")
			break
		}
		others = append(others, conn)
	}
	refusals := func() int {
		log, _ := os.ReadFile(in("log"))
		return strings.Count(string(log), "pooler error: no more connections allowed")
	}
	before := refusals()
	runner := w.start("cleanup", "items")
	w.await("the runner has been refused twice", func() bool { return refusals() >= before+2 || runner.done() })
	for _, conn := range others {
		conn.Close(t.Context())
	}
	runner.exits(0)
	w.judgeExact(300)
	w.lacks(w.logs(), `"level":"warn"`)
}
