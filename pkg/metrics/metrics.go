// Package metrics serves a daemon's figures to Prometheus.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/eyewall-k8s/eyewall/pkg/version"
)

// requestTimeout frees what a client that says nothing would hold.
const requestTimeout = 10 * time.Second

// Sheet takes the figures of one scrape.
type Sheet struct{ out chan<- prometheus.Metric }

// Gauge adds a figure. Its name gets the prefix eyewall_, and labels are pairs of a name and a value.
func (s Sheet) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter is Gauge for a figure that only rises.
func (s Sheet) Counter(name, help string, value uint64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, float64(value), labels)
}

// Flag is Gauge for 1 or 0.
func (s Sheet) Flag(name, help string, set bool, labels ...string) {
	s.Gauge(name, help, map[bool]float64{true: 1}[set], labels...)
}

// Time is Gauge for a time, in seconds since 1970.
func (s Sheet) Time(name, help string, at time.Time, labels ...string) {
	s.Gauge(name+"_timestamp_seconds", help, float64(at.Unix()), labels...)
}

func (s Sheet) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = strings.ToValidUTF8(pair[1], "?")
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("eyewall_"+name, help, nil, labels), kind, value)
}

type collector func(Sheet)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	Sheet{out}.Gauge("build_info", "The release that runs.", 1, "version", version.String())
	c(Sheet{out})
}

// Serve answers /metrics over plain HTTP until ctx ends. With no address it returns at once.
func Serve(ctx context.Context, address string, collect func(Sheet)) error {
	if address == "" {
		return nil
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("serve metrics: %w; give --metrics-address a free HOST:PORT", err)
	}
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(collector(collect), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{Handler: mux, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
