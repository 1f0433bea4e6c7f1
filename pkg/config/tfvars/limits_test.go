package tfvars

import (
	"runtime"
	"strings"
	"testing"
)

func TestACrowdedFileIsRefusedUnread(t *testing.T) {
	data := []byte("a = " + strings.Repeat("[", maxSize-10))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := Import("v.tfvars", data, "1.34.3")
	runtime.ReadMemStats(&after)
	if cost := after.TotalAlloc - before.TotalAlloc; err == nil || cost > 24*maxSize {
		t.Errorf("it took %d MiB, and gave %v", cost>>20, err)
	}
}

func TestALongCommentIsOneToken(t *testing.T) {
	text := "/*" + strings.Repeat("[", 3*maxTokens) + "*/\ncluster_name = \"a\"\n"
	if _, _, err := Import("v.tfvars", []byte(text), "1.34.3"); err != nil {
		t.Error(err)
	}
}
