package vm

import (
	"net"
	"net/http"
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
	mux := http.NewServeMux()
	mux.Handle("/", files)
	mux.Handle(archivePath+"/", http.StripPrefix(archivePath, http.FileServer(http.Dir(disk.path("archive")))))
	listener, err := net.Listen("tcp", Gateway+":80")
	if err != nil {
		return err
	}
	serve(listener, mux)
	return nil
}

func serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout}
	go func() { progress("the server at %s stopped: %v", listener.Addr(), server.Serve(listener)) }()
}
