//go:build race

package loopback

const race = true
