package poll

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/firehose/firehose/internal/source/state"
	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testengine"
	"github.com/firehose/firehose/internal/transform/jq"
)

func program(t *testing.T, text string) Program {
	compiled, err := jq.Compile(text, "$headers", "$cursor")
	rig.Must(t, err)
	return func(input, headers, cursor []byte) ([]byte, error) { return compiled.Run(nil, input, headers, cursor) }
}

func byCursor(t *testing.T, o *Options) {
	o.URL, o.Paging = "http://feed.test/?c={cursor}", Paging{IsJSON: true, Records: program(t, ".data[]"), Cursor: program(t, ".next")}
}

func pageOf(records, next string, headers ...string) http.HandlerFunc {
	return respond(200, `{"data":[`+records+`],"next":`+next+`}`, headers...)
}

func linkTo(records, link string) http.HandlerFunc {
	return pageOf(records, "null", "Link", "<"+link+`>; rel="next"`)
}

// requests describes each request by its time, its target and its If-None-Match.
func (s *script) requests() string {
	var lines []string
	for i, at := range s.times {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(at, " ", strings.TrimPrefix(s.urls[i], "http://feed.test"), " ", s.etags[i])))
	}
	return strings.Join(lines, ", ")
}

func TestPagesAreTurnedAtOnceButNeverInAHotLoop(t *testing.T) {
	byLink := func(o *Options) {
		o.URL, o.Paging.Cursor, o.Paging.FollowsLinkHeader = "http://feed.test/a/1", nil, true
	}
	byNumber := func(o *Options) { o.Paging.InitialCursor, o.Paging.Cursor = "1", program(t, "$cursor + 1") }
	toEnd := func(o *Options) { byNumber(o); o.ExitAtEnd = true }
	notFound := respond(404, "")
	type handlers = []http.HandlerFunc
	for name, c := range map[string]struct {
		configure                    func(*Options)
		handlers                     handlers
		requests, delivered, wantErr string
	}{
		"null keeps the cursor, and the last page is delivered once": {nil,
			handlers{pageOf("1", `"a b&"`, "ETag", "x"), pageOf("2", "null", "ETag", "y"), respond(304, ""), pageOf("2,3", `""`), pageOf("", "null"), pageOf("2,3,4", "12345678901234567890"), pageOf("5", "false")},
			"0s /, 0s /?c=a%20b%26, 1m0s /?c=a%20b%26 y, 2m0s /?c=a%20b%26 y, 3m0s /?c=a%20b%26, 4m0s /?c=a%20b%26, 4m0s /?c=12345678901234567890", "1 2 3 4 5", ""},
		"a last page that has changed is delivered again": {nil, handlers{pageOf("1,2", "null"), pageOf("3,1,2", "null")}, "0s /, 1m0s /", "1 2 3 1 2", ""},
		"a circle": {nil, handlers{pageOf("1", "1"), pageOf("2", "2"), pageOf("3", "1"), pageOf("2", "2"), pageOf("3", "3"), pageOf("4", "null")},
			"0s /, 0s /?c=1, 0s /?c=2, 1m0s /?c=1, 2m0s /?c=2, 2m0s /?c=3", "1 2 3 2 3 4", ""},
		"empty pages with new cursors": {nil, handlers{pageOf("", "1"), pageOf("", "2"), pageOf("", "3"), pageOf("", "4"), pageOf("", "5"), pageOf("7", "6"), pageOf("", "null")},
			"0s /, 0s /?c=1, 0s /?c=2, 0s /?c=3, 1m0s /?c=4, 2m0s /?c=5, 2m0s /?c=6", "7", ""},
		"a run to the end goes on after empty pages": {func(o *Options) { o.ExitAtEnd = true },
			handlers{pageOf("", "1"), pageOf("", "2"), pageOf("", "3"), pageOf("", "4"), pageOf("", "5"), pageOf("7", "6"), pageOf("8", "null"), nil},
			"0s /, 0s /?c=1, 0s /?c=2, 0s /?c=3, 1m0s /?c=4, 2m0s /?c=5, 2m0s /?c=6", "7 8", ""},
		"a run to the end ends at a circle": {func(o *Options) { o.ExitAtEnd = true }, handlers{pageOf("1", "1"), pageOf("2", "2"), pageOf("3", "1"), nil}, "0s /, 0s /?c=1, 0s /?c=2", "1 2 3", ""},
		"one page with new cursors": {nil, handlers{pageOf("7", "1"), pageOf("7", "2"), pageOf("7", "3"), pageOf("7", "4"), pageOf("7", "5"), pageOf("", "null")},
			"0s /, 0s /?c=1, 0s /?c=2, 0s /?c=3, 0s /?c=4, 1m0s /?c=5", "7 7 7 7 7", ""},
		"rate limits": {func(o *Options) { o.OnError = "drop" },
			handlers{pageOf("1", "1", "Retry-After", "5"), respond(429, "", "Retry-After", "20"), respond(503, "", "Retry-After", "100"), pageOf("2", "null")},
			"0s /, 5s /?c=1, 25s /?c=1, 2m5s /?c=1", "1 2", ""},
		"a scroll": {func(o *Options) { o.ExitAtEnd = true },
			handlers{pageOf("1", `"s"`), pageOf("2", `"s"`, "ETag", "x"), pageOf("3", `"s"`), pageOf("4", `"s"`), pageOf("", `"s"`), nil},
			"0s /, 0s /?c=s, 0s /?c=s, 0s /?c=s, 0s /?c=s", "1 2 3 4", ""},
		"a scroll that loses a page": {func(o *Options) { o.ExitAtEnd = true },
			handlers{pageOf("1", `"s"`), pageOf("2", `"s"`), respond(504, ""), pageOf("4", `"s"`), pageOf("1", `"t"`), pageOf("2", `"t"`), pageOf("3", `"t"`), pageOf("", "null"), nil},
			"0s /, 0s /?c=s, 0s /?c=s, 1s /?c=s, 1s /, 1s /?c=t, 1s /?c=t, 1s /?c=t", "1 2 4 1 2 3", ""},
		"a scroll that loses its last page": {nil, handlers{pageOf("1", `"s"`), pageOf("2", `"s"`), respond(200, "{"), pageOf("", "null"), pageOf("1", `"t"`)},
			"0s /, 0s /?c=s, 0s /?c=s, 1s /?c=s, 1s /", "1 2 1", ""},
		"a scroll that loses its second page": {nil, handlers{pageOf("1", `"s"`), respond(502, ""), pageOf("", "null"), pageOf("1", `"t"`), pageOf("2", `"t"`)},
			"0s /, 0s /?c=s, 1s /?c=s, 1s /, 1s /?c=t", "1 2", ""},
		"a scroll that keeps losing a page": {func(o *Options) { o.ExitAtEnd = true },
			append(slices.Repeat(handlers{pageOf("1", `"s"`), pageOf("2", `"s"`), notFound}, 4), nil),
			strings.Repeat(", 0s /, 0s /?c=s, 0s /?c=s", 4)[2:], "1 2 1 2 1 2 1 2", "after 4 tries: a page may be missing"},
		"a scroll that the user has opened": {func(o *Options) { o.ExitAtEnd, o.Paging.InitialCursor = true, "s" },
			handlers{respond(500, ""), pageOf("2", `"s"`), pageOf("3", `"s"`), nil}, "0s /?c=s, 1s /?c=s, 1s /?c=s", "2 3", "open a new scroll"},
		"a scroll that is refused for its rate": {nil, handlers{pageOf("1", `"s"`), pageOf("2", `"s"`), respond(429, ""), pageOf("3", `"s"`)},
			"0s /, 0s /?c=s, 0s /?c=s, 1s /?c=s", "1 2 3", ""},
		"a failure at a last page that names itself": {nil, handlers{pageOf("1", "1"), pageOf("2", "2"), respond(500, ""), pageOf("3", "2"), pageOf("3", "2"), pageOf("4", "2"), pageOf("4", "2")},
			"0s /, 0s /?c=1, 0s /?c=2, 1s /?c=2, 1s /?c=2, 1m1s /?c=2, 1m1s /?c=2", "1 2 3 4", ""},
		"a scroll by links, from the start each time": {func(o *Options) { byLink(o); o.Paging.Restarts = true },
			handlers{linkTo("1", "s"), linkTo("2", "s"), linkTo("3", "s"), pageOf("4", "null"), pageOf("1", "null")}, "0s /a/1, 0s /a/s, 0s /a/s, 0s /a/s, 1m0s /a/1", "1 2 3 4 1", ""},
		"a last page that names itself": {nil, handlers{pageOf("1", `"s"`), pageOf("2", `"s"`), pageOf("2", `"s"`, "ETag", "x"), pageOf("2,3", `"s"`), pageOf("2,3", `"s"`)},
			"0s /, 0s /?c=s, 0s /?c=s, 1m0s /?c=s x, 2m0s /?c=s", "1 2 3", ""},
		"a 404 after the last number, whose page grows": {byNumber,
			handlers{pageOf("1", "0"), pageOf("2", "0"), notFound, pageOf("2,3", "0"), notFound, pageOf("2,3", "0"), pageOf("4", "0")},
			"0s /?c=1, 0s /?c=2, 0s /?c=3, 1m0s /?c=2, 1m0s /?c=3, 2m0s /?c=2, 2m0s /?c=3", "1 2 3 4", ""},
		"a 404 after the last number, from the start each time": {func(o *Options) { byNumber(o); o.Paging.Restarts = true },
			handlers{pageOf("1", "0"), pageOf("2", "0"), notFound, pageOf("1", "0")}, "0s /?c=1, 0s /?c=2, 0s /?c=3, 1m0s /?c=1", "1 2 1", ""},
		"a run to the end ends at a 404": {toEnd, handlers{pageOf("1", "0"), notFound, pageOf("1", "0"), nil}, "0s /?c=1, 0s /?c=2, 0s /?c=1", "1", ""},
		"a run to the end fails if every page is gone": {func(o *Options) { toEnd(o); o.OnError = "fail" },
			handlers{pageOf("1", "0"), notFound, notFound, nil}, "0s /?c=1, 0s /?c=2, 0s /?c=1", "1", "status 404"},
		"a 404 for a page that has been read": {func(o *Options) { byNumber(o); o.OnError = "fail" },
			handlers{pageOf("1", "0"), pageOf("2", "0"), notFound, notFound, nil}, "0s /?c=1, 0s /?c=2, 0s /?c=3, 1m0s /?c=2", "1 2", "status 404"},
		"a 404 for the first page": {toEnd, handlers{notFound, notFound, nil}, "0s /?c=1, 1s /?c=1", "", "status 404"},
		"a 404 for a token":        {func(o *Options) { o.OnError = "fail" }, handlers{pageOf("1", `"s"`), notFound, nil}, "0s /, 0s /?c=s", "1", "status 404"},
		"a quota": {func(o *Options) { o.OnError = "fail" }, handlers{
			pageOf("1", "1", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "9"), respond(403, "", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "1799"),
			respond(403, "", "X-RateLimit-Remaining", "7", "X-RateLimit-Reset", "1799"), nil,
		}, "0s /, 10s /?c=1, 30m10s /?c=1", "1", "status 403"},
		"a rate limit with the status 200": {nil,
			handlers{respond(200, `{"errors":["throttled"]}`, "Retry-After", "20"), pageOf("1", "null")}, "0s /, 20s /", "1", ""},
		"a page that cannot be read is not passed": {nil, handlers{respond(200, `{"error":1,"next":9}`), pageOf("1", "null")}, "0s /, 1s /", "1", ""},
		"a run to the end fails at a page that it cannot get": {func(o *Options) { o.OnError, o.ExitAtEnd = "drop", true },
			handlers{pageOf("1", "1"), respond(500, ""), nil}, "0s /, 0s /?c=1", "1", "later pages"},
		"several cursors": {func(o *Options) { o.OnError, o.Paging.Cursor = "fail", program(t, ".data[]") }, handlers{pageOf("1,2", "1"), nil}, "0s /", "", "poll.Paging.Cursor: the program has several"},
		"a cursor in a header": {func(o *Options) {
			o.Paging.InitialCursor, o.Paging.Cursor = "7", program(t, `$headers["x-next"] // $cursor + 1`)
		}, handlers{pageOf("1", "0"), pageOf("2", "0", "X-Next", "n"), pageOf("", "0", "X-Next", "n")}, "0s /?c=7, 0s /?c=8, 0s /?c=n", "1 2", ""},
		"links": {byLink, handlers{linkTo("1", "2?x=1,2"), linkTo("2", "HTTP://user:pw@FEED.test:80//b"), pageOf("3", "null"), pageOf("3,4", "null")},
			"0s /a/1, 0s /a/2?x=1,2, 0s //b, 1m0s //b", "1 2 3 4", ""},
		"links, from the start each time": {func(o *Options) { byLink(o); o.Paging.Restarts = true },
			handlers{linkTo("1", "2"), pageOf("2", "null", "ETag", "x"), linkTo("1", "2"), pageOf("2", "null")}, "0s /a/1, 0s /a/2, 1m0s /a/1, 1m0s /a/2", "1 2 1 2", ""},
		"a link in the body": {func(o *Options) { byLink(o); o.Paging.FollowsLinkHeader, o.Paging.Link = false, program(t, ".next") },
			handlers{pageOf("1", `"http://feed.test/b"`), pageOf("2", "null")}, "0s /a/1, 0s /b", "1 2", ""},
		"links, and then the cursor": {func(o *Options) { o.Paging.FollowsLinkHeader, o.Paging.Cursor = true, program(t, ".data[-1]") },
			handlers{linkTo("1", "/p2"), pageOf("2", "null"), pageOf("", "null")}, "0s /, 0s /p2, 0s /?c=2", "1 2", ""},
		"links to other origins": {byLink, handlers{linkTo("1", "//other.test/"), linkTo("1", "https://feed.test/"), linkTo("1", "http://feed.test:81/"), linkTo("1", "http://feed.test@other.test/"), linkTo("1", "2"), pageOf("2", "null")},
			"0s /a/1, 1m0s /a/1, 2m0s /a/1, 3m0s /a/1, 4m0s /a/1, 4m0s /a/2", "1 2", ""},
		"a run to the end fails at another origin": {func(o *Options) { byLink(o); o.ExitAtEnd = true }, handlers{linkTo("1", "//other.test/"), nil}, "0s /a/1", "1", "is not followed"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, engine, err := runScript(t, func(o *Options) {
					byCursor(t, o)
					if c.configure != nil {
						c.configure(o)
					}
				}, c.handlers...)
				if (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
					t.Errorf("Run returned %v, want %q", err, c.wantErr)
				}
				if delivered := strings.Join(testengine.Values(engine.Delivered()), " "); server.requests() != c.requests || delivered != c.delivered {
					t.Errorf("\n got %s, with %s\nwant %s, with %s", server.requests(), delivered, c.requests, c.delivered)
				}
			})
		})
	}
}

