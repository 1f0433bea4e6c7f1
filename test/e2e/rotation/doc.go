// Package rotation holds the lab scenarios that replace every secret of a cluster under load, and that let its certificates expire.
package rotation
