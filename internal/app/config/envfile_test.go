package config

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func savedEnvFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "worker.env")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEnvFilesGiveTheSameValuesHoweverTheyAreWritten(t *testing.T) {
	want := map[string]string{"BODY": `{"id":"$.order_id","tag":"no #1"}`, "SECRET": `pa$word#\x`, "EMPTY": ""}
	const docker = "BODY={\"id\":\"$.order_id\",\"tag\":\"no #1\"}\nSECRET=pa$word#\\x\nEMPTY=\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(docker)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"docker":           docker,
		"CRLF and a BOM":   "\ufeff" + strings.ReplaceAll(docker, "\n", "\r\n"),
		"PowerShell":       utf16,
		"no final newline": strings.TrimSpace(docker),
		"comments":         "# a worker\n\n  PASSED_ON\n" + strings.ReplaceAll(docker, "\n", "  # why\n"),
		"shell":            "export BODY='{\"id\":\"$.order_id\",\"tag\":\"no #1\"}'\nexport SECRET='pa$word#\\x' # why\nEMPTY=''",
		"double quotes":    "BODY = \"{\\\"id\\\":\\\"$.order_id\\\",\\\"tag\\\":\\\"no #1\\\"}\"\nSECRET=\"pa\\$word#\\\\x\"\nEMPTY=\"\"\n",
	} {
		if got, err := readEnvFile(savedEnvFile(t, text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAQuotedValueMaySpanLines(t *testing.T) {
	got, err := readEnvFile(savedEnvFile(t, "CA='-----BEGIN\r\nabc=\r\n-----END'\r\nNEXT=1\r\n"))
	if want := map[string]string{"CA": "-----BEGIN\nabc=\n-----END", "NEXT": "1"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABadEnvFileIsRefusedByLineWithoutItsValues(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nB: hunter2\n":                      "line 2: must be NAME=value",
		"A=1\n\nB='hunter2\nC=3\n":               "line 3: the value's quotes",
		"A=1\nB=hunter2\x00\n":                   "line 2: has a NUL byte",
		`B="{"id":"hunter2"}"`:                   "line 1: the value's quotes",
		"B=" + strings.Repeat("hunter2", 150000): "larger than",
	} {
		if _, err := readEnvFile(savedEnvFile(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALaterEnvFileWinsOverAnEarlier(t *testing.T) {
	env, err := ReadEnvFiles([]string{savedEnvFile(t, "ONCE=first\nTWICE=first"), savedEnvFile(t, "TWICE=second")})
	if err != nil || env["ONCE"] != "first" || env["TWICE"] != "second" {
		t.Errorf("got %v, %v", env, err)
	}
}
