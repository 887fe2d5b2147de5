package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

const itemsInPage = 3

// pagedAPI answers with pages of numbered items. Its cursor is the number of the page.
func pagedAPI(pages int) func(*rig.Request) rig.Reply {
	return func(request *rig.Request) rig.Reply {
		_, query, _ := strings.Cut(request.Target, "?")
		parameters, _ := url.ParseQuery(query)
		page, _ := strconv.Atoi(strings.TrimPrefix(parameters.Get("cursor"), "page "))
		next, first := "null", page*itemsInPage
		if page+1 < pages {
			next = fmt.Sprintf(`"page %d"`, page+1)
		}
		return rig.Reply{Status: http.StatusOK, Body: fmt.Appendf(nil, `{"data": [{"id":%d}, {"id":%d}, {"id":%d}], "next": %s}`, first, first+1, first+2, next)}
	}
}

func byCursor(api *rig.Endpoint) rig.Env {
	return rig.Env{"SOURCE_HTTP_POLL_URL": api.URL + "/feed?cursor={cursor}", "SOURCE_HTTP_POLL_RECORDS_JQ": ".data[]", "SOURCE_HTTP_POLL_CURSOR_JQ": ".next"}
}

func stateInFile(t *testing.T) rig.Env {
	return rig.Env{"SOURCE_STATE_PATH": filepath.Join(t.TempDir(), "state.json")}
}

func stateInTopic(t *testing.T) rig.Env {
	kafka := rig.NewKafka(t, rig.Config{})
	kafka.CreateTopic(kafka.Topic+"-state", 2, map[string]string{"cleanup.policy": "compact"})
	return rig.Env{"SOURCE_STATE_KAFKA_BROKERS": kafka.Brokers, "SOURCE_STATE_KAFKA_TOPIC": kafka.Topic + "-state"}
}

func TestAPollThatIsKilledLosesNoItem(t *testing.T) {
	markLong(t)
	t.Parallel()
	for name, c := range map[string]struct {
		state        func(*testing.T) rig.Env
		pages, kills int
	}{"file": {stateInFile, 10_000, 20}, "topic": {stateInTopic, 1_000, 5}} {
		t.Run(name, func(t *testing.T) {
			api, endpoint, start := newPoll(t)
			api.DiscardRequests()
			endpoint.DiscardRequests()
			var mu sync.Mutex
			arrivals := make([]int, c.pages*itemsInPage)
			endpoint.Answer(func(request *rig.Request) rig.Reply {
				mu.Lock()
				defer mu.Unlock()
				id, _ := strconv.Atoi(strings.Trim(string(request.Body), `{"id:}`))
				arrivals[id]++
				return rig.OK
			})
			random, serve, due := rand.New(rand.NewPCG(1, 2)), pagedAPI(c.pages), make(chan struct{}, c.kills)
			// A kill is due a random time after a random request. One request in each stretch keeps the kills apart.
			stretch, killsAt := c.pages/(c.kills+1), map[int]bool{}
			for i := range c.kills {
				killsAt[1+i*stretch+random.IntN(stretch/2)] = true
			}
			api.Answer(func(request *rig.Request) rig.Reply {
				if killsAt[request.Number] {
					due <- struct{}{}
				}
				return serve(request)
			})
			env := rig.Merge(byCursor(api), c.state(t))
			for range c.kills {
				worker := start(env)
				select {
				case <-due:
				case <-time.After(rig.WaitTimeout):
					t.Fatalf("the poll has stopped after %d requests", api.Received())
				}
				time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
				worker.Kill()
			}
			last := start(env, exitAtEnd).WaitClean()
			mu.Lock()
			defer mu.Unlock()
			repeated := endpoint.Received() - len(arrivals)
			t.Logf("%d pages and %d kills: %d items were repeated, and the last run delivered %d", c.pages, c.kills, repeated, last.Delivered)
			if lost := slices.Index(arrivals, 0); lost >= 0 || repeated > c.kills*itemsInPage || last.Delivered == 0 {
				t.Errorf("the first lost item is %d. A kill may repeat one page, and must come before the end", lost)
			}
		})
	}
}

func TestAStateThatDoesNotFitStopsThePoll(t *testing.T) {
	api, endpoint, start := newPoll(t)
	api.Answer(pagedAPI(3))
	env := rig.Merge(byCursor(api), stateInFile(t), exitAtEnd)
	equal(t, "the first run's records", start(env).WaitClean().Delivered, 9)
	equal(t, "the second run's records", start(env).WaitClean().Delivered, 0)
	exitsWith(t, start(env, rig.Env{"SOURCE_HTTP_POLL_URL": api.URL + "/other?cursor={cursor}"}), 1, "belongs to", "/feed", "delete that file")
	rig.Must(t, os.Truncate(env["SOURCE_STATE_PATH"], 50))
	exitsWith(t, start(env), 1, "is damaged", "SOURCE_STATE_PATH")
	check := rig.Start(t, rig.Command{Args: []string{"check"}, Env: rig.Merge(env, rig.Env{"SOURCE_TYPE": "http_poll", "SINK_TYPE": "log", "SOURCE_HTTP_POLL_VALIDATION_METHOD": "none"})})
	exitsWith(t, check, 1, "is damaged")
	equal(t, "the requests to the API and to the sink", []int{api.Received(), endpoint.Received()}, []int{4, 9})
}

