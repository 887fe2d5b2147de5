package parser_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
)

func fetched(t *testing.T, stencil *parser.Stencil) *parser.Schema {
	t.Helper()
	schema, err := stencil.Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestStencilReadsTheHighestVersionOnce(t *testing.T) {
	server, set := rig.NewEndpoint(t), shopFiles.Set(t)
	server.Answer(func(r *rig.Request) rig.Reply {
		if strings.HasSuffix(r.Target, "/versions?tenant=1") {
			return rig.Reply{Status: http.StatusOK, Body: []byte(`{"versions":[1,10,2]}`)}
		}
		return rig.Reply{Status: http.StatusOK, Body: set}
	})
	stencil := parser.NewStencil(parser.StencilConfig{URL: server.URL + "/a,b/?tenant=1"})
	if first := fetched(t, stencil); fetched(t, stencil) != first {
		t.Error("the same version gave another schema")
	}
	var targets []string
	for _, r := range server.Requests() {
		targets = append(targets, r.Target)
	}
	if want := []string{"/a,b/versions?tenant=1", "/a,b/versions/10?tenant=1", "/a,b/versions?tenant=1"}; !slices.Equal(targets, want) {
		t.Errorf("asked for %q, want %q", targets, want)
	}
}

func TestStencilGivesANewSchemaOnlyAfterAChange(t *testing.T) {
	for _, longPolling := range []bool{false, true} {
		server := rig.NewStencil(t)
		stencil := parser.NewStencil(parser.StencilConfig{URL: server.SchemaURL, LongPolling: longPolling})
		first := fetched(t, stencil)
		if got := strings.Contains(server.Requests()[0].Target, "/versions"); got == longPolling {
			t.Errorf("long polling %v: asked for %s", longPolling, server.Requests()[0].Target)
		}
		server.Publish(rig.Descriptors(t))
		if fetched(t, stencil) != first {
			t.Errorf("long polling %v: the same bytes gave another schema", longPolling)
		}
		server.Publish([]byte("<html>"))
		_, err := stencil.Fetch(t.Context())
		wantErrorWith(t, err, "not a binary FileDescriptorSet")
		server.Publish(shopFiles.Set(t))
		wantReadAs(t, classOf(t, fetched(t, stencil), "shop.Order"), shopFiles.Encode(t, "shop.Order", orderJSON), orderJSON)
	}
}

func TestStencilGetsItsHeadersAndToken(t *testing.T) {
	server := rig.NewStencil(t)
	fetched(t, parser.NewStencil(parser.StencilConfig{
		URL: server.SchemaURL, Headers: http.Header{"x-team": {"shop"}}, Transport: auth.Bearer(nil, auth.NewSecret("sesame")),
	}))
	for _, r := range server.Requests() {
		if r.Header.Get("X-Team") != "shop" || r.Header.Get("Authorization") != "Bearer sesame" {
			t.Errorf("%s had the headers %v", r.Target, r.Header)
		}
	}
}

func TestStencilRetriesOnlyAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		reply       rig.Reply
		unavailable bool
		want        string
	}{
		"503":         {rig.Unavailable, true, "status 503"},
		"429":         {rig.Reply{Status: 429}, true, "status 429"},
		"a reset":     {rig.Reset, true, "GET http"},
		"401":         {rig.Reply{Status: 401, Body: []byte("sesame is wrong")}, false, "status 401: [masked] is wrong"},
		"404":         {rig.Reply{Status: 404}, false, "LONG_POLLING"},
		"no versions": {rig.Reply{Status: 200, Body: []byte(`{"versions":[]}`)}, false, "lists no versions"},
		"too large":   {rig.Reply{Status: 200, Header: http.Header{"Content-Length": {"67108865"}}}, false, "64 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			server := rig.NewEndpoint(t)
			server.Answer(func(*rig.Request) rig.Reply { return c.reply })
			_, err := parser.NewStencil(parser.StencilConfig{
				URL: server.URL + "?key=sesame", Transport: auth.Bearer(nil, auth.NewSecret("sesame")), Retries: 2, Backoff: time.Millisecond,
			}).Fetch(t.Context())
			wantErrorWith(t, err, c.want)
			if errors.Is(err, record.ErrUnavailable) != c.unavailable || strings.Contains(err.Error(), "sesame") {
				t.Errorf("got %v, want an outage: %v, and no secret", err, c.unavailable)
			}
			if want := map[bool]int{true: 3, false: 1}[c.unavailable]; server.Received() != want {
				t.Errorf("%d requests, want %d", server.Received(), want)
			}
		})
	}
}

func TestStencilRetriesAfterATimeout(t *testing.T) {
	server := rig.NewStencil(t)
	server.Answer(func(r *rig.Request) rig.Reply {
		if r.Number == 1 {
			return r.Hold(nil)
		}
		return server.Serve(r)
	})
	schema := fetched(t, parser.NewStencil(parser.StencilConfig{URL: server.SchemaURL, Timeout: 200 * time.Millisecond, Retries: 100}))
	classOf(t, schema, rig.OrderClass)
}

func TestStencilStopsWaitingWhenCancelled(t *testing.T) {
	server := rig.NewEndpoint(t)
	ctx, cancel := context.WithCancel(t.Context())
	server.Answer(func(*rig.Request) rig.Reply {
		time.AfterFunc(20*time.Millisecond, cancel)
		return rig.Unavailable
	})
	if _, err := parser.NewStencil(parser.StencilConfig{URL: server.URL, Retries: 1, Backoff: time.Hour}).Fetch(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestStencilRefusesAnUndeclaredLengthPastTheLimit(t *testing.T) {
	server := rig.NewEndpoint(t)
	server.Answer(func(*rig.Request) rig.Reply { return rig.Reply{Status: 200, Body: make([]byte, 64<<20+1)} })
	_, err := parser.NewStencil(parser.StencilConfig{URL: server.URL, LongPolling: true, Timeout: rig.WaitTimeout}).Fetch(t.Context())
	wantErrorWith(t, err, "64 MiB")
}

func TestStencilFollowsARedirectOnlyOnItsOwnHost(t *testing.T) {
	server, other := rig.NewStencil(t), rig.NewStencil(t)
	server.Answer(func(r *rig.Request) rig.Reply {
		if to := map[string]string{"/moved": server.SchemaURL, "/away": other.SchemaURL}[r.Target]; to != "" {
			return rig.Reply{Status: http.StatusFound, Header: http.Header{"Location": {to}}}
		}
		return server.Serve(r)
	})
	fetched(t, parser.NewStencil(parser.StencilConfig{URL: server.URL + "/moved", LongPolling: true}))
	_, err := parser.NewStencil(parser.StencilConfig{URL: server.URL + "/away", LongPolling: true}).Fetch(t.Context())
	wantErrorWith(t, err, "a redirect to "+other.SchemaURL)
	if other.Received() != 0 {
		t.Error("the redirect to another host was followed")
	}
}
