package httpsink_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
	httpsink "github.com/firehose/firehose/sink/http"
	"github.com/firehose/firehose/template"
)

// A server that refuses a request without reading it leaves the transport in the middle of its write.
func TestAReusedRequestHasNothingOfAnEarlierOne(t *testing.T) {
	for _, version := range []httpclient.Version{httpclient.HTTP1, httpclient.HTTP2} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			id := strings.TrimPrefix(r.URL.Path, "/")
			if strings.HasSuffix(id, "7") {
				w.WriteHeader(http.StatusConflict)
				return
			}
			body, _ := io.ReadAll(r.Body)
			if want := valueOf(id); string(body) != want {
				t.Errorf("the request for %s has %d bytes that start with %.30s, want %d", id, len(body), body, len(want))
			}
		}))
		server.Config.Protocols = new(http.Protocols)
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
		t.Cleanup(server.Close)
		transport, err := httpclient.New(httpclient.Config{Version: version})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(transport.Close)
		sink := httpsink.New(httpsink.Options{Transport: transport, ReuseRequests: true})
		render := renderer(t, sink, template.Spec{Format: template.FormatRaw, URL: server.URL + "/{$.id}"})
		var senders sync.WaitGroup
		for sender := range 4 {
			senders.Go(func() {
				for i := range 50 {
					id := fmt.Sprint(sender*100 + i)
					r := &record.Rendered{Record: record.Record{Value: []byte(valueOf(id))}}
					if err := render(r); err != nil {
						t.Error(err)
					}
					if _, err := sink.Send(t.Context(), []*record.Rendered{r}); (err != nil) != (i%10 == 7) {
						t.Errorf("the request for %s gives %v", id, err)
					}
				}
			})
		}
		senders.Wait()
	}
}

// valueOf gives bodies that are written at once, that are written in the background, and that are not copied.
func valueOf(id string) string {
	size := []int{10, 12_000, 40_000}[int(id[0]+id[len(id)-1])%3]
	return fmt.Sprintf(`{"id":%q,"text":%q}`, id, strings.Repeat(id, size/len(id)))
}
