package poll

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/testing/rig"
)

func TestTokenThatAMalformedAnswerRepeatsIsMasked(t *testing.T) {
	pool, err := httpclient.New(httpclient.Config{})
	rig.Must(t, err)
	defer pool.Close()
	for _, url := range rig.MalformedEchoes(t, "Authorization") {
		source := New(Options{URL: url, Method: http.MethodGet, Timeout: time.Minute, MaxBytes: 1000, Transport: auth.Bearer(pool, auth.NewSecret("hunter2"))})
		_, err := source.fetch(t.Context(), position{})
		if text := fmt.Sprint(err); !strings.Contains(text, "refused Bearer [masked]") {
			t.Errorf("the error is %s", text)
		}
	}
}
