package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/internal/format"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	tc "github.com/eyewall-k8s/eyewall/pkg/internal/testcluster"
	"github.com/eyewall-k8s/eyewall/pkg/seal"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func archiveOf(t testing.TB, contents Contents) []byte {
	var archive bytes.Buffer
	check(t, WriteArchive(&archive, contents, tc.Start()))
	return archive.Bytes()
}

// encrypt uses the least work factor, since the real one takes a second for each file.
func encrypt(t *testing.T, plain []byte) []byte {
	recipient := testca.Must(age.NewScryptRecipient("right"))
	recipient.SetWorkFactor(1)
	var file bytes.Buffer
	w := testca.Must(age.Encrypt(&file, recipient))
	_, err := w.Write(plain)
	check(t, errors.Join(err, w.Close()))
	return file.Bytes()
}

func fileWith(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func listing(dir string) []string {
	var names []string
	for _, entry := range testca.Must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return names
}

func TestABackupGivesBackWhatWentIn(t *testing.T) {
	t.Parallel()
	contents := Contents{State: tc.Bare(3, 2), Keys: seal.Generate(), Etcd: strings.NewReader("a snapshot")}
	path := filepath.Join(t.TempDir(), "backup.age")
	check(t, WriteFile(path, "right", func(w io.Writer) error { return WriteArchive(w, contents, tc.Start()) }))
	var etcd strings.Builder
	got, err := ReadFile(path, "right", &etcd)
	check(t, err)
	sameKeys := bytes.Equal(testca.Must(got.Keys.Marshal()), testca.Must(contents.Keys.Marshal()))
	if !proto.Equal(got.State.State, contents.State.State) || !sameKeys || !got.Time.Equal(tc.Start()) ||
		!got.HasEtcd || etcd.String() != "a snapshot" {
		t.Errorf("got %v and the snapshot %q", got, etcd.String())
	}

	contents.Etcd = nil
	if got, err := readArchive(bytes.NewReader(archiveOf(t, contents)), &etcd); err != nil || got.HasEtcd {
		t.Errorf("with no snapshot: %v, %v", got, err)
	}
}

func TestAFailedBackupLeavesTheLastOne(t *testing.T) {
	t.Parallel()
	path, failure := fileWith(t, []byte("the last")), errors.New("the leader went")
	err := WriteFile(path, "right", func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<17))
		return errors.Join(err, failure)
	})
	left := listing(filepath.Dir(path))
	if !errors.Is(err, failure) || string(testca.Must(os.ReadFile(path))) != "the last" || len(left) != 1 {
		t.Errorf("got %v, and the folder has %v", err, left)
	}
	if err := WriteFile(t.TempDir(), "right", nil); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("onto a directory: %v", err)
	}
}

func TestUnusableFilesAreRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	const chunk, tag = 64 << 10, 16
	plain := archiveOf(t, Contents{State: tc.Bare(1, 0), Keys: seal.Generate(), Etcd: bytes.NewReader(make([]byte, 2*chunk))})
	whole := encrypt(t, plain)
	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	newer := tc.Bare(1, 0)
	newer.Format = format.Newest + 1
	var empty bytes.Buffer
	check(t, tar.NewWriter(&empty).Close())

	for _, test := range []struct {
		name             string
		file             []byte
		passphrase, want string
	}{
		{"wrong passphrase", whole, "wrong", "passphrase is wrong"},
		{"empty", nil, "right", "truncated"},
		{"cut in the header", whole[:40], "right", "truncated"},
		{"cut between chunks", whole[:len(whole)-len(plain)%chunk-tag], "right", "truncated"},
		{"last byte missing", whole[:len(whole)-1], "right", "truncated"},
		{"a bit flipped", flipped, "right", "damaged"},
		{"not encrypted", plain, "right", "not a file that `ctl backup` wrote"},
		{"another archive", encrypt(t, empty.Bytes()), "right", "not a backup of an Eyewall cluster"},
		{"newer format", encrypt(t, archiveOf(t, Contents{State: newer, Keys: seal.Generate()})), "right", "newer release"},
	} {
		if _, err := ReadFile(fileWith(t, test.file), test.passphrase, io.Discard); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}

func TestAPassphraseIsTheSameFromAnyEditor(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		"a b": "a b", "a b\n": "a b", "a b\r\n": "a b", "\ufeffa b\n": "a b", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00": "a b",
		" a b \n": " a b ", "\x80\x81\n": "\x80\x81", "\n": "", "": "",
	} {
		if got, err := ReadPassphrase(fileWith(t, []byte(content))); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", content, got, err, want)
		}
	}
}

func TestPruneKeepsTheNewestAndWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	folder := Folder{Dir: filepath.Join(t.TempDir(), "new"), Cluster: "prod"}
	for day := range 4 {
		check(t, os.WriteFile(testca.Must(folder.Next(tc.Start().Add(time.Duration(day)*24*time.Hour))), nil, 0o600))
	}
	others := []string{"prod-eu-20200101T000000Z.age", "prod-keep.age"}
	for _, name := range others {
		check(t, os.WriteFile(filepath.Join(folder.Dir, name), nil, 0o600))
	}
	check(t, errors.Join(folder.Prune(9), folder.Prune(2)))
	got, want := listing(folder.Dir), append([]string{"prod-20300103T000000Z.age", "prod-20300104T000000Z.age"}, others...)
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPruneDeletesAbandonedDrafts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ages := map[string]time.Duration{".backup-1": 2 * draftLifetime, ".backup-2": time.Hour, ".backup-notes": 2 * draftLifetime}
	for name, age := range ages {
		path := filepath.Join(dir, name)
		check(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-age))))
	}
	check(t, Folder{Dir: dir, Cluster: "prod"}.Prune(1))
	if got := listing(dir); !slices.Equal(got, []string{".backup-2", ".backup-notes"}) {
		t.Errorf("left %v", got)
	}
}

func FuzzReadArchive(f *testing.F) {
	f.Add(archiveOf(f, Contents{State: tc.Bare(1, 1), Keys: seal.Generate(), Etcd: strings.NewReader("a snapshot")}))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := readArchive(bytes.NewReader(data), io.Discard)
		if err != nil {
			return
		}
		again, err := readArchive(bytes.NewReader(archiveOf(t, first.Contents)), io.Discard)
		if err != nil || !proto.Equal(first.State.State, again.State.State) {
			t.Errorf("what was accepted does not survive another backup: %v", err)
		}
	})
}
