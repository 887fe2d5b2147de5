package telemetry

import (
	"log/slog"
	"os"

	"golang.org/x/term"

	"github.com/firehose/firehose/internal/app/config"
)

var logLevels = map[string]slog.Level{
	"trace": slog.LevelDebug, "debug": slog.LevelDebug,
	"warn": slog.LevelWarn, "warning": slog.LevelWarn,
	"error": slog.LevelError,
}

// NewLogger returns a logger that writes JSON, or text to a terminal.
func NewLogger(w *os.File, app config.Application) *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[app.LogLevel]}
	if app.LogFormat == "text" || app.LogFormat == "" && term.IsTerminal(int(w.Fd())) {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(w, options))
}
