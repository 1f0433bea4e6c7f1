package detached

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
	"github.com/eyewall-k8s/eyewall/pkg/host/internal/regular"
)

// maxRecordSize is far above any real record.
const maxRecordSize = 64 << 10

// Origin is what a kubelet was started from.
type Origin struct {
	Path string `json:"path"`
	// Binary changes when the file at Path is replaced.
	Binary    string `json:"binary"`
	Hash      string `json:"hash"`
	HealthURL string `json:"healthURL"`
}

// record passes from one release to the next, so it only gains fields. deploy/package/postremove.sh reads it too.
type record struct {
	identity
	Origin
}

func (d Dir) writeRecord(r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return disk.WritePrivate(d.path(recordName), append(data, '\n'))
}

// readRecord returns the zero record, which matches no process, if there is none.
func (d Dir) readRecord() (r record, err error) {
	data, err := regular.Read(d.path(recordName), maxRecordSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return r, nil
	case errors.Is(err, fs.ErrPermission):
		return r, fmt.Errorf("%w; run as root", err)
	case err == nil:
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return record{}, fmt.Errorf("read %s: %w; end any kubelet by hand, and delete that file", d.path(recordName), err)
	}
	return r, nil
}

// PID returns the ID of the recorded kubelet, if it runs.
func (d Dir) PID() (pid int, running bool) {
	r, err := d.readRecord()
	return r.PID, err == nil && r.running()
}
