package store

import (
	"encoding/binary"
	"fmt"
	"os"
)

// commitMark remembers an index that is known to be committed, which raft itself forgets at a
// restart. Without it, a replica that starts with no quorum would know only its last snapshot.
//
// A mark that is too low only makes that knowledge older, so it is not synced and its errors are ignored.
type commitMark struct {
	file  *os.File
	index uint64
}

func openCommitMark(path string) (*commitMark, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open raft's commit mark: %w", err)
	}
	mark := &commitMark{file: file}
	var data [8]byte
	if _, err := file.ReadAt(data[:], 0); err == nil {
		mark.index = binary.BigEndian.Uint64(data[:])
	}
	return mark, nil
}

func (m *commitMark) raise(index uint64) {
	if index > m.index {
		m.index = index
		_, _ = m.file.WriteAt(binary.BigEndian.AppendUint64(nil, index), 0)
	}
}
