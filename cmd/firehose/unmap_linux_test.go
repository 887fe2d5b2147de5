package main

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestOnlyPagesThatTheFileStillHasAreUnmapped(t *testing.T) {
	entry := func(head string, anonymous, swapped int) string {
		return fmt.Sprintf("%s\nRss:     64 kB\nAnonymous:     %d kB\nSwap:     %d kB\nVmFlags: rd mr\n", head, anonymous, swapped)
	}
	smaps := entry("1000-2000 r-xp 00000000 fe:00 7    /my apps/firehose", 0, 0) +
		entry("2000-3000 r--p 00001000 fe:00 7    /my apps/firehose", 4, 0) +
		entry("3000-4000 r--p 00002000 fe:00 7    /my apps/firehose", 0, 4) +
		entry("4000-5000 r--p 00003000 fe:00 7    /my apps/firehose", 0, 0) +
		entry("5000-6000 rw-p 00004000 fe:00 7    /my apps/firehose", 0, 0) +
		entry("6000-7000 r--p 00000000 00:00 0 ", 0, 0) +
		entry("7000-8000 r-xp 00000000 fe:00 8    /lib/libc.so.6", 0, 0)
	if got, want := unchangedMappings(smaps, "/my apps/firehose"), []mapping{{0x1000, 0x2000}, {0x4000, 0x5000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestTheKernelsOwnListHasTheBinary(t *testing.T) {
	path, pathErr := os.Executable()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if pathErr != nil || err != nil || len(unchangedMappings(string(smaps), path)) == 0 {
		t.Errorf("found no mapping of %s (%v, %v)", path, pathErr, err)
	}
}
