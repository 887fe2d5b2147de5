package webhook

import (
	"bytes"
	"encoding/json"
	"net/http"
)

// slackChallenge answers the request with which Slack checks a new URL. That request is not an event,
// so it becomes no record.
func slackChallenge(body []byte) (_ answer, isChallenge bool) {
	const kind = "url_verification"
	var request struct{ Type, Challenge string }
	if !bytes.Contains(body, []byte(kind)) || json.Unmarshal(body, &request) != nil || request.Type != kind {
		return answer{}, false
	}
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}}
	return answer{status: http.StatusOK, header: header, body: []byte(request.Challenge)}, true
}
