package main

import (
	"testing"
	"time"
)

func TestAgesAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"2h": 2 * time.Hour, " 2H ": 2 * time.Hour, "-2h": 2 * time.Hour, "2h ago": 2 * time.Hour, "1h 30m": 90 * time.Minute, "1.5h": 90 * time.Minute,
		"3d": 72 * time.Hour, "1d12h": 36 * time.Hour, "500ms": 500 * time.Millisecond,
		"": 0, "2": 0, "0s": 0, "ago": 0, "2026-03-05": 0, "2 hours": 0, "99999d": 0, "9999d2562047h": 0,
	} {
		if got, isAge := parseAge(text); isAge != (want > 0) || isAge && got != want {
			t.Errorf("%q: got %v and %v, want %v", text, got, isAge, want)
		}
	}
}

func TestAdminAddressesAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"": "http://localhost:9464", ":9000": "http://localhost:9000", "9000": "http://localhost:9000", "0.0.0.0:9000": "http://localhost:9000",
		"[::]:9000": "http://localhost:9000", " pod-1 ": "http://pod-1:9464", "10.0.0.7": "http://10.0.0.7:9464", "::1": "http://[::1]:9464",
		"pod:1/status": "http://pod:1", "HTTP://pod:1/status?format=json": "http://pod:1", "https://proxy/orders/status/": "https://proxy/orders",
		"off": "", "ftp://pod": "", "http://a:b@pod": "", "pod:port": "",
	} {
		if got, err := adminURL(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}
