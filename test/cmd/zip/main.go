// Command zip prints a zip archive of the given files, without their folders. Equal files, modes and times give equal bytes.
package main

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: zip FILE...")
		os.Exit(2)
	}
	if err := write(os.Stdout, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "zip:", err)
		os.Exit(1)
	}
}

func write(w io.Writer, paths []string) error {
	archive := zip.NewWriter(w)
	for _, path := range paths {
		if err := add(archive, path); err != nil {
			return err
		}
	}
	return archive.Close()
}

func add(archive *zip.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header, err := zip.FileInfoHeader(info)
	if err != nil {
		return err
	}
	header.Method, header.Modified = zip.Deflate, info.ModTime().UTC()
	entry, err := archive.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(entry, file)
	}
	return err
}