func TestARestartAtAPageThatDoesNotExistYetIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.File(filepath.Join(t.TempDir(), "state"))
		configure := func(o *Options) {
			byCursor(t, o)
			o.State, o.OnError, o.Paging.InitialCursor, o.Paging.Cursor = store, "fail", "1", program(t, "$cursor + 1")
		}
		_, _, err := runScript(t, configure, pageOf("1", "0"), pageOf("2", "0"))
		rig.Must(t, err)
		server, engine, err := runScript(t, configure, respond(404, ""), pageOf("1", "0"), pageOf("3", "0"))
		if got := fmt.Sprint(server.requests(), testengine.Values(engine.Delivered()), err); got != "0s /?c=3, 0s /?c=1, 1m0s /?c=3[3] <nil>" {
			t.Errorf("after the restart: %s", got)
		}
	})
}

func TestARunToTheEndFailsIfEmptyPagesNeverEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handlers []http.HandlerFunc
		for n := range 2 * maxIdlePagesToEnd {
			handlers = append(handlers, pageOf("", fmt.Sprint(n)))
		}
		server, _, err := runScript(t, func(o *Options) { byCursor(t, o); o.ExitAtEnd = true }, handlers...)
		if err == nil || !strings.Contains(err.Error(), "before its last page") || len(server.times) != maxIdlePagesToEnd {
			t.Errorf("after %d requests, Run returned %v", len(server.times), err)
		}
	})
}

