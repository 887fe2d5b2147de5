package file

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testengine"
	"github.com/firehose/firehose/record"
)

// shift renames each rotated file to the next higher number, as logrotate does.
func (r *runningSource) shift() {
	for n := 8; n > 0; n-- {
		if err := os.Rename(fmt.Sprint(r.path, ".", n), fmt.Sprint(r.path, ".", n+1)); !os.IsNotExist(err) {
			rig.Must(r.t, err)
		}
	}
}

func (r *runningSource) rename() {
	r.shift()
	rig.Must(r.t, os.Rename(r.path, r.path+".1"))
}

func (r *runningSource) copy() {
	r.shift()
	content, err := os.ReadFile(r.path)
	rig.Must(r.t, err)
	r.writeTo(".1", string(content))
}

func (r *runningSource) truncate() { rig.Must(r.t, os.Truncate(r.path, 0)) }

func (r *runningSource) remove(suffix string) { rig.Must(r.t, os.Remove(r.path+suffix)) }

// wait lets the source look at the file and read it.
func wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// realTick waits until the file system's clock has moved, which fake time does not do.
func (r *runningSource) realTick() {
	stamp := func() time.Time {
		rig.Must(r.t, os.WriteFile(r.path+"-clock", []byte("x"), 0o600))
		info, err := os.Stat(r.path + "-clock")
		rig.Must(r.t, err)
		return info.ModTime()
	}
	for before, tries := stamp(), 0; stamp().Equal(before) && tries < 1_000_000; tries++ {
	}
}

func TestRotationLosesNoLineThatCanStillBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		// rotate runs after the lines 1 and 2 have been delivered.
		rotate func(r *runningSource)
		// want has the lines that follow. The log must contain logged, and speaks of missed lines only if logged does.
		want, logged string
	}{
		"renamed":                    {func(r *runningSource) { r.write("3\n"); r.rename(); r.write("4\n") }, "3 4", "was replaced"},
		"deleted":                    {func(r *runningSource) { r.write("3\n"); r.remove(""); r.write("4\n") }, "3 4", "was replaced"},
		"replaced by the same lines": {func(r *runningSource) { r.rename(); r.write("1\n2\n") }, "1 2", "was replaced"},
		"moved by copying":           {func(r *runningSource) { r.write("3\n"); r.copy(); r.remove(""); r.write("4\n") }, "3 4", "was replaced"},
		"absent for a while": {func(r *runningSource) {
			r.rename()
			wait(time.Hour)
			r.writeTo(".1", "3\n")
			r.write("4\n")
		}, "3 4", "waiting for it. If it is rotated meanwhile, lines may be missed"},
		"the writer is slow to open the new file": {func(r *runningSource) {
			r.rename()
			r.write("")
			wait(time.Hour)
			r.writeTo(".1", "3\n")
			r.write("4\n")
		}, "3 4", "was replaced"},
		"a second writer stays with the old file": {func(r *runningSource) {
			r.rename()
			r.write("3\n")
			wait(lateLinesWait / 2)
			r.writeTo(".1", "4\n")
		}, "3 4", "was replaced"},
		"a line comes after the old file was closed": {func(r *runningSource) {
			r.rename()
			r.write("3\n")
			wait(2 * lateLinesWait)
			r.writeTo(".1", "99\n")
			r.rename()
			r.write("4\n")
		}, "3 4", "lines were missed: they were added to a rotated file"},
		"the old file's last line has no end": {func(r *runningSource) { r.write("3"); r.rename(); r.write("4\n") }, "3 4", "was replaced"},
		"renamed three times between two looks": {func(r *runningSource) {
			for _, line := range []string{"3\n", "4\n", "5\n"} {
				r.rename()
				r.write(line)
			}
		}, "3 4 5", "more than once"},
		"an old archive is unpacked": {func(r *runningSource) {
			r.writeTo("-20200101", "99\n")
			rig.Must(r.t, os.Chtimes(r.path+"-20200101", time.Time{}, time.Unix(1, 0)))
			r.writeTo(".bak", "99\n")
			r.rename()
			r.write("3\n")
		}, "3", "was replaced"},

		"cut and rewritten shorter":  {func(r *runningSource) { r.truncate(); r.write("3\n") }, "3", "may have been missed"},
		"cut and rewritten as long":  {func(r *runningSource) { r.truncate(); r.write("3\n4\n") }, "3 4", "may have been missed"},
		"cut and rewritten longer":   {func(r *runningSource) { r.truncate(); r.write("3\n4\n5\n") }, "3 4 5", "may have been missed"},
		"cut and rewritten the same": {func(r *runningSource) { r.realTick(); r.truncate(); r.write("1\n2\n") }, "", "may have been missed"},
		"cut in the middle of a line": {func(r *runningSource) {
			r.write("9")
			wait(time.Second)
			r.truncate()
			r.write("3\n")
		}, "3", "a line was missed"},
		"cut under a writer that does not append": {func(r *runningSource) {
			r.truncate()
			r.write(strings.Repeat("\x00", 100_000) + "3\n")
		}, "3", "may have been missed"},
		"copied and cut": {func(r *runningSource) { r.write("3\n"); r.copy(); r.truncate(); r.write("4\n") }, "3 4", "may have been missed"},
		"a line is read between the copy and the cut": {func(r *runningSource) {
			r.copy()
			r.write("3\n")
			wait(time.Second)
			r.truncate()
			r.write("4\n")
		}, "3 4", "may have been missed"},
		"filled, copied and cut while it looked empty": {func(r *runningSource) {
			r.truncate()
			wait(time.Second)
			r.realTick()
			r.write("3\n")
			r.copy()
			r.truncate()
			r.write("4\n")
		}, "3 4", "may have been missed"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := setup{rotated: "0\n"}.run(t, "1\n2\n", true)
				r.expectDelivered("1", "2")
				c.rotate(r)
				wait(lineEndWait)
				r.write("10\n")
				r.expectDelivered(strings.Fields("1 2 " + c.want + " 10")...)
				if log := r.log.String(); !strings.Contains(log, c.logged) || strings.Contains(log, "missed") != strings.Contains(c.logged, "missed") {
					t.Errorf("want %q, and the log is:\n%s", c.logged, log)
				}
				for i, delivered := range r.engine.Delivered() {
					if delivered.Offset != int64(i+1) {
						t.Errorf("record %d has the offset %d", i+1, delivered.Offset)
					}
				}
				r.stop()
				synctest.Wait()
				r.expectEnded("")
			})
		})
	}
}

