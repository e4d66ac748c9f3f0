// Package broker is Nightjar's only contact with RabbitMQ.
//
// It never reuses a channel after a fault: it closes the socket, dials the next node and declares the topology again,
// which also repairs a deleted or unbound queue. Publishing and consuming use separate connections, so a resource
// alarm that blocks publishers does not block acknowledgements. No call outlives its context.
package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/nightjar-run/nightjar/deploy/rabbitmq"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/outbox"
)

// URLSetting names the environment variable with the broker's nodes.
const URLSetting = "NIGHTJAR_AMQP_URL"

// Queue is the work queue's name.
const Queue = "nightjar.deliveries"

const (
	exchange   = "nightjar"
	routingKey = "deliveries"
	// patience bounds a dial or a call, for which the client library has no timeout of its own.
	patience = 10 * time.Second
)

// Broker is the nodes of one cluster.
type Broker struct {
	urls    []string
	process string
	next    atomic.Uint32
}

// A password may hold a comma, so only a comma before a scheme parts two URLs.
var separator = regexp.MustCompile(`\s*,\s*(amqps?://)`)

// New reads URLs separated by commas. Connections and consumers are named after process.
func New(urls, process string) (*Broker, error) {
	b := &Broker{urls: strings.Split(separator.ReplaceAllString(urls, "\n$1"), "\n"), process: process}
	for _, url := range b.urls {
		uri, err := amqp.ParseURI(url)
		if err != nil || strings.Contains(uri.Host, ",") { // The error quotes the password.
			return nil, failure.InSetting(URLSetting,
				"not a valid URL; it looks like amqp://user:password@host:5672/, "+
					"with special characters in the password percent-encoded and commas between whole URLs")
		}
	}
	return b, nil
}

// QueuePage returns the work queue's page in the management UI at base, or nothing if base is empty. Without a broker
// it takes the default virtual host.
func QueuePage(base string, b *Broker) string {
	if base == "" {
		return ""
	}
	vhost := "/"
	if b != nil {
		uri, _ := amqp.ParseURI(b.urls[0]) // New has checked it.
		vhost = uri.Vhost
	}
	return strings.TrimSuffix(base, "/") + "/#/queues/" + url.PathEscape(vhost) + "/" + Queue
}

// Depth returns how many messages wait in the work queue, not counting those that consumers have prefetched.
func (b *Broker) Depth(ctx context.Context) (int, error) {
	l, err := b.dial(ctx, "probe", nil)
	if err != nil {
		return 0, err
	}
	defer l.close()
	return l.depth, nil
}

// Check connects once and declares the topology. A login that is refused is a fault in the setting; a broker that is
// away is not.
func (b *Broker) Check(ctx context.Context) (err error) {
	// The library reports a socket that fails during login as a refusal too, so one refusal proves little.
	for range 2 {
		_, err = b.Depth(ctx)
		if e, ok := errors.AsType[*amqp.Error](err); !ok || e.Code != amqp.AccessRefused && e.Code != amqp.NotAllowed {
			return err
		}
	}
	return failure.Setting.Wrap(err)
}

// link is one connection with one channel.
type link struct {
	*amqp.Channel
	conn   *amqp.Connection
	socket net.Conn
	depth  int
	// borrowed says that the topology is someone else's to change.
	borrowed bool
}

// dial tries each node once, starting with the last that worked, and calls prepare on the new channel.
func (b *Broker) dial(ctx context.Context, role string, prepare func(*link) error) (l *link, err error) {
	for range b.urls {
		node := b.next.Load()
		l, err = b.dialNode(ctx, b.urls[int(node)%len(b.urls)], role, prepare)
		if err == nil {
			return l, nil
		}
		b.next.CompareAndSwap(node, node+1)
	}
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Code == amqp.PreconditionFailed {
		return nil, failure.InSetting(
			URLSetting, "%w; if a queue exists with other settings, delete it, which loses nothing", err,
		)
	}
	return nil, failure.Wait.Errorf("%s: %w", URLSetting, err)
}

func (b *Broker) dialNode(ctx context.Context, url, role string, prepare func(*link) error) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	uri, _ := amqp.ParseURI(url)
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	if err != nil {
		return nil, err
	}
	l := &link{socket: socket}
	defer l.cutWhenDone(ctx)()
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(b.process + " " + role)
	l.conn, err = amqp.DialConfig(url, amqp.Config{
		Properties: properties,
		Dial:       func(_, _ string) (net.Conn, error) { return l.socket, nil },
	})
	if err == nil {
		l.Channel, err = l.conn.Channel()
	}
	if err == nil {
		err = l.declareOrFind()
		if e, ok := errors.AsType[*amqp.Error](err); ok && e.Server {
			err = fmt.Errorf("%w: %w", outbox.ErrNoQueue, err)
		}
	}
	if err == nil && prepare != nil {
		err = prepare(l)
	}
	if err != nil {
		_ = l.socket.Close()
		return nil, err
	}
	return l, nil
}

// cutWhenDone closes the socket if ctx ends before stop is called, which is the one way to end a blocked call.
func (l *link) cutWhenDone(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = l.socket.Close() })
}

// close hands unacknowledged messages back. A blocked broker never answers, so it waits only briefly.
func (l *link) close() {
	cut := time.AfterFunc(time.Second, func() { _ = l.socket.Close() })
	defer cut.Stop()
	_ = l.conn.Close()
	_ = l.socket.Close()
}

// declareOrFind declares the topology. For a user who may not configure it, it is enough that the queue is there.
func (l *link) declareOrFind() error {
	refusal := l.declare()
	if e, ok := errors.AsType[*amqp.Error](refusal); !ok || e.Code != amqp.AccessRefused {
		return refusal
	}
	var err error
	l.Channel, err = l.conn.Channel() // The refusal has closed the first one.
	if err != nil {
		return err
	}
	found, err := l.QueueDeclarePassive(Queue, true, false, false, false, nil)
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Code == amqp.NotFound {
		return fmt.Errorf("%s does not exist, and this user may not create it: %w", Queue, refusal)
	}
	l.depth = found.Messages
	l.borrowed = true
	return err
}

// declare creates whatever is missing of the topology in deploy/rabbitmq.
func (l *link) declare() error {
	var definitions struct {
		Exchanges []struct{ Name, Type string }
		Queues    []struct {
			Name      string
			Arguments amqp.Table
		}
		Bindings []struct {
			Source, Destination string
			RoutingKey          string `json:"routing_key"`
		}
	}
	if err := json.Unmarshal(rabbitmq.Definitions, &definitions); err != nil {
		return err
	}
	for _, e := range definitions.Exchanges {
		if err := l.ExchangeDeclare(e.Name, e.Type, true, false, false, false, nil); err != nil {
			return err
		}
	}
	for _, q := range definitions.Queues {
		for name, value := range q.Arguments {
			if number, ok := value.(float64); ok {
				q.Arguments[name] = int64(number)
			}
		}
		declared, err := l.QueueDeclare(q.Name, true, false, false, false, q.Arguments)
		if err != nil {
			return err
		}
		if q.Name == Queue {
			l.depth = declared.Messages
		}
	}
	for _, b := range definitions.Bindings {
		if err := l.QueueBind(b.Destination, b.RoutingKey, b.Source, false, nil); err != nil {
			return err
		}
	}
	return nil
}
