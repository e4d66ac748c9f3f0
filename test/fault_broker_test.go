package test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/nightjar-run/nightjar/internal/devstack"
	"github.com/nightjar-run/nightjar/internal/fake"
)

const workQueue = "queues/%s/nightjar.deliveries"

// quickStats makes the management API's counts fresh.
var quickStats = []string{"collect_statistics_interval = 500"}

// awaitQueue waits until a queue holds so many messages, ready or unacknowledged.
func (w *world) awaitQueue(name string, messages int) {
	w.Helper()
	w.await(fmt.Sprint(name, " holds ", messages), func() bool {
		queue := decode[struct{ Messages *int }](w, w.queueAPI("GET", "queues/%s/"+name, ""))
		return queue.Messages != nil && *queue.Messages == messages
	})
}

// withOwnBroker gives the world a cluster that it may break. It boots from the files in deploy/rabbitmq.
func (w *world) withOwnBroker(nodes int) *world {
	cluster, err := programs.StartRabbitMQ(w.Context(), nodes, quickStats...)
	w.must(err)
	w.Cleanup(cluster.Close)
	w.broker = cluster
	w.vhost = "%2F"
	w.env["NIGHTJAR_AMQP_URL"] = cluster.URL("/")
	return w
}

// midNight lets a few mails through, does something while the rest wait, and lets them go on.
func (w *world) midNight(fault func()) {
	var mails atomic.Int64
	resume := make(chan struct{})
	defer close(resume)
	w.smtp.Script(func(s fake.Step) string {
		if s.Stage == fake.Dot && mails.Add(1) > 20 {
			<-resume
		}
		return ""
	})
	w.start("cleanup", "items")
	w.await("the night is under way", func() bool { return mails.Load() > 20 })
	fault()
}

func TestTheQueueIsPurgedDeletedOrUnbound(t *testing.T) {
	for fault, path := range map[string]string{"purged": workQueue + "/contents", "deleted": workQueue} {
		t.Run(fault, func(t *testing.T) {
			w := newWorld(t).withBroker().items(300, shortLease+"connections = 2", "")
			w.worker()
			w.midNight(func() { w.queueAPI(http.MethodDelete, path, "") })
			w.judgeExact(300)
			w.contains(w.logs(), "republished")
		})
	}
	t.Run("unbound", func(t *testing.T) {
		w := newWorld(t).withBroker().items(5, "lease = '1h'", "")
		worker := w.worker()
		w.run(0, "cleanup", "items")
		w.judgeExact(5)
		// The worker's relay has its connection by now, and the sweep is too slow to help.
		for range 2 {
			w.run(0, "nightjar", "deliveries", "retry", "--account", "1", "--resend")
			w.awaitFinished()
			w.queueAPI(http.MethodDelete, "bindings/%s/e/nightjar/q/nightjar.deliveries/deliveries", "")
		}
		worker.awaitLog("missing or unbound")
		equal(w, "mails", w.smtp.Count(), 7)
	})
}

func TestTheNightEndsThoughTheBrokerRefusesToHaveTheQueue(t *testing.T) {
	w := newWorld(t).withBroker().items(50, "", "")
	w.run(0, "cleanup", "items")
	w.queueAPI(http.MethodPut, "vhost-limits/%s/max-queues", `{"value": 1}`)
	w.queueAPI(http.MethodDelete, workQueue, "")
	w.worker().awaitLog("refuses to declare the queue")
	w.judgeExact(50)
	w.contains(w.awaitAlerts("mail_blocked"), "the broker refuses to declare the queue")
	w.contains(w.run(3, "nightjar", "doctor").output(), "refuses to declare the queue")
}

func TestAFullQueueOnlySlowsTheNight(t *testing.T) {
	w := newWorld(t).withBroker().items(1500, "", "")
	w.queueAPI(
		http.MethodPut, "policies/%s/small",
		`{"pattern": "^nightjar.deliveries$", "definition": {"max-length": 100}, "apply-to": "queues"}`,
	)
	runner := w.start("cleanup", "items")
	w.awaitSQL("EXISTS (SELECT FROM nightjar.runs WHERE state = 'delivering')")
	if runner.wait() == 0 { // The limit is loose, and one burst may pass it whole.
		w.run(0, "nightjar", "deliveries", "retry", "--state", "pending")
		runner = w.start("cleanup", "items")
	}
	w.contains(runner.exits(4).output(), "may be full")
	w.worker()
	w.judgeExact(1500)
}

func TestTheSweepAddsNothingToAQueueThatIsMerelyLong(t *testing.T) {
	w := newWorld(t).withBroker().items(200, "lease = '2s'\nconnections = 1", "")
	w.worker()
	w.midNight(func() {
		w.awaitSQL("(SELECT now() - finalized_at > '5s' FROM nightjar.runs)")
		w.expect("SELECT sum(sweeps) FROM nightjar.deliveries", "0")
	})
	w.judgeExact(200)
}

