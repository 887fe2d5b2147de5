package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

func TestFileThatIsCutAndRewrittenLongerIsSentFromItsStart(t *testing.T) {
	t.Parallel()
	endpoint, path := rig.NewEndpoint(t), writeFile(t, t.TempDir(), "events.jsonl", "1\n2\n")
	worker := rig.Start(t, rig.Command{Env: fromFile(endpoint, path)})
	rig.Await(t, "the first lines", func() bool { return endpoint.Received() == 2 })
	rig.Must(t, os.WriteFile(path, []byte("3\n4\n5\n"), 0o600))
	rig.Await(t, "the new lines", func() bool { return endpoint.Received() == 5 })
	worker.Stop()
	equal(t, "the bodies", bodies(endpoint.Accepted()), []string{"1", "2", "3", "4", "5"})
	contains(t, worker.Output(), "lines may have been missed")
}

// The writer goes on with the old file for a few lines after each rotation, as a server does until it is signalled.
func TestFileThatIsRotatedUnderABusyWriterArrivesWhole(t *testing.T) {
	markLong(t)
	t.Parallel()
	endpoint, path := rig.NewEndpoint(t), writeFile(t, t.TempDir(), "events.jsonl", "")
	worker := rig.Start(t, rig.Command{Env: fromFile(endpoint, path)})
	worker.AwaitOutput("waiting for more lines")
	var want []string
	for rotation := range 20 {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		rig.Must(t, err)
		for line := range 50 {
			if line == 45 {
				rig.Must(t, os.Rename(path, fmt.Sprint(path, "-", rotation)))
			}
			want = append(want, strconv.Itoa(len(want)))
			_, err = fmt.Fprintln(file, want[len(want)-1])
			rig.Must(t, err)
			time.Sleep(time.Millisecond)
		}
		rig.Must(t, file.Close())
	}
	rig.Must(t, os.WriteFile(path, nil, 0o600))
	rig.Await(t, "every line", func() bool { return endpoint.Received() >= len(want) })
	worker.Stop()
	equal(t, "the bodies", bodies(endpoint.Accepted()), want)
}
