// Package dashboard holds the lab scenario of `ctl dashboard`: real kubelets, pods and addons, seen in a headless Chromium.
// `make e2e-dashboard` runs it.
package dashboard
