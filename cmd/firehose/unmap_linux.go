package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// unmapBinary takes the binary's read-only pages out of the resident set. Every library has run its
// initialisation by now, and Linux maps many neighbouring pages with each one that is touched. So the code of
// features that are not set up would stay resident. Linux maps a page again from the file when it is next used.
func unmapBinary() {
	path, pathErr := os.Executable()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if pathErr != nil || err != nil {
		return
	}
	for _, m := range unchangedMappings(string(smaps), path) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED) // a failure costs only memory
	}
}

type mapping struct{ start, end uintptr }

// unchangedMappings returns a file's read-only mappings that have no page of their own. A loader or a debugger
// may have changed a page that is now read-only, and that change would be lost.
func unchangedMappings(smaps, path string) (unchanged []mapping) {
	var current mapping
	var isWanted bool
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			isWanted = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+path+"\n")
		case fields[0] == "Anonymous:" || fields[0] == "Swap:":
			isWanted = isWanted && fields[1] == "0"
		case fields[0] == "VmFlags:" && isWanted: // the last line of a mapping
			unchanged = append(unchanged, current)
		}
	}
	return unchanged
}
