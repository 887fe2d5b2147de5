package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Cluster is a real Kafka cluster, run by scripts/kafka/kafka.sh. The comment at
// the top of that script lists the files in Dir.
type Cluster struct {
	Dir string
	t   T
}

// SharedCluster returns the cluster that FIREHOSE_TEST_KAFKA names, or nil.
// Other tests use it too, so its brokers must be left running.
func SharedCluster(t T) *Cluster {
	if dir := os.Getenv("FIREHOSE_TEST_KAFKA"); dir != "" {
		return &Cluster{Dir: dir, t: t}
	}
	return nil
}

// StartCluster starts one or three brokers, with more properties in the form name=value.
// They are stopped when the test ends.
func StartCluster(t T, brokers int, properties ...string) *Cluster {
	t.Helper()
	c := &Cluster{Dir: TempDir(t), t: t}
	t.Cleanup(func() { c.run("stop") })
	c.run("start", append([]string{strconv.Itoa(brokers)}, properties...)...)
	return c
}

// Addresses returns the brokers' addresses from a file in Dir: "bootstrap",
// "bootstrap-sasl" or "bootstrap-mtls".
func (c *Cluster) Addresses(file string) string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.Dir, file))
	Must(c.t, err)
	return strings.TrimSpace(string(text))
}

// StopBroker sends "TERM" or "KILL" to broker n, and waits for it to exit. The first broker is 1.
func (c *Cluster) StopBroker(n int, signal string) {
	c.t.Helper()
	c.run("stop-broker", strconv.Itoa(n), signal)
}

// StartBroker starts a stopped broker again, and waits until it is ready.
func (c *Cluster) StartBroker(n int) {
	c.t.Helper()
	c.run("start-broker", strconv.Itoa(n))
}

func (c *Cluster) run(verb string, args ...string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 6*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, Path(c.t, "scripts/kafka/kafka.sh"), append([]string{verb, c.Dir}, args...)...)
	cmd.WaitDelay = time.Second
	if output, err := cmd.CombinedOutput(); err != nil {
		c.t.Fatalf("kafka.sh %s: %v\n%s", verb, err, output)
	}
}
