package parser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/testing/rig"
)

func TestTokenThatAMalformedAnswerRepeatsIsMasked(t *testing.T) {
	pool, err := httpclient.New(httpclient.Config{})
	rig.Must(t, err)
	defer pool.Close()
	for _, url := range rig.MalformedEchoes(t, "Authorization") {
		err := NewConfluent(ConfluentConfig{URL: url, Transport: auth.Bearer(pool, auth.NewSecret("hunter2"))}).Ping(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, "refused Bearer [masked]") {
			t.Errorf("the error is %s", text)
		}
	}
}