func TestForeignMessagesAreDeadLettered(t *testing.T) {
	w := newWorld(t).withBroker().items(20, "", "")
	w.run(0, "cleanup", "items")
	mailing := w.text("SELECT id FROM nightjar.mailings")
	for _, body := range []string{
		"not json", strings.Repeat("x", 100_000), fmt.Sprintf(`{"v":2,"mailing":%q,"delivery":1}`, mailing),
		fmt.Sprintf(`{"v":1,"mailing":%q,"delivery":1}`, uuid.New()),
		fmt.Sprintf(`{"v":1,"mailing":%q,"delivery":999}`, mailing),
		fmt.Sprintf(`{"v":1,"mailing":%q,"delivery":1}`, mailing), // This one is only a duplicate.
	} {
		w.queueAPI(
			http.MethodPost, "exchanges/%s/nightjar/publish",
			fmt.Sprintf(
				`{"routing_key": "deliveries", "properties": {}, "payload_encoding": "string", "payload": %q}`, body,
			),
		)
	}
	probes := devstack.Address(devstack.FreePort())
	w.worker("--listen", probes)
	w.judgeExact(20)
	w.awaitQueue("nightjar.deliveries.dead", 5)
	w.awaitQueue("nightjar.deliveries", 0)
	w.contains(
		w.get(200, "http://"+probes+"/metrics"), `nightjar_worker_outcomes_total{class="dead_letter"} 5`,
		`nightjar_worker_outcomes_total{class="sent"} 20`,
	)
}

func TestTheBrokerIsAwayRestartsAndLosesItsDisk(t *testing.T) {
	w := newWorld(t).withOwnBroker(1).items(300, shortLease+"connections = 2", "")
	node := w.broker.Nodes[0]
	node.Kill() // So soon after its start, this often leaves it a queue that is only a name.
	w.contains(w.run(4, "cleanup", "items").output(), "NIGHTJAR_AMQP_URL", "wait in the database")
	w.worker() // It starts before its broker.
	w.must(node.Start(t.Context()))
	w.midNight(func() {
		node.Kill()
		w.must(node.Start(t.Context()))
		w.await("the worker consumes again", func() bool {
			return strings.Contains(w.queueAPI("GET", "consumers/%s", ""), "delivery-worker@")
		})
		node.Kill()
		w.must(node.Wipe())
		w.must(node.Start(t.Context()))
	})
	w.judgeExact(300)
}

func TestAMemoryAlarmBlocksOnlyPublishing(t *testing.T) {
	w := newWorld(t).withOwnBroker(1).items(100, "", "")
	node := w.broker.Nodes[0]
	w.must(node.Control("set_vm_memory_high_watermark", "absolute", "1MB"))
	w.await("the alarm is on", func() bool {
		_, err := node.API(t.Context(), "GET", "health/checks/alarms", "")
		return err != nil
	})
	w.contains(w.run(4, "cleanup", "items").output(), "blocks publishers")
	blocked := w.worker()
	w.awaitSQL("EXISTS (SELECT FROM nightjar.outbox WHERE leased_until > now())")
	blocked.stop()
	w.worker()
	w.must(node.Control("set_vm_memory_high_watermark", "0.6"))
	w.judgeExact(100)
}

func TestAClusterLosesTheQueuesLeader(t *testing.T) {
	w := newWorld(t).withOwnBroker(3).items(300, "connections = 2", "")
	// A queue that is declared now has a replica on every node.
	w.queueAPI(http.MethodDelete, workQueue, "")
	w.worker()
	w.midNight(func() {
		type quorum struct {
			Leader  string
			Members []string
		}
		var queue quorum
		w.await("the queue has three members", func() bool {
			queue = decode[quorum](w, w.queueAPI("GET", workQueue, ""))
			return len(queue.Members) == 3 && queue.Leader != ""
		})
		for _, node := range w.broker.Nodes {
			if node.Name == queue.Leader {
				node.Kill()
			}
		}
	})
	w.judgeExact(300)
}

func TestTheBrokerOverTLS(t *testing.T) {
	w := newWorld(t).withBroker().items(20, "", "")
	certificate, trust := w.certificate()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	w.must(err)
	t.Cleanup(func() { listener.Close() })
	node := devstack.Address(w.broker.Nodes[0].Port)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", node); err == nil {
				go func() { _, _ = io.Copy(server, client); server.Close() }()
				go func() { _, _ = io.Copy(client, server); client.Close() }()
			}
		}
	}()
	w.env["NIGHTJAR_AMQP_URL"] = strings.NewReplacer("amqp:", "amqps:", node, listener.Addr().String()).Replace(
		w.env["NIGHTJAR_AMQP_URL"],
	)
	w.contains(w.run(3, "nightjar", "doctor").output(), "certificate")
	w.env["NIGHTJAR_AMQP_URL"] += "?cacertfile=" + trust
	w.worker()
	w.run(0, "cleanup", "items")
	w.judgeExact(20)
}

func TestABrokerUserWhoMayNotConfigure(t *testing.T) {
	w := newWorld(t).withBroker().items(5, "", "")
	owners := w.env["NIGHTJAR_AMQP_URL"]
	w.queueAPI(http.MethodPut, "users/%s", `{"password": "secret", "tags": ""}`)
	w.queueAPI(http.MethodPut, "permissions/%[1]s/%[1]s",
		`{"configure": "^$", "write": "^nightjar$", "read": "^nightjar\\.deliveries$"}`)
	limited := "amqp://" + w.name + ":secret" + owners[strings.LastIndex(owners, "@"):]
	w.env["NIGHTJAR_AMQP_URL"] = limited
	w.contains(w.run(3, "nightjar", "doctor").output(), "may not create it")

	w.env["NIGHTJAR_AMQP_URL"] = owners
	w.run(0, "nightjar", "doctor")
	w.env["NIGHTJAR_AMQP_URL"] = limited
	w.run(0, "nightjar", "doctor")
	w.run(0, "cleanup", "items")
	w.awaitQueue("nightjar.deliveries", 5)
	w.run(0, "delivery-worker", "--until-idle")
	w.judgeExact(5)
	w.awaitQueue("nightjar.deliveries", 0)
}
