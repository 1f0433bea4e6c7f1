package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"
	pace           = 100 * time.Millisecond
	// retries is what client-go allows a read.
	retries = 10
)

func pollAPI(ctx context.Context) error {
	ca, err := os.ReadFile(serviceAccount + "ca.crt")
	if err != nil {
		return err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	return poll(ctx, "https://"+server+"/api", config, serviceAccount+"token")
}

// poll makes a new connection for each request. It prints "ok COUNT" now and then, and "failed" with each error.
func poll(ctx context.Context, url string, config *tls.Config, tokenFile string) error {
	transport := &http.Transport{DialContext: fromPortsInTurn(), TLSClientConfig: config, DisableKeepAlives: true}
	client := &http.Client{Timeout: timeout, Transport: transport}
	for succeeded := 0; ctx.Err() == nil; time.Sleep(pace) {
		again, err := ask(ctx, client, url, tokenFile)
		for try := 0; again && try < retries; try++ {
			time.Sleep(time.Second)
			again, err = ask(ctx, client, url, tokenFile)
		}
		if err != nil {
			fmt.Println("failed", time.Now().Format(time.TimeOnly), err)
		} else if succeeded++; succeeded%10 == 0 {
			fmt.Println("ok", succeeded)
		}
	}
	return nil
}

// fromPortsInTurn returns a dialer that uses no source port twice within a quarter of an hour. When
// both ends of a TLS connection close at once, conntrack can keep it for five minutes, and would send
// a new one from the same port to the same backend, whether or not the Service still has that.
func fromPortsInTurn() func(ctx context.Context, network, address string) (net.Conn, error) {
	var dials atomic.Int32
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{Port: 20000 + int(dials.Add(1))%10000}}).DialContext(ctx, network, address)
	}
}

// ask says whether client-go would repeat the request: after a connection that broke, or when the server asks for it.
func ask(ctx context.Context, client *http.Client, url, tokenFile string) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false, err
	}
	if token, err := os.ReadFile(tokenFile); err == nil {
		request.Header.Set("Authorization", "Bearer "+string(token))
	}
	response, err := client.Do(request)
	if err != nil {
		return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET), err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return response.Header.Get("Retry-After") != "", errors.New(response.Status)
	}
	return false, nil
}
