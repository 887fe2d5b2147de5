package main

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
)

func TestEnvFilesKeepSettingsOutOfTheProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "env")
	text := "SINK_TYPE=log\nSINK_HTTP_AUTH_TOKEN=${HIDDEN}\nHIDDEN=x\nSOURCE_HTTP_ROUTES=a\nA_SOURCE_HTTP_AUTH_TOKEN=y\nOTEL_SERVICE_NAME=orders\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SINK_TYPE", "http")
	t.Cleanup(func() { _ = os.Unsetenv("OTEL_SERVICE_NAME") })
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	var got environment
	run := withEnvFiles(flags, func(env environment) error { got = env; return nil })
	if err := flags.Parse([]string{"--env-file", path}); err != nil {
		t.Fatal(err)
	}
	if err := run(); err != nil {
		t.Fatal(err)
	}
	if got["SINK_TYPE"] != "http" || got["HIDDEN"] != "x" {
		t.Errorf("SINK_TYPE is %q and HIDDEN is %q; want the environment to win, and the file to add the rest", got["SINK_TYPE"], got["HIDDEN"])
	}
	for name, want := range map[string]string{"SINK_HTTP_AUTH_TOKEN": "", "HIDDEN": "", "A_SOURCE_HTTP_AUTH_TOKEN": "", "OTEL_SERVICE_NAME": "orders"} {
		if value := os.Getenv(name); value != want {
			t.Errorf("the process has %s=%q, want %q", name, value, want)
		}
	}
}
