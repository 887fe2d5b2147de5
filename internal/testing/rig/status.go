package rig

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// Balance holds a worker's record counts: how many it consumed, and what happened to them.
type Balance struct {
	Consumed     int `json:"consumed"`
	Delivered    int `json:"delivered"`
	Filtered     int `json:"filtered"`
	Skipped      int `json:"skipped"`
	DeadLettered int `json:"dead_lettered"`
	Dropped      int `json:"dropped"`
	Abandoned    int `json:"abandoned"`
	InFlight     int `json:"in_flight"`
}

// AddsUp reports whether Consumed equals the sum of the other counts.
func (b Balance) AddsUp() bool {
	return b.Consumed == b.Delivered+b.Filtered+b.Skipped+b.DeadLettered+b.Dropped+b.Abandoned+b.InFlight
}

type logLine struct {
	Msg     string `json:"msg"`
	Address string `json:"address"`
	Balance
}

// FinalBalance waits for the exit, and reads the balance from the last line of the log.
func (w *Worker) FinalBalance() Balance {
	w.t.Helper()
	w.Wait()
	log := strings.TrimSpace(w.Stderr())
	last := log[strings.LastIndexByte(log, '\n')+1:]
	var line logLine
	if json.Unmarshal([]byte(last), &line) != nil || line.Msg != "stopped" {
		w.t.Fatalf("the log ends without a balance: %s", last)
	}
	return line.Balance
}

// Address waits for a log line with the given message, and returns that line's "address" field.
func (w *Worker) Address(message string) string {
	w.t.Helper()
	var address string
	w.await("the log line "+message, func() bool {
		for text := range strings.Lines(w.Stderr()) {
			var line logLine
			if json.Unmarshal([]byte(text), &line) == nil && line.Msg == message {
				address = line.Address
				return true
			}
		}
		return false
	})
	return address
}

// Admin waits until the admin server listens, and sends it a GET request for the path.
func (w *Worker) Admin(path string) (status int, body string) {
	w.t.Helper()
	client := http.Client{Timeout: WaitTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + w.Address("admin server listening") + path)
	Must(w.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(w.t, err)
	return response.StatusCode, string(text)
}

// Balance asks a running worker for its balance.
func (w *Worker) Balance() Balance {
	w.t.Helper()
	_, body := w.Admin("/status")
	var status struct {
		Balance Balance `json:"balance"`
	}
	Must(w.t, json.Unmarshal([]byte(body), &status))
	return status.Balance
}
