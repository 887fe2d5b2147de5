package rig

import (
	"net/http"
	"strings"
	"testing"
)

// environmentOf starts the program env in place of the worker, and returns what it prints.
func environmentOf(t *testing.T, command Command) Env {
	t.Helper()
	command.Binary = "env"
	process := Start(t, command)
	process.Wait()
	env := Env{}
	for line := range strings.Lines(process.Stdout()) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		env[name] = value
	}
	return env
}

func TestEnvCannotReplaceTheMetadataVariables(t *testing.T) {
	otherHost := strings.TrimPrefix(NewEndpoint(t).URL, "http://")
	env := environmentOf(t, Command{Env: Env{"AWS_EC2_METADATA_DISABLED": "false", "GCE_METADATA_HOST": otherHost}})
	if got := env["AWS_EC2_METADATA_DISABLED"]; got != "true" {
		t.Errorf("AWS_EC2_METADATA_DISABLED is %q, want true", got)
	}
	host := env["GCE_METADATA_HOST"]
	if !strings.HasPrefix(host, "127.0.0.1:") || host == otherHost {
		t.Fatalf("GCE_METADATA_HOST is %q, want a loopback address that the rig chose", host)
	}
	response, err := http.Get("http://" + host + "/")
	Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusNotFound {
		t.Errorf("the rig's metadata server answered %d, want 404", response.StatusCode)
	}
}

func TestCommandCanChooseItsMetadataEndpoint(t *testing.T) {
	server := NewEndpoint(t)
	if got := "http://" + environmentOf(t, Command{Metadata: server})["GCE_METADATA_HOST"]; got != server.URL {
		t.Errorf("the process was given %s, want %s", got, server.URL)
	}
}
