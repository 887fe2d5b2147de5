package dlq

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// fileBookmark is the content of the file that records how far a DLQ file has been replayed.
type fileBookmark struct {
	// Line is the line at which to resume, counted from 1, for a group that Groups does not list. Only
	// the first release moves it. That release knows no groups, so it would skip one group's dead
	// letters if another group moved this line.
	Line int64 `json:"line"`
	// FirstLine is a hash of the DLQ file's first line. It shows when a new file has replaced the old
	// one under the same name.
	FirstLine string `json:"first_line_sha256"`
	// Groups has the line at which each consumer group resumes. A worker without a group uses the empty name.
	Groups map[string]int64 `json:"groups,omitempty"`
}

// fileBookmarks reads and writes the bookmarks of one DLQ file.
type fileBookmarks struct {
	dlqPath, firstLine string
	name               BookmarkName
}

func (b fileBookmarks) path(id string) string { return b.dlqPath + ".replay-" + id }

// load returns a bookmark at the first line if the stored one is missing or damaged, or is for another file.
func (b fileBookmarks) load(id string) (fileBookmark, error) {
	text, err := os.ReadFile(b.path(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fileBookmark{}, err
	}
	var stored fileBookmark
	if json.Unmarshal(text, &stored) != nil || stored.FirstLine != b.firstLine {
		return fileBookmark{Line: 1, FirstLine: b.firstLine}, nil
	}
	return stored, nil
}

// line returns the line at which to resume.
func (b fileBookmarks) line() (int64, error) {
	own, err := b.load(b.name.ID)
	if line, found := own.Groups[b.name.Group]; found || err != nil {
		return line, err
	}
	old, err := b.load(b.name.OldID)
	return old.Line, err
}

// save reads the file again each time, because another group's replay may be running. If two replays
// save at the same moment, one of them may later repeat dead letters, but neither skips any.
func (b fileBookmarks) save(line int64) error {
	stored, err := b.load(b.name.ID)
	if err != nil {
		return err
	}
	if stored.Groups == nil {
		stored.Groups = map[string]int64{}
	}
	stored.Groups[b.name.Group] = line
	path := b.path(b.name.ID)
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(stored), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
