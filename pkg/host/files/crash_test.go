package files

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

const writerRoot = "EYEWALL_TEST_WRITER_ROOT"

func generation(n int) Want {
	want := controller()
	want.Files[0].Content = bytes.Repeat([]byte{'a' + byte(n%2)}, 4<<20)
	return want
}

func TestMain(m *testing.M) {
	root := os.Getenv(writerRoot)
	if root == "" {
		os.Exit(m.Run())
	}
	tree, err := Open(root, inventoryPath)
	for n := 0; err == nil; n++ {
		_, err = tree.Sync(generation(n))
	}
	panic(err)
}

func TestAKillInMidWriteLeavesNoPartialFile(t *testing.T) {
	h := newHost(t)
	temps := func() []string {
		names, err := filepath.Glob(h.at(secretDir + "/" + tempPrefix + "*"))
		h.must(err)
		return names
	}
	// A kill can land between writes, so go on until several have landed inside one.
	for inside, tries := 0, 0; inside < 3; tries++ {
		if tries == 200 {
			t.Fatal("no kill landed inside a write")
		}
		h.sync(generation(0))
		killWriter(h)
		inside += len(temps())
		got, err := os.ReadFile(h.at(secret))
		h.must(err)
		if !bytes.Equal(got, generation(0).Files[0].GetContent()) && !bytes.Equal(got, generation(1).Files[0].GetContent()) {
			t.Fatalf("found a partial file of %d bytes", len(got))
		}
		h.must(h.tree.Close())
		h.restart()
		h.repairs(h.sync(controller()))
		h.holds(secret, "key")
		if left := temps(); len(left) > 0 {
			t.Fatalf("left %q", left)
		}
	}
}

// killWriter starts a process that writes for ever, and kills it once it has begun a file.
func killWriter(h *host) {
	events, err := fsnotify.NewWatcher()
	h.must(err)
	defer events.Close()
	h.must(events.Add(h.at(secretDir)))
	cmd := exec.CommandContext(h.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), writerRoot+"="+h.root), os.Stderr
	h.must(cmd.Start())
	defer func() {
		h.must(cmd.Process.Kill())
		_ = cmd.Wait()
	}()
	for {
		select {
		case event := <-events.Events:
			if strings.Contains(event.Name, tempPrefix) {
				return
			}
		case <-time.After(time.Minute):
			h.Fatal("the writer wrote nothing")
		}
	}
}
