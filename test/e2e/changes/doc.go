// Package changes holds the long lab scenarios of rollouts and upgrades. Its tests have the build tag lab.
package changes
