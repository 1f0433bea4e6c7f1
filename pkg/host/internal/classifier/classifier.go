// Package classifier loads the smallest BPF program of the kind that Cilium attaches to interfaces.
package classifier

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Load returns the descriptor of a program that passes every packet. It is attached to nothing, and goes when that is closed.
func Load() (fd int, err error) {
	// r0 = 0; exit. Every operand is zero, so the byte order does not matter.
	code, licence := &[16]byte{0: unix.BPF_ALU64 | unix.BPF_MOV, 8: unix.BPF_JMP | unix.BPF_EXIT}, &[1]byte{}
	// The kernel is given their addresses as numbers, so they must not move.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(code)
	pinner.Pin(licence)
	request := struct {
		kind, count   uint32
		code, licence uint64
	}{unix.BPF_PROG_TYPE_SCHED_CLS, 2, uint64(uintptr(unsafe.Pointer(code))), uint64(uintptr(unsafe.Pointer(licence)))}
	result, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(unsafe.Pointer(&request)), unsafe.Sizeof(request))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}
