package etcdfile

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// A record's key is a revision of 8 bytes, "_" and 8 bytes more. A deletion has a "t" after that.
const revisionSize = 17

// Facts describe a sound snapshot.
type Facts struct {
	// Revision is that of the newest write.
	Revision int64
	// Keys counts those that exist at that revision.
	Keys int
	// Alarms are those that etcd had raised, such as NOSPACE.
	Alarms []string
}

// Check checks a snapshot's hash, every page of its database and every record.
func Check(file *os.File) (Facts, error) {
	if err := CheckHash(file); err != nil {
		return Facts{}, err
	}
	facts, err := read(file.Name())
	if err != nil {
		return Facts{}, fmt.Errorf("etcd's database is corrupt (%w)", err)
	}
	return facts, nil
}

func read(path string) (facts Facts, err error) {
	// bbolt panics at a bad page, and follows a bad pointer out of its map.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return facts, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) (err error) {
		// This visits every page first, since tx.Check would panic where nothing can recover.
		if err := tx.ForEach(func(_ []byte, b *bbolt.Bucket) error { return b.ForEach(func(_, _ []byte) error { return nil }) }); err != nil {
			return err
		}
		if facts, err = readRecords(tx); err != nil {
			return err
		}
		for fault := range tx.Check() {
			err = cmp.Or(err, fault)
		}
		return err
	})
	return facts, err
}

func readRecords(tx *bbolt.Tx) (facts Facts, err error) {
	records := tx.Bucket([]byte("key"))
	if records == nil || tx.Bucket([]byte("meta")) == nil {
		return facts, errors.New("it lacks etcd's buckets")
	}
	live := map[string]bool{}
	err = records.ForEach(func(revision, value []byte) error {
		if len(revision) == revisionSize && len(value) == 0 {
			// A restore raises the revision with such a record.
			facts.Revision = int64(binary.BigEndian.Uint64(revision))
			return nil
		}
		var record mvccpb.KeyValue
		if len(revision) < revisionSize || proto.Unmarshal(value, &record) != nil || len(record.GetKey()) == 0 {
			return fmt.Errorf("the record after revision %d cannot be read", facts.Revision)
		}
		facts.Revision = int64(binary.BigEndian.Uint64(revision))
		if len(revision) > revisionSize {
			delete(live, string(record.GetKey()))
		} else {
			live[string(record.GetKey())] = true
		}
		return nil
	})
	facts.Keys = len(live)
	if alarms := tx.Bucket([]byte("alarm")); alarms != nil && err == nil {
		err = alarms.ForEach(func(key, _ []byte) error {
			var alarm etcdserverpb.AlarmMember
			err := proto.Unmarshal(key, &alarm)
			if name := alarm.GetAlarm().String(); !slices.Contains(facts.Alarms, name) {
				facts.Alarms = append(facts.Alarms, name)
			}
			return err
		})
	}
	return facts, err
}
