// Package e2e tests the built binary from outside.
package e2e

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores.
	// A -parallel flag overrides this number.
	_ = flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0))))
	code := m.Run()
	rig.RemoveBinary()
	os.Exit(code)
}