func TestACredentialThatALinkRepeatsIsNotStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		server, _, err := runScript(t, func(o *Options) {
			byCursor(t, o)
			o.URL, o.Headers = "http://feed.test/?appid=hunter2", http.Header{"Authorization": {"Bearer hunter/3"}}
			o.State, o.Paging.Cursor, o.Paging.FollowsLinkHeader = state.File(path), nil, true
		}, linkTo("1", "/?access_token=hunter%2F3&token=page2&appid=hunter2"), pageOf("2", "null"))
		rig.Must(t, err)
		if stored, err := os.ReadFile(path); err != nil || strings.Contains(string(stored), "hunter") || server.urls[1] != "http://feed.test/?token=page2&appid=hunter2" {
			t.Errorf("after %s, the state is %s, with the error %v", server.requests(), stored, err)
		}
	})
}

func TestATokenInThePathIsNotStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const feed = "/v1/bot12:hunter2/events"
		path := filepath.Join(t.TempDir(), "state")
		configure := func(o *Options) {
			byCursor(t, o)
			o.URL, o.State, o.Paging.Cursor, o.Paging.FollowsLinkHeader = "http://feed.test"+feed, state.File(path), nil, true
		}
		_, _, err := runScript(t, configure, linkTo("1", feed+"/p_2?size=1"))
		rig.Must(t, err)
		if stored, err := os.ReadFile(path); err != nil || strings.Contains(string(stored), "hunter") {
			t.Errorf("the state is %s, with the error %v", stored, err)
		}
		if server, _, err := runScript(t, configure, pageOf("2", "null")); err != nil || server.requests() != "0s "+feed+"/p_2?size=1" {
			t.Errorf("after the restart: %s, with the error %v", server.requests(), err)
		}
	})
}

