//go:build realkafka || helm || nginx || chromium || objectstore

package e2e

import (
	"bytes"
	"os/exec"
	"testing"
)

// runTool returns a program's standard output, and ends the test if it fails.
func runTool(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd.Args[0], err, output, &stderr)
	}
	return string(output)
}
