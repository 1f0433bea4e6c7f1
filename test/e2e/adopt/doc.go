// Package adopt has Eyewall take over running clusters in the lab. Its tests need the build tag lab; run make e2e-adopt.
package adopt