// Such a poll would ask for the stored link forever, and never for its own URL.
func TestAStoredLinkStopsAPollThatNoLongerTurnsPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := state.File(filepath.Join(t.TempDir(), "state"))
		_, _, err := runScript(t, func(o *Options) { o.State, o.Paging.FollowsLinkHeader = store, true }, linkTo("1", "/2"))
		rig.Must(t, err)
		var source Options
		server, _, err := runScript(t, func(o *Options) { o.State = store; source = *o }, respond(204, ""))
		_, checkErr := New(source).CheckState(t.Context())
		for _, err := range []error{err, checkErr} {
			if err == nil || !strings.Contains(err.Error(), "no longer turns pages") || len(server.urls) > 0 {
				t.Errorf("after the requests %q, the error is %v", server.requests(), err)
			}
		}
	})
}

func TestACircleOfAnyLengthIsNoticed(t *testing.T) {
	const before, length = 20_000, 3 * recentRequests
	var p pacer
	name := func(n int) string { return fmt.Sprint(min(n, before+(n-before)%length)) }
	for n := range before + 3*length {
		if p.turn(name(n), name(n+1)) {
			if n+1 < before+length {
				t.Fatalf("page %d is taken for a repeat", n+1)
			}
			return
		}
	}
	t.Error("the circle was not noticed")
}

