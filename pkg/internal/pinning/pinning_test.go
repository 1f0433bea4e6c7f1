package pinning

import (
	"strings"
	"testing"
)

// of takes a config, and then flags after a bar.
func of(text string) Settings {
	config, args, _ := strings.Cut(text, "|")
	return Of([]byte(config), strings.Fields(args))
}

func TestOnlyWhatACheckpointRestsOnDiffers(t *testing.T) {
	const (
		cpu    = "{cpuManagerPolicy: static, kubeReserved: {cpu: 500m}}|"
		memory = "{memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}, {numaNode: 1, limits: {memory: 1Mi}}]}|"
	)
	for _, tc := range []struct {
		before, next string
		cpu, memory  bool
	}{
		{"{}", cpu, true, false},
		{"{}", memory, false, true},
		{"{}", "|--cpu_manager_policy=static --memory-manager-policy=Static", true, true},
		{"{}", "{cpuManagerPolicy: none, memoryManagerPolicy: None, reservedSystemCPUs: '0', topologyManagerPolicy: restricted}", false, false},
		{"{}", cpu + "--cpu-manager-policy=none", false, false},
		{"{}", "{cpuManagerPolicy: statik}", false, false},
		{cpu, "|--cpu-manager-policy=static --system-reserved=memory=1Gi,cpu=1", false, false},
		{cpu, cpu + "--system-reserved=cpu=500m --max-pods=30 --topology-manager-policy=none", false, false},
		{cpu, cpu + "--system-reserved=cpu=501m", true, false},
		{cpu, cpu + "--kube-reserved=memory=1Gi", true, false},
		{cpu, cpu + "--kube-reserved=cpu=1 --kube-reserved=memory=1Gi", false, false},
		{cpu, cpu + "--reserved-cpus=1", true, false},
		{cpu, cpu + "--cpu-manager-policy-options=strict-cpu-reservation=true", true, false},
		{cpu, cpu + "--topology-manager-policy=single-numa-node", true, false},
		{memory, memory + "--reserved-memory=1:memory=1024Ki;0:memory=1024Mi", false, false},
		{memory, memory + "--reserved-memory=0:memory=1Gi", false, true},
		{memory, memory + "--topology-manager-scope=pod", false, true},
	} {
		before, next := of(tc.before), of(tc.next)
		if (before.CPU != next.CPU) != tc.cpu || (before.Memory != next.Memory) != tc.memory {
			t.Errorf("%s gives %+v, and %s gives %+v", tc.before, before, tc.next, next)
		}
	}
}

func TestTheStoredFormStays(t *testing.T) {
	got := of(`{"cpuManagerPolicy":"static","reservedSystemCPUs":"0-1","cpuManagerPolicyOptions":{"b":"true","a":"false"}}` +
		"|--memory-manager-policy=Static --reserved-memory=0:memory=1Ki --topology-manager-policy=restricted")
	want := Settings{
		CPU:    "reserved=cpus:0-1 options=map[a:false b:true] topology=restricted,,map[]",
		Memory: "reserved=[0:memory=1024] topology=restricted,,map[]",
	}
	if got != want {
		t.Errorf("got %+v", got)
	}
}

func FuzzOf(f *testing.F) {
	f.Add("{cpuManagerPolicy: static}", "--kube-reserved=cpu=1,memory=1Gi")
	f.Add("{memoryManagerPolicy: Static}", "--reserved-memory=0:memory=1Gi,hugepages-2Mi=2Mi;1:memory=1")
	f.Fuzz(func(t *testing.T, config, arg string) {
		if s := Of([]byte(config), []string{arg, "--cpu-manager-policy=static", "--memory-manager-policy=None"}); s.CPU == "" || s.Memory != "" {
			t.Errorf("the last flags did not decide: %+v", s)
		}
	})
}