func TestEmptyFileThatIsFilledAndRenamedTwiceKeepsItsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, "", true)
		wait(time.Second)
		for _, line := range []string{"1\n", "2\n"} {
			r.realTick()
			r.write(line)
			r.rename()
		}
		r.expectDelivered("1", "2")
	})
}

func TestManyRotationsOfAnEmptyFileDoNotEndTheFollowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, "", true)
		for range maxGenerations + 1 {
			wait(2 * followInterval)
			r.remove("")
			r.write("")
		}
		r.write("1\n")
		r.expectDelivered("1")
	})
}

func TestRewriteWithTheSameBeginningIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		same := strings.Repeat("1\n", sampleBytes)
		r := run(t, same+"2\n", true)
		r.expectDelivered(strings.Fields(same + "2")...)
		r.truncate()
		r.write(same + "3\n4\n")
		r.expectDelivered(strings.Fields(same + "2\n" + same + "3\n4")...)
	})
}

func TestEachRotatedFileHasItsOwnHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{format: "csv"}.run(t, "id,name\n1,ann\n", true)
		wait(time.Second)
		r.rename()
		r.write("\uFEFFname,id\nbob,2\n")
		wait(time.Second)
		r.writeTo(".1", "3,cat\n")
		wait(time.Second)
		r.truncate()
		r.write("id,city\n4,Oslo\n")
		r.expectDelivered(`{"id":"1","name":"ann"}`, `{"name":"bob","id":"2"}`, `{"id":"3","name":"cat"}`, `{"id":"4","city":"Oslo"}`)
	})
}

// blockedFor returns a setup in which the reading of the first record takes so long, as it does when the buffer is full.
func blockedFor(d time.Duration) setup {
	until := time.Now().Add(d)
	return setup{engine: testengine.Options{Render: func(*record.Record) error {
		time.Sleep(time.Until(until))
		return nil
	}}}
}

func TestFilesThatAreDeletedWhileTheReaderIsBehindAreStillRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := blockedFor(time.Minute).run(t, "1\n", true)
		wait(time.Second)
		for i, rotate := range []func(){r.rename, r.rename, func() { r.copy(); r.truncate() }} {
			r.write(fmt.Sprintln(i + 2))
			rotate()
			r.write("")
			wait(time.Second)
			r.remove(".1")
		}
		r.write("5\n")
		wait(time.Minute)
		r.expectDelivered("1", "2", "3", "4", "5")
	})
}

func TestLinesThatAreCutWhileTheReaderIsBehindAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := blockedFor(time.Minute).run(t, "1\n", true)
		wait(time.Second)
		r.write("2\n3\n")
		wait(time.Second)
		r.truncate()
		r.write("4\n5\n6\n7\n")
		wait(time.Minute)
		r.expectDelivered("1", "4", "5", "6", "7")
		if log := r.log.String(); !strings.Contains(log, `truncated before they were read" file=`+r.path+" bytes=4") {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

func TestRandomRotationsDeliverEveryLineOnceAndInOrder(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				r := blockedFor(time.Duration(random.IntN(2))*time.Minute).run(t, "", true)
				wait(followInterval / 2)
				var want []string
				for rotations := 0; rotations < 8; {
					switch random.IntN(6) {
					case 0:
						r.rename()
						r.write("")
						rotations++
					case 1:
						r.copy()
						r.truncate()
						rotations++
					case 2:
						wait(followInterval * time.Duration(1+random.IntN(3)*100))
					default:
						r.realTick()
						want = append(want, strconv.Itoa(len(want)))
						r.write(want[len(want)-1] + "\n")
					}
				}
				wait(time.Minute)
				r.expectDelivered(want...)
			})
		})
	}
}