func TestACursorCannotChangeTheRequestAroundIt(t *testing.T) {
	const hostile = `"a\"/&<b"`
	for _, c := range []struct{ url, body, contentType, cursor, want string }{
		{url: "/{cursor}?a={cursor}", cursor: hostile, want: "/a%22%2F%26%3Cb?a=a%22%2F%26%3Cb"},
		{url: "/?a=1&b={cursor}&c=gt:{cursor}", want: "/?a=1&c=gt:"},
		{url: "/{cursor}/x", cursor: `".."`, want: "made of dots"},
		{url: "/", cursor: `"a\r\nb: c"`, want: "the header X-Cursor cannot hold"},
		{body: `{"a":"\"{cursor}","b":{cursor}}`, cursor: hostile, want: `{"a":"\"a\"/&<b","b":"a\"/&<b"}`},
		{body: `{"a":"{cursor}","b":{cursor}}`, want: `{"a":"","b":null}`},
		{body: `{"a":"{cursor}","b":{cursor}}`, cursor: `[1,"x"]`, want: `{"a":"[1,\"x\"]","b":[1,"x"]}`},
		{body: "a={cursor}", cursor: hostile, want: "a=a%22%2F%26%3Cb"},
		{body: "<a>{cursor}</a>", contentType: "Text/XML", cursor: hostile, want: "<a>a&#34;/&amp;&lt;b</a>"},
	} {
		o := Options{URL: c.url, Body: c.body, Headers: http.Header{"Content-Type": {c.contentType}, "X-Cursor": {"{cursor}"}}, Paging: Paging{Cursor: program(t, ".")}}
		f, err := o.fill(cursor(c.cursor))
		if got := f.url + f.body; err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s%s with %s gives %s and %v, want %s", c.url, c.body, c.cursor, got, err, c.want)
		}
	}
}

