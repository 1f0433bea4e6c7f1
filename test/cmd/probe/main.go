// Command probe is the workload of the lab's pods, and its pause program. It imports no other
// package of ours, since its cached build is keyed on this directory and the module's go.mod alone.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const usage = `usage:
  probe serve ADDR TEXT         answer HTTP requests with "TEXT CLIENT-IP", and log each
  probe get URL                 print the body of a 200 response
  probe lookup NAME             print a name's addresses
  probe ptr ADDR                print an address's names
  probe forward LISTEN TARGET   relay TCP connections
  probe poll URL                get it ten times a second, and log each failure
  probe poll-api                the same for Kubernetes, trusting only the CA that the pod had at its start
  probe blackhole IP            drop what this network namespace sends to IP, until SIGTERM
  probe sleep                   wait for SIGTERM
  probe sleep -v                print its name, as kubeadm's health check asks of the pause image`

// timeout is short because callers retry, and everything in the lab is near.
const timeout = 5 * time.Second

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	is := func(command string, operands int) bool { return len(args) == 1+operands && args[0] == command }
	switch {
	case is("serve", 2):
		return serve(ctx, args[1], args[2])
	case is("get", 1):
		return get(ctx, args[1])
	case is("poll", 1):
		return poll(ctx, args[1], nil, "")
	case is("poll-api", 0):
		return pollAPI(ctx)
	case is("lookup", 1):
		return resolve(ctx, net.DefaultResolver.LookupHost, args[1])
	case is("ptr", 1):
		return resolve(ctx, net.DefaultResolver.LookupAddr, args[1])
	case is("forward", 2):
		return forward(ctx, args[1], args[2])
	case is("blackhole", 1):
		return blackhole(ctx, args[1])
	case is("sleep", 1) && args[1] == "-v":
		_, err := fmt.Println("probe")
		return err
	case is("sleep", 0):
		// As process 1 of a pod it inherits orphans. This makes the kernel reap them.
		signal.Ignore(syscall.SIGCHLD)
		<-ctx.Done()
		return nil
	}
	return errors.New(usage)
}

// listen passes a listener to accept, and closes it when ctx ends.
func listen(ctx context.Context, address string, accept func(net.Listener) error) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	slog.Info("listening", "address", listener.Addr())
	if err := accept(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func serve(ctx context.Context, address, text string) error {
	server := &http.Server{ReadHeaderTimeout: timeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		slog.Info("request", "path", r.URL.Path, "client", client)
		fmt.Fprintln(w, text, client)
	})}
	return listen(ctx, address, server.Serve)
}

func get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: timeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("get %s: %s", url, response.Status)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

func resolve(ctx context.Context, lookup func(context.Context, string) ([]string, error), query string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, err := lookup(ctx, query)
	for _, answer := range answers {
		fmt.Println(answer)
	}
	return err
}

func forward(ctx context.Context, address, target string) error {
	return listen(ctx, address, func(listener net.Listener) error {
		for {
			client, err := listener.Accept()
			if err != nil {
				return err
			}
			go relay(client, target)
		}
	})
}

func relay(client net.Conn, target string) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", target, timeout)
	if err != nil {
		slog.Warn("cannot forward", "error", err)
		return
	}
	defer server.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		pour(server, client)
	}()
	pour(client, server)
	<-done
}

// pour copies one direction and passes its end on, leaving the other open unless this one broke.
func pour(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if tcp, ok := to.(*net.TCPConn); err != nil || !ok || tcp.CloseWrite() != nil {
		to.Close()
	}
}
