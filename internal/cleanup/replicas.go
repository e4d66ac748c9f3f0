package cleanup

import (
	"context"
	_ "embed"
	"time"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/run"
)

//go:embed sql/replica_behind.sql
var replicaBehindSQL string

// awaitReplicas waits until no streaming replica is further behind than max_replica_lag.
func (b *Bound) awaitReplicas(ctx context.Context, task *run.Task) error {
	if b.MaxReplicaLag.Duration == 0 {
		return nil
	}
	began := time.Now()
	explained := false
	for {
		var behind bool
		err := b.pool.QueryRow(ctx, replicaBehindSQL, b.MaxReplicaLag.Duration).Scan(&behind)
		if err != nil || !behind {
			return failure.While("reading the replicas' lag", err)
		}
		if !explained {
			explained = task.Explain(ctx, "it waits for a replica that is over max_replica_lag behind") == nil
		}
		if time.Since(began) > b.Deadline.Duration || !backoff.Sleep(ctx, 250*time.Millisecond) {
			setting := b.spec.Setting("max_replica_lag")
			return failure.Wait.Errorf("%s: a replica is still behind; the next launch goes on", setting)
		}
	}
}
