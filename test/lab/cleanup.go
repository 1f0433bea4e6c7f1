package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

// startKeeper starts the process that holds the bridge's namespace, and builds the bridge there.
func (l *Lab) startKeeper() (err error) {
	if l.record.Owner, err = identify(os.Getpid()); err != nil {
		return err
	}
	base, err := baseDir()
	if err != nil {
		return err
	}
	cmd := helperCommand(context.Background(), keeperHelper, l.dir)
	cmd.Env = []string{"EYEWALL_LAB_DIR=" + base}
	if l.record.Keeper, l.leash, err = startLeashed(cmd, filepath.Join(l.dir, "keeper.log"), syscall.CLONE_NEWNET); err != nil {
		return err
	}
	if err = save(filepath.Join(l.dir, labFile), l.record); err == nil {
		err = makeBridge(l.record.Keeper)
	}
	if err != nil {
		l.leash.Close()
	}
	return err
}

// keep is the keeper. It removes the lab when the owner ends without having called Keep, which
// covers what no signal handler in the owner could: SIGKILL, a panic and a test's timeout.
func keep(args []string) error {
	dir := args[0]
	self, err := identify(os.Getpid())
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error, too, means that the owner is gone
		if record, err := loadLab(dir); err != nil || !record.Kept {
			stop()
		}
	}()
	<-ctx.Done()
	return removeIf(dir, func(current labRecord) bool { return current.Keeper == self })
}

// loadLab returns the zero record for a lab that was never fully made.
func loadLab(dir string) (labRecord, error) {
	var record labRecord
	err := load(filepath.Join(dir, labFile), &record)
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	return record, err
}

func removeIf(dir string, condition func(labRecord) bool) error {
	// Clean-up runs after a cancellation, so it has no context to obey.
	unlock, err := lockLabs(context.Background())
	if err != nil {
		return err
	}
	defer unlock()
	record, err := loadLab(dir)
	if err != nil || !condition(record) {
		return err
	}
	return destroyLab(dir)
}

// removeAbandoned removes the labs that nobody can be using. The caller holds lockLabs.
func removeAbandoned(labs string) error {
	entries, err := os.ReadDir(labs)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		dir := filepath.Join(labs, entry.Name())
		record, err := loadLab(dir)
		if err != nil {
			return err
		}
		if record.Keeper.alive() && (record.Kept || record.Owner.alive()) {
			continue
		}
		if err := destroyLab(dir); err != nil {
			return err
		}
	}
	return nil
}

// destroyLab removes a lab in any state. The records go last, so that a failed try can be
// repeated. The caller holds lockLabs.
func destroyLab(dir string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("remove lab %s: %w", filepath.Base(dir), err)
		}
	}()
	record, err := loadLab(dir)
	if err != nil {
		return err
	}
	hosts, err := (&Lab{dir: dir, record: record}).Hosts()
	if err != nil {
		return err
	}
	results := make(chan error)
	for _, h := range hosts {
		go func() { results <- h.Remove() }()
	}
	for range hosts {
		err = errors.Join(err, <-results)
	}
	if err != nil {
		return err
	}
	if record.Keeper.PID != os.Getpid() {
		if err := record.Keeper.kill(); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}
