// Package robustness runs concurrent clients against three real controllers while it kills, cuts
// off and pauses them and fills their disks, and then judges what the clients saw against a model.
//
// It needs no root. The seed fixes the faults, their order, their victims' roles and the least
// time that each lasts. It cannot fix how the processes interleave, so a failure may take several
// runs of its seed to return.
//
//	go test ./test/robustness -count=1 -v -timeout 0 -seed 7 -duration 10m
package robustness