// As at GitHub, the ETag covers only the body, so the first page keeps it when a second one appears.
func TestA304DoesNotHideAPageThatAHeaderNames(t *testing.T) {
	t.Parallel()
	for name, paging := range map[string]rig.Env{
		"link":   {"SOURCE_HTTP_POLL_LINK_ENABLE": "true"},
		"cursor": {"SOURCE_HTTP_POLL_CURSOR_JQ_FILE": writeFile(t, t.TempDir(), "next.jq", `$headers["x-next"]`)},
	} {
		t.Run(name, func(t *testing.T) {
			api, endpoint, start := newPoll(t)
			api.Answer(func(request *rig.Request) rig.Reply {
				switch {
				case request.Target == "/feed?page=2":
					return rig.Reply{Status: http.StatusOK, Body: []byte("[3]")}
				case request.Header.Get("If-None-Match") == `"full"`:
					return rig.Reply{Status: http.StatusNotModified}
				case request.Number == 1:
					return rig.Reply{Status: http.StatusOK, Body: []byte("[1,2]"), Header: http.Header{"Etag": {`"full"`}}}
				}
				return rig.Reply{Status: http.StatusOK, Body: []byte("[1,2]"), Header: http.Header{"Etag": {`"full"`}, "Link": {`<?page=2>; rel="next"`}, "X-Next": {"2"}}}
			})
			env := rig.Merge(paging, stateInFile(t), exitAtEnd, rig.Env{"SOURCE_HTTP_POLL_URL": api.URL + "/feed?page={cursor}", "SOURCE_HTTP_FRAMING": "array"})
			start(env).WaitClean()
			start(env).WaitClean()
			equal(t, "the bodies", bodies(endpoint.Accepted()), []string{"1", "2", "3"})
		})
	}
}

func TestAPollSendsNothingToAnotherOrigin(t *testing.T) {
	api, endpoint, start := newPoll(t)
	other := rig.NewEndpoint(t)
	linkTo := func(body, link string) rig.Reply {
		return rig.Reply{Status: 200, Body: []byte(body), Header: http.Header{"Link": {"<" + link + `>; rel="next"`}}}
	}
	api.Answer(inSequence(linkTo("[1,2]", api.URL+"/feed?page=2"), linkTo("[3]", other.URL+"/feed?page=3")))
	exitsWith(t, start(exitAtEnd, rig.Env{
		"SOURCE_HTTP_POLL_LINK_ENABLE": "true", "SOURCE_HTTP_FRAMING": "array", "SOURCE_HTTP_POLL_AUTH_TYPE": "bearer", "SOURCE_HTTP_POLL_AUTH_TOKEN": "hunter2",
	}), 1, "is not followed")
	equal(t, "the bodies", bodies(endpoint.Accepted()), []string{"1", "2", "3"})
	equal(t, "the second page's credentials", api.Requests()[1].Header.Get("Authorization"), "Bearer hunter2")
	equal(t, "the requests to the other origin", other.Received(), 0)
}

func TestAFollowedFileGoesOnAfterARestartAndARotation(t *testing.T) {
	t.Parallel()
	endpoint, folder := rig.NewEndpoint(t), t.TempDir()
	path := writeFile(t, folder, "events.log", "1\n2\n")
	env := rig.Merge(toEndpoint(endpoint), stateInTopic(t), rig.Env{"SOURCE_TYPE": "file", "SOURCE_FILE_PATH": path})
	runUntil := func(records int) {
		worker := rig.Start(t, rig.Command{Env: env})
		rig.Await(t, "the records", func() bool { return endpoint.Received() >= records })
		worker.Stop()
	}
	runUntil(2)
	writeFile(t, folder, "events.log.1", "1\n2\n3\n")
	writeFile(t, folder, "events.log", "4\n")
	runUntil(4)
	equal(t, "the bodies", bodies(endpoint.Requests()), []string{"1", "2", "3", "4"})
	exitsWith(t, rig.Start(t, rig.Command{Env: rig.Merge(env, rig.Env{"SOURCE_FILE_PATH": "-"})}), 2, "its position cannot be stored")
}

func TestPagingSettingsAreCheckedAtStart(t *testing.T) {
	api, _, start := newPoll(t)
	exitsWith(t, start(rig.Env{
		"SOURCE_HTTP_POLL_CURSOR_JQ": ".next", "SOURCE_HTTP_POLL_RECORDS_JQ": ".data[", "SOURCE_HTTP_FRAMING": "array",
		"SOURCE_STATE_PATH": "state.json", "SOURCE_STATE_KAFKA_TOPIC": "state",
	}), 2, "has no effect without {cursor}", "SOURCE_HTTP_POLL_RECORDS_JQ: line 1", "SOURCE_HTTP_FRAMING=none",
		"cannot be used together with SOURCE_STATE_PATH", "SOURCE_STATE_KAFKA_BROKERS: is required")
	equal(t, "the requests", api.Received(), 0)
}
