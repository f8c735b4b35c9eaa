package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/sriovd/sriovd/packaging"
	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/sim/node"
)

// clockSpeed shortens the daemons' back-offs, and still leaves a loaded machine seconds for their shortest deadline.
const clockSpeed = 20

var (
	full    = flag.Bool("full", false, "sweep every point in every way, not a sample")
	seeds   = flag.Int("seeds", 2, "soak with the seeds from 1 to this")
	oneSeed = flag.Int("seed", 0, "soak with this seed alone")
	logDir  = flag.String("logs", "", "a folder for the whole log of each run that fails")
)

// plane is what all runs share. Each has its own pool and nodes.
var plane struct {
	*cluster.Cluster
	admin kubernetes.Interface
	clock *node.Clock
	pools atomic.Int64
	// namespaces are lent to one run at a time. Otherwise each daemon's watches would cost the server every run's Leases.
	namespaces chan string
}

func TestMain(m *testing.M) {
	flag.Parse()
	debug.SetGCPercent(400) // cores are scarcer than memory
	if err := withPlane(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withPlane(m *testing.M) (err error) {
	ctx := context.Background()
	if plane.Cluster, err = cluster.Start(ctx, cluster.Options{}); err != nil {
		return err
	}
	defer plane.Stop()
	plane.namespaces = make(chan string, sweepWorkers)
	for index := range sweepWorkers {
		name := fmt.Sprintf("slots%d", index)
		rename := strings.NewReplacer("namespace: sriovd", "namespace: "+name, "Namespace\nmetadata:\n  name: sriovd", "Namespace\nmetadata:\n  name: "+name)
		if err := plane.Apply(ctx, []byte(rename.Replace(packaging.RBAC()))); err != nil {
			return err
		}
		plane.namespaces <- name
	}
	config := plane.Admin()
	config.ContentType = "application/vnd.kubernetes.protobuf"
	if plane.admin, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	plane.clock = node.NewClock(clockSpeed)
	defer plane.clock.Stop()
	m.Run()
	return nil
}

// inParallel is not t.Parallel, which allows one run a core: these spend most of their time waiting.
func inParallel[T any](workers int, items []T, run func(T)) {
	queue := make(chan T)
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for item := range queue {
				run(item)
			}
		})
	}
	for _, item := range items {
		queue <- item
	}
	close(queue)
	group.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