func TestOnlyTheNextLinkIsFollowed(t *testing.T) {
	for header, want := range map[string]string{
		`</1>; rel="prev", </3?a=1,2;b>; rel="next", </9>; rel="last"`: "/3?a=1,2;b",
		`</1>; title="a, </2>; rel=next", </3> ;REL = Next`:            "/3",
		`</3>; type=text/html; rel="last next"`:                        "/3",
		`</3>; rel="next-archive", </4>; anchor="next"`:                "",
	} {
		if got := nextLink(http.Header{"Link": {"</0>; rel=self", header}}); got != want {
			t.Errorf("%s gives %q, want %q", header, got, want)
		}
	}
}

func TestARestartGoesOnAndMayHaveANewCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		with := func(query string) func(*Options) {
			return func(o *Options) {
				byCursor(t, o)
				o.URL, o.State, o.Paging.Cursor, o.Paging.FollowsLinkHeader = "http://feed.test/?"+query, state.File(path), nil, true
			}
		}
		_, _, err := runScript(t, with("project_key=a&api_key=hunter2"), linkTo("1", "/?page=2&api_key=hunter2"), pageOf("2", "null", "ETag", "x"))
		rig.Must(t, err)
		if stored, err := os.ReadFile(path); err != nil || strings.Contains(string(stored), "hunter2") {
			t.Errorf("the state is %s, with the error %v", stored, err)
		}
		server, engine, err := runScript(t, with("project_key=a&api_key=new"), pageOf("2,3", "null"))
		if got := fmt.Sprint(server.requests(), testengine.Values(engine.Delivered()), err); got != "0s /?page=2&api_key=new x[3] <nil>" {
			t.Errorf("after the restart: %s", got)
		}
		if _, _, err := runScript(t, with("project_key=b&api_key=new"), nil); err == nil || !strings.Contains(err.Error(), "with other settings") {
			t.Errorf("another project gives %v", err)
		}
	})
}

func TestARestartDoesNotGoOnInTheMiddleOfAScroll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		configure := func(o *Options) { byCursor(t, o); o.State = state.File(path) }
		_, _, err := runScript(t, configure, pageOf("1", `"s"`), pageOf("2", `"s"`))
		rig.Must(t, err)
		if server, _, err := runScript(t, configure, pageOf("", `"s"`), pageOf("1", `"t"`)); err != nil || server.requests() != "0s /?c=s, 0s /" {
			t.Errorf("after the restart: %s, with the error %v", server.requests(), err)
		}
	})
}

func TestAPageIsNotLostWhenTheTransportRepeatsARequest(t *testing.T) {
	var page, requests atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("c") {
			page.Store(0)
		}
		switch n := page.Add(1); {
		case requests.Add(1) == 3:
			panic(http.ErrAbortHandler)
		case n > 4:
			pageOf("", "null")(w, r)
		default:
			pageOf(fmt.Sprint(n), `"s"`)(w, r)
		}
	}))
	defer api.Close()
	_, engine, err := runScript(t, func(o *Options) {
		byCursor(t, o)
		o.URL, o.Transport, o.ExitAtEnd, o.OnError = api.URL+"/?c={cursor}", api.Client().Transport, true, "fail"
	})
	if got := fmt.Sprint(testengine.Values(engine.Delivered()), err); got != "[1 2 4 1 2 3 4] <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestVersion1OfTheStateStillOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sample, err := os.ReadFile(rig.Path(t, "testdata/state/v1-poll.json"))
		rig.Must(t, err)
		path := filepath.Join(t.TempDir(), "state")
		rig.Must(t, os.WriteFile(path, sample, 0o600))
		server, engine, err := runScript(t, func(o *Options) { byCursor(t, o); o.State = state.File(path) }, pageOf("1,2,3", "null"))
		if got := fmt.Sprint(server.requests(), testengine.Values(engine.Delivered()), err); got != `0s /?c=c41 "v7"[3] <nil>` {
			t.Errorf("got %s", got)
		}
	})
}
