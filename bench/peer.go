package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	watermillsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/nightjar-run/nightjar/internal/app"
)

// The peers.
const (
	riverNetSMTP     = "River + net/smtp"
	riverGoMail      = "River + go-mail"
	riverOurs        = "River + Nightjar's sender"
	watermillNetSMTP = "Watermill + net/smtp"
)

// runPeer is a process of its own, as Nightjar's programs are.
func runPeer(role string) {
	// A peer collects garbage as seldom as Nightjar does. It is spared the memory limit, which its heap would exceed.
	debug.SetGCPercent(app.GCPercent)
	db := must(pgxpool.New(ctx, os.Getenv("NIGHTJAR_DATABASE_URL")+"?pool_max_conns=16"))
	switch role {
	case "migrate":
		must(must(rivermigrate.New(riverpgxv5.New(db), nil)).Migrate(ctx, rivermigrate.DirectionUp, nil))
	case "fill":
		fill(db)
	case "cleanup":
		cleanAndQueue(db)
	case riverNetSMTP:
		workRiver(db, pool(dialNetSMTP))
	case riverGoMail:
		workRiver(db, pool(dialGoMail))
	case riverOurs:
		workRiver(db, pool(dialOurs))
	case watermillNetSMTP:
		workWatermill(db, pool(dialNetSMTP))
	default:
		handWritten[role](db)
	}
}

// workRiver runs River as its own benchmark does, with many workers and a short pause between fetches.
func workRiver(db *pgxpool.Pool, send func(reportArgs) error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[reportArgs]) error {
		return send(job.Args)
	}))
	check(must(river.NewClient(riverpgxv5.New(db), &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
		FetchCooldown: 20 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond,
		Logger: slog.New(slog.DiscardHandler),
	})).Start(ctx))
	select {}
}

func insertJobs(db *pgxpool.Pool, tx pgx.Tx, query string) []reportArgs {
	reports := must(pgx.CollectRows(must(tx.Query(ctx, query)), pgx.RowToStructByPos[reportArgs]))
	jobs := make([]river.InsertManyParams, len(reports))
	for i, r := range reports {
		jobs[i].Args = r
	}
	must(must(river.NewClient(riverpgxv5.New(db), &river.Config{})).InsertManyFastTx(ctx, tx, jobs))
	// Without statistics, River's fetch is planned for an empty table.
	must(tx.Exec(ctx, "ANALYZE river_job"))
	return reports
}

var outboxSchema = watermillsql.DefaultPostgreSQLSchema{SubscribeBatchSize: 1000}

// fill gives the peers the reports that Nightjar has queued.
func fill(db *pgxpool.Pool) {
	var reports []reportArgs
	check(pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		reports = insertJobs(
			db, tx,
			"SELECT account, recipient, removed, "+
				"labels FROM nightjar.deliveries JOIN nightjar.reports ON delivery_id = id",
		)
		return nil
	}))
	outbox := forwarder.NewPublisher(must(watermillsql.NewPublisher(watermillsql.BeginnerFromPgx(db),
		watermillsql.PublisherConfig{SchemaAdapter: outboxSchema, AutoInitializeSchema: true}, nil)),
		forwarder.PublisherConfig{})
	for some := range slices.Chunk(reports[:min(len(reports), few)], 100) {
		var messages []*message.Message
		for _, r := range some {
			messages = append(messages, message.NewMessage(watermill.NewUUID(), must(json.Marshal(r))))
		}
		check(outbox.Publish("reports", messages...))
	}
}

// workWatermill forwards the SQL outbox to a quorum queue with confirms, and consumes it once per connection.
func workWatermill(db *pgxpool.Pool, send func(reportArgs) error) {
	quiet := watermill.NopLogger{}
	config := amqp.NewDurableQueueConfig(os.Getenv("NIGHTJAR_AMQP_URL"))
	config.Queue.Arguments = map[string]any{"x-queue-type": "quorum"}
	config.Publish.ConfirmDelivery = true
	config.Publish.ChannelPoolSize = 4
	config.Consume.Qos.PrefetchCount = 16
	queue := must(amqp.NewSubscriber(config, quiet))
	for range connections() {
		messages := must(queue.Subscribe(ctx, "reports"))
		go func() {
			for m := range messages {
				var r reportArgs
				check(json.Unmarshal(m.Payload, &r))
				check(send(r))
				m.Ack()
			}
		}()
	}
	outbox := must(watermillsql.NewSubscriber(watermillsql.BeginnerFromPgx(db), watermillsql.SubscriberConfig{
		SchemaAdapter: outboxSchema, OffsetsAdapter: watermillsql.DefaultPostgreSQLOffsetsAdapter{},
		InitializeSchema: true, PollInterval: 20 * time.Millisecond,
	}, quiet))
	check(
		must(forwarder.NewForwarder(outbox, must(amqp.NewPublisher(config, quiet)), quiet, forwarder.Config{})).Run(
			ctx,
		),
	)
}
