// Package ha holds the lab scenarios in which controllers are lost. Its tests have the build tag lab.
package ha
