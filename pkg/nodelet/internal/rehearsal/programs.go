package rehearsal

import (
	"errors"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/cri"
)

// noDataDir can be neither read nor made.
const noDataDir = "/dev/null/rehearsal"

// errStarted ends a run that has shown all that it can.
var errStarted = errors.New("it has started")

// defused is a program whose command line stops short of any real work, and how to read its exit.
type defused struct {
	started, refused func(cri.GuestExit) bool
	close            func()
}

// defuse rewrites a container's command. writable are the paths in it that the real pod could write to.
// A program that does not exit once it has accepted its command line has started called for it.
func defuse(config *runtimeapi.ContainerConfig, writable []string, started func()) (defused, error) {
	switch path.Base(config.GetCommand()[0]) {
	case bundle.APIServer:
		return defuseAPIServer(config, writable, started)
	case bundle.Etcd:
		return defuseEtcd(config)
	}
	// They print their version once they have parsed their flags and feature gates. The first cannot be taken for
	// another flag's value, and the second cannot be overridden.
	config.Command = append(slices.Insert(config.Command, 1, "--version"), "--version")
	return defused{started: func(exit cri.GuestExit) bool { return exit.Code == 0 }, refused: failed, close: func() {}}, nil
}

// failed leaves out a program that was killed, and one that the runtime could not start.
func failed(exit cri.GuestExit) bool {
	return exit.Cause != "" && (exit.Code == 1 || exit.Code == 2 || exit.Code == 255)
}

// defuseEtcd uses that etcd checks all its flags, and then looks at its data before it opens a port.
func defuseEtcd(config *runtimeapi.ContainerConfig) (defused, error) {
	if _, files := cutFlag(config.GetCommand(), "config-file"); len(files) > 0 ||
		slices.ContainsFunc(config.GetEnvs(), func(v *runtimeapi.KeyValue) bool { return v.GetKey() == "ETCD_CONFIG_FILE" }) {
		return defused{}, errors.New("it has a config file, which no flag overrides")
	}
	rest, _ := cutFlag(config.GetCommand(), "data-dir")
	config.Command = slices.Insert(rest, 1, "--data-dir="+noDataDir)
	return defused{
		started: func(exit cri.GuestExit) bool { return strings.Contains(exit.Cause, noDataDir) },
		// Its log may go elsewhere, so an exit with 1 says nothing by itself.
		refused: func(exit cri.GuestExit) bool {
			return failed(exit) && (exit.Code == 2 || strings.Contains(exit.Cause, "failed to verify flags") ||
				strings.Contains(exit.Cause, "conflicting environment variable"))
		},
		close: func() {},
	}, nil
}

// defuseAPIServer gives the apiserver a port of its own and an etcd that never answers. It serves nothing and writes
// nothing until etcd does. It connects and asks for etcd's version early, but reads a key only once it has read
// the files of its authentication, authorization, audit and admission.
func defuseAPIServer(config *runtimeapi.ContainerConfig, writable []string, started func()) (defused, error) {
	loopback := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	spare, err := net.ListenTCP("tcp", loopback)
	if err != nil {
		return defused{}, err
	}
	defer spare.Close()
	etcd, err := net.ListenTCP("tcp", loopback)
	if err != nil {
		return defused{}, err
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		switch method, _ := grpc.MethodFromServerStream(stream); {
		case !strings.HasPrefix(method, "/etcdserverpb."):
			return status.Error(codes.Unimplemented, "this is a rehearsal")
		case !strings.HasPrefix(method, "/etcdserverpb.Maintenance/"):
			started()
		}
		<-stream.Context().Done()
		return stream.Context().Err()
	}))
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(etcd) })

	// Repeats of these two add up. Of the others, the last one counts, and the earlier ones must still parse.
	command, _ := cutFlag(config.GetCommand(), "etcd-servers")
	command, _ = cutFlag(command, "etcd-servers-overrides")
	command = append(command, "--etcd-servers=http://"+etcd.Addr().String(),
		"--bind-address="+loopback.IP.String(), "--secure-port="+strconv.Itoa(spare.Addr().(*net.TCPAddr).Port))
	if _, logs := cutFlag(command, "audit-log-path"); len(logs) > 0 &&
		slices.ContainsFunc(writable, func(dir string) bool { return within(logs[len(logs)-1], dir) }) {
		command = append(command, "--audit-log-path=-")
	}
	config.Command = command
	return defused{
		started: func(cri.GuestExit) bool { return false },
		refused: func(exit cri.GuestExit) bool {
			// Another process may have taken the port, and a slow apiserver may have given up on its etcd.
			return failed(exit) && !strings.Contains(exit.Cause, "address already in use") && !strings.Contains(exit.Cause, "deadline exceeded")
		},
		close: func() {
			server.Stop()
			serving.Wait()
		},
	}, nil
}

// cutFlag takes a flag that has a value out of a command, in every spelling that the programs accept.
func cutFlag(command []string, name string) (rest, values []string) {
	for i := 0; i < len(command); i++ {
		flag, value, joined := strings.Cut(command[i], "=")
		if !strings.HasPrefix(flag, "-") || strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-") != name {
			rest = append(rest, command[i])
			continue
		}
		if !joined && i+1 < len(command) {
			i++
			value = command[i]
		}
		values = append(values, value)
	}
	return rest, values
}
