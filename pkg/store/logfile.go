package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/eyewall-k8s/eyewall/pkg/disk"
)

// logStore is raft's log and its stable store, in a file that can be replaced while raft runs.
type logStore struct {
	path string
	mu   sync.RWMutex
	bolt *raftboltdb.BoltStore
}

func openLogStore(path string) (*logStore, error) {
	bolt, err := raftboltdb.NewBoltStore(path)
	return &logStore{path: path, bolt: bolt}, err
}

// rewrite replaces the file with a copy of what it holds, since bbolt leaves deleted data in its free pages.
func (l *logStore) rewrite() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.bolt.Close(); err != nil {
		return err
	}
	copyErr := compact(l.path)
	bolt, err := raftboltdb.NewBoltStore(l.path)
	if err == nil {
		l.bolt = bolt
	}
	return errors.Join(copyErr, err)
}

func compact(path string) error {
	draft := path + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	defer os.Remove(draft)
	from, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := bbolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	if err := errors.Join(bbolt.Compact(to, from, 0), to.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

func (l *logStore) hold() (release func()) {
	l.mu.RLock()
	return l.mu.RUnlock
}

func (l *logStore) Close() error {
	defer l.hold()()
	return l.bolt.Close()
}

func (l *logStore) FirstIndex() (uint64, error) {
	defer l.hold()()
	return l.bolt.FirstIndex()
}

func (l *logStore) LastIndex() (uint64, error) {
	defer l.hold()()
	return l.bolt.LastIndex()
}

func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	defer l.hold()()
	return l.bolt.GetLog(index, entry)
}

func (l *logStore) StoreLog(entry *raft.Log) error {
	defer l.hold()()
	return l.bolt.StoreLog(entry)
}

func (l *logStore) StoreLogs(entries []*raft.Log) error {
	defer l.hold()()
	return l.bolt.StoreLogs(entries)
}

func (l *logStore) DeleteRange(first, last uint64) error {
	defer l.hold()()
	return l.bolt.DeleteRange(first, last)
}

func (l *logStore) Set(key, value []byte) error {
	defer l.hold()()
	return l.bolt.Set(key, value)
}

func (l *logStore) Get(key []byte) ([]byte, error) {
	defer l.hold()()
	return l.bolt.Get(key)
}

func (l *logStore) GetUint64(key []byte) (uint64, error) {
	defer l.hold()()
	return l.bolt.GetUint64(key)
}

// SetUint64 adds advice to a failure to save the term, at which raft panics since it cannot go on safely.
func (l *logStore) SetUint64(key []byte, value uint64) error {
	defer l.hold()()
	if err := l.bolt.SetUint64(key, value); err != nil {
		return fmt.Errorf("%w; make room on the disk of %s, or repair it, and start controlplane-d again", err, filepath.Dir(l.path))
	}
	return nil
}
