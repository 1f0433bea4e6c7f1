package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sys/unix"
)

// archive builds the image in the format that ctr imports.
func (i image) archive(ctx context.Context) (io.Reader, error) {
	built, err := i.build(ctx)
	if err != nil {
		return nil, err
	}
	tag, err := name.NewTag(i.reference)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	return &archive, tarball.Write(tag, built, &archive)
}

// build makes an image of one layer. It is not compressed, since it never leaves the machine.
func (i image) build(ctx context.Context) (v1.Image, error) {
	layer, err := i.layer(ctx)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Env: []string{"PATH=" + systemPath}, Entrypoint: i.entrypoint, User: i.user},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, static.NewLayer(layer, types.DockerUncompressedLayer))
}

func (i image) layer(ctx context.Context) ([]byte, error) {
	contents := maps.Clone(i.files)
	for _, source := range i.files {
		needed, err := libraries(ctx, source)
		if err != nil {
			return nil, fmt.Errorf("find the libraries of %s: %w", source, err)
		}
		for _, library := range needed {
			contents[library] = library
		}
	}

	var layer bytes.Buffer
	out := tar.NewWriter(&layer)
	if err := out.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}); err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(contents)) {
		data, err := os.ReadFile(contents[path])
		if err != nil {
			return nil, err
		}
		header := &tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(data))}
		if i.lowPorts && path == i.entrypoint[0] {
			header.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": fileCapability(unix.CAP_NET_BIND_SERVICE)}
		}
		if err := out.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := out.Write(data); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(i.links)) {
		if err := out.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: path[1:], Linkname: i.links[path], Mode: 0o777}); err != nil {
			return nil, err
		}
	}
	err := out.Close()
	return layer.Bytes(), err
}

// fileCapability encodes one permitted and effective capability as the kernel's vfs_cap_data.
func fileCapability(capability int) string {
	const revision2, effective = 0x02000000, 1
	data := make([]byte, 20)
	binary.LittleEndian.PutUint32(data, revision2|effective)
	binary.LittleEndian.PutUint32(data[4:], 1<<capability)
	return string(data)
}

var lddPath = regexp.MustCompile(`(/\S+) \(0x`)

// libraries returns the files that the kernel and the loader open to run an ELF file.
func libraries(ctx context.Context, path string) ([]string, error) {
	file, err := elf.Open(path)
	if _, plainData := errors.AsType[*elf.FormatError](err); plainData {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var paths []string
	dynamic := false
	// Program headers, because conda-forge's packaging leaves the section table damaged.
	for _, segment := range file.Progs {
		dynamic = dynamic || segment.Type == elf.PT_DYNAMIC
		// ldd calls conda-forge's programs static, but they name a loader and do not start without it.
		if segment.Type == elf.PT_INTERP {
			loader, err := io.ReadAll(segment.Open())
			if err != nil {
				return nil, err
			}
			paths = append(paths, strings.TrimRight(string(loader), "\x00"))
		}
	}
	if !dynamic {
		return paths, nil
	}
	output, err := exec.CommandContext(ctx, "ldd", path).Output()
	if err != nil {
		return nil, fmt.Errorf("ldd: %w", err)
	}
	for _, match := range lddPath.FindAllSubmatch(output, -1) {
		paths = append(paths, string(match[1]))
	}
	return paths, nil
}
