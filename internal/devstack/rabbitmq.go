package devstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/nightjar-run/nightjar/deploy/rabbitmq"
)

// RabbitMQ is a private cluster that boots from the files in deploy/rabbitmq, with the administrator nightjar.
type RabbitMQ struct {
	Nodes    []*Node
	Password string

	programs Programs
	dir      string
	epmdPort int
	epmd     *Process
}

// Node is one member of the cluster.
type Node struct {
	Name           string
	Port, UIPort   int
	cluster        *RabbitMQ
	dir            string
	clusteringPort int
	process        *Process
}

// StartRabbitMQ starts a cluster of so many nodes, adding the given lines to each one's config.
func (p Programs) StartRabbitMQ(ctx context.Context, nodes int, settings ...string) (r *RabbitMQ, err error) {
	r = &RabbitMQ{Password: rand.Text(), programs: p, epmdPort: FreePort()}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	r.dir, err = os.MkdirTemp("", "nightjar-rabbitmq-")
	if err != nil {
		return r, err
	}
	// Erlang would otherwise start a name server of its own, which outlives the node.
	r.epmd, err = Launch{
		Args: []string{p.Epmd, "-address", "127.0.0.1", "-port", strconv.Itoa(r.epmdPort)},
		Log:  filepath.Join(r.dir, "epmd.log"),
	}.Start()
	if err != nil {
		return r, err
	}
	if err := r.epmd.Await(ctx, Listening(r.epmdPort)); err != nil {
		return r, err
	}
	for i := range nodes {
		name := fmt.Sprint("node", i+1)
		r.Nodes = append(r.Nodes, &Node{
			Name: name + "@localhost", Port: FreePort(), UIPort: FreePort(), clusteringPort: FreePort(), cluster: r,
			dir: filepath.Join(r.dir, name),
		})
	}
	cookie := rand.Text()
	var starting errgroup.Group
	for _, n := range r.Nodes {
		starting.Go(func() error {
			if err := n.configure(cookie, settings); err != nil {
				return err
			}
			return n.Start(ctx)
		})
	}
	if err := starting.Wait(); err != nil {
		return r, err
	}
	for _, n := range r.Nodes[1:] {
		for _, command := range [][]string{{"stop_app"}, {"reset"}, {"join_cluster", r.Nodes[0].Name}, {"start_app"}} {
			if err := n.Control(command...); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}

func (n *Node) configure(cookie string, settings []string) error {
	account := fmt.Sprintf(`{"users": [{"name": "nightjar", "password": %q, "tags": "administrator"}],
		"permissions": [{"user": "nightjar", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],`,
		n.cluster.Password)
	conf := strings.ReplaceAll(rabbitmq.Conf, "/etc/rabbitmq", n.dir) +
		fmt.Sprintf(
			"listeners.tcp.default = %s\nmanagement.tcp.port = %d\n%s\n", Address(n.Port), n.UIPort,
			strings.Join(settings, "\n"),
		)
	err := os.Mkdir(n.dir, 0o700)
	for name, text := range map[string]string{
		"rabbitmq.conf": conf, "enabled_plugins": rabbitmq.Plugins, ".erlang.cookie": cookie,
		"definitions.json": strings.Replace(string(rabbitmq.Definitions), "{", account, 1),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(n.dir, name), []byte(text), 0o600))
	}
	return err
}

func (n *Node) launch(program string, args ...string) (*Process, error) {
	const loopbackOnly = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
	in := func(name string) string { return filepath.Join(n.dir, name) }
	return Launch{
		Args: append([]string{filepath.Join(filepath.Dir(n.cluster.programs.RabbitMQ), program)}, args...),
		Log:  in(program + ".log"),
		Env: []string{
			"PATH=" + filepath.Dir(n.cluster.programs.Epmd) + ":" + os.Getenv("PATH"), "HOME=" + n.dir, "LANG=C.UTF-8",
			"ERL_EPMD_ADDRESS=127.0.0.1", fmt.Sprint("ERL_EPMD_PORT=", n.cluster.epmdPort),
			fmt.Sprint("RABBITMQ_DIST_PORT=", n.clusteringPort),
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=" + loopbackOnly, "RABBITMQ_CTL_ERL_ARGS=" + loopbackOnly,
			"RABBITMQ_NODENAME=" + n.Name, "RABBITMQ_CONFIG_FILE=" + in("rabbitmq.conf"),
			"RABBITMQ_CONF_ENV_FILE=" + in("no-env.conf"),
			"RABBITMQ_ADVANCED_CONFIG_FILE=" + in("no-advanced.config"),
			"RABBITMQ_ENABLED_PLUGINS_FILE=" + in("enabled_plugins"),
			"RABBITMQ_MNESIA_BASE=" + in("data"), "RABBITMQ_LOG_BASE=" + in("log"),
		},
	}.Start()
}

// Start starts the node and waits until it takes clients.
func (n *Node) Start(ctx context.Context) (err error) {
	n.process, err = n.launch("rabbitmq-server")
	if err != nil {
		return err
	}
	return n.process.Await(ctx, func(ctx context.Context) error {
		if err := Listening(n.Port)(ctx); err != nil {
			return err
		}
		_, err := n.API(ctx, http.MethodGet, "whoami", "")
		return err
	})
}

// Kill ends the node at once.
func (n *Node) Kill() { n.process.Stop(syscall.SIGKILL) }

// Wipe removes a stopped node's data.
func (n *Node) Wipe() error { return os.RemoveAll(filepath.Join(n.dir, "data")) }

// Control runs rabbitmqctl on the node.
func (n *Node) Control(args ...string) error {
	control, err := n.launch("rabbitmqctl", args...)
	if err != nil {
		return err
	}
	return control.Wait()
}

// UI returns the address of the node's management UI.
func (n *Node) UI() string { return "http://" + Address(n.UIPort) }

// API calls the node's management API.
func (n *Node) API(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, n.UI()+"/api/"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth("nightjar", n.cluster.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s %s: %s %s", method, path, response.Status, reply)
	}
	return reply, err
}

// AddVhost makes a blank virtual host.
func (r *RabbitMQ) AddVhost(ctx context.Context, name string) error {
	if _, err := r.Nodes[0].API(ctx, http.MethodPut, "vhosts/"+name, "{}"); err != nil {
		return err
	}
	_, err := r.Nodes[0].API(
		ctx, http.MethodPut, "permissions/"+name+"/nightjar", `{"configure": ".*", "write": ".*", "read": ".*"}`,
	)
	return err
}

// URL returns the nodes' URLs for a virtual host, separated by commas.
func (r *RabbitMQ) URL(vhost string) string {
	urls := make([]string, len(r.Nodes))
	for i, n := range r.Nodes {
		urls[i] = fmt.Sprintf("amqp://nightjar:%s@%s/%s", r.Password, Address(n.Port), url.PathEscape(vhost))
	}
	return strings.Join(urls, ",")
}

// Close ends the nodes and removes their data.
func (r *RabbitMQ) Close() {
	for _, n := range r.Nodes {
		n.Kill()
	}
	r.epmd.Stop(syscall.SIGKILL)
	_ = os.RemoveAll(r.dir) // It is a temporary folder.
}
