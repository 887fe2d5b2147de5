package telemetry

import (
	"log/slog"
	"os"

	"golang.org/x/term"
)

var logLevels = map[string]slog.Level{
	"trace": slog.LevelDebug, "debug": slog.LevelDebug,
	"warn": slog.LevelWarn, "warning": slog.LevelWarn,
	"error": slog.LevelError,
}

// NewLogger returns a logger that writes "json" or "text". Without a format, it
// writes text to a terminal and JSON to anything else.
func NewLogger(w *os.File, level, format string) *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[level]}
	if format == "text" || format == "" && term.IsTerminal(int(w.Fd())) {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(w, options))
}
