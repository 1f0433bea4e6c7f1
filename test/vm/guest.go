package vm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

const (
	qemu = "qemu-system-x86_64"
	// Without tsc=reliable, an emulated kernel reads the time from a slow device, and Go programs read it very often. With
	// highres=off, their many short sleeps share a timer interrupt. The rest spares work at each system call and new page.
	kernelArgs = "root=/dev/vda ro console=ttyS0 tsc=reliable highres=off mitigations=off init_on_alloc=0 randomize_kstack_offset=off " +
		"audit=0 psi=0 preempt=none"
	// endMark begins the last line in the log of a program that has ended.
	endMark = "vm: the process ended with "
)

// A Guest is one machine. All its state is in the run's folder, so a process that attaches can use it as well.
type Guest struct {
	Name    string
	Address netip.Addr

	number byte
	dir    string

	mu     sync.Mutex
	client *ssh.Client
}

// NewGuest describes the guest of a run that has a number from 10 to 39. It starts nothing.
func NewGuest(dir, name string, number byte) *Guest {
	return &Guest{Name: name, Address: Address(number), number: number, dir: filepath.Join(dir, name)}
}

// Path returns the place of a file in the guest's part of the run's folder.
func (g *Guest) Path(name string) string { return filepath.Join(g.dir, name) }

// Boot powers the guest on for the first time, with user data for cloud-init, and does not wait. It can reboot, but a power-off is final.
func (g *Guest) Boot(ctx context.Context, disk Disk, cores int, userData string) error {
	if g.number < firstGuest || g.number > lastGuest {
		return fmt.Errorf("%s has the number %d; use one from %d to %d", g.Name, g.number, firstGuest, lastGuest)
	}
	if err := os.Mkdir(g.dir, 0o755); err != nil {
		return err
	}
	tap := "tap" + strconv.Itoa(int(g.number))
	if err := errors.Join(g.writeSeed(ctx, userData), addTap(tap)); err != nil {
		return err
	}
	processor, environment := []string{"-accel", "kvm", "-cpu", "max"}, os.Environ()
	if !Accelerated() {
		// The vector units halve the time of a checksum. Five levels of page tables would lengthen each look-up, and with
		// "fast" string instructions, programs would copy memory one emulated byte at a time.
		processor = []string{"-accel", "tcg,thread=multi,tb-size=1024", "-cpu", "max,svm=off,la57=off,erms=off,fsrm=off"}
		var err error
		if environment, err = emulatorEnvironment(); err != nil {
			return err
		}
	}
	option := strings.NewReplacer(",", ",,").Replace
	cmd := exec.Command(qemu, append(processor, "-nodefaults", "-display", "none", "-machine", "q35", "-smp", strconv.Itoa(cores), "-m", "3G",
		"-kernel", disk.path("vmlinuz"), "-initrd", disk.path("initrd.img"), "-append", kernelArgs,
		"-drive", "if=virtio,format=raw,snapshot=on,file="+option(disk.path("disk.raw")),
		"-drive", "if=virtio,format=raw,readonly=on,file="+option(g.Path("seed.iso")),
		"-netdev", "tap,id=uplink,script=no,downscript=no,ifname="+tap,
		"-device", "virtio-net-pci,netdev=uplink,romfile=,mac="+hardwareAddress(g.number).String(),
		"-device", "virtio-rng-pci", "-serial", "stdio",
		"-chardev", "file,id=journal,path="+option(g.Path("journal.log")),
		"-device", "virtio-serial-pci", "-device", "virtconsole,chardev=journal")...)
	cmd.Env = environment
	return start(cmd, g.Path("console.log"))
}

// writeSeed makes the disk from which cloud-init reads. The SSH key is in the metadata, as in a cloud, and not in the user data.
func (g *Guest) writeSeed(ctx context.Context, userData string) error {
	key, err := g.newKey()
	if err != nil {
		return err
	}
	metadata := fmt.Sprintf("instance-id: %[1]q\nlocal-hostname: %[1]q\npublic-keys: [%[2]q]\n", g.Name, key)
	err = errors.Join(os.WriteFile(g.Path("meta-data"), []byte(metadata), 0o600), os.WriteFile(g.Path("user-data"), []byte(userData), 0o600),
		os.WriteFile(g.Path("seed.iso"), nil, 0o600))
	if err != nil {
		return err
	}
	return run(exec.CommandContext(ctx, "genisoimage", "-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", g.Path("seed.iso"),
		g.Path("meta-data"), g.Path("user-data")))
}

// Console returns what the kernel, systemd and cloud-init have printed, over all boots.
func (g *Guest) Console() (string, error) {
	data, err := os.ReadFile(g.Path("console.log"))
	return string(data), err
}

// Journal returns the journal of all boots. Each line is like "[  61.204163] nodelet[703]: message", with the time since the boot.
func (g *Guest) Journal() (string, error) {
	data, err := os.ReadFile(g.Path("journal.log"))
	return strings.ReplaceAll(string(data), "\r", ""), err
}

// Off reports whether the guest's QEMU has ended.
func (g *Guest) Off() bool {
	console, _ := g.Console() // a guest with no console has not begun
	return strings.Contains(console, endMark)
}
