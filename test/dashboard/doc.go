// Package dashboard tests `ctl dashboard` in a headless Chromium, against real daemons on loopback.
package dashboard
