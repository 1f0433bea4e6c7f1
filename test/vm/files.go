package vm

import (
	"log"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	// FilesURL is where guests reach what ServeFiles serves.
	FilesURL    = "http://files." + ServerDomain
	archivePath = "/debian"
	// headerTimeout only frees the connections of guests that went away.
	headerTimeout = 5 * time.Minute
)

// ServeFiles serves the disk's package archive, and other paths from files, until the process ends.
func ServeFiles(disk Disk, files http.Handler) error {
	archive := http.StripPrefix(archivePath, http.FileServer(http.Dir(disk.path("archive"))))
	listener, err := net.Listen("tcp", Gateway+":80")
	if err != nil {
		return err
	}
	// apt's paths have "/./" in them, which a ServeMux would redirect, and escape a second time.
	serve(listener, log.Default(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, archivePath+"/") {
			archive.ServeHTTP(w, r)
		} else {
			files.ServeHTTP(w, r)
		}
	}))
	return nil
}

func serve(listener net.Listener, failures *log.Logger, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, ErrorLog: failures}
	go func() { progress("the server at %s stopped: %v", listener.Addr(), server.Serve(listener)) }()
}
