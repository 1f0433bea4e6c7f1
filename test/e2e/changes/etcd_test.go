//go:build lab

package changes

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/test/e2e/cluster"
)

var becameLeader = regexp.MustCompile(`became leader at term (\d+)`)

func etcdLog(t *testing.T, n *cluster.Node) string {
	return n.Must(t, "sh", "-c", "cat /var/log/pods/*_etcd-*/etcd/*.log")
}

// etcdElection returns the member that leads, and the term, which grows with each handover.
func etcdElection(t *testing.T, c *cluster.Cluster) (leader *cluster.Node, term int) {
	for _, n := range c.Controllers() {
		for _, match := range becameLeader.FindAllStringSubmatch(etcdLog(t, n), -1) {
			if won, _ := strconv.Atoi(match[1]); won > term {
				leader, term = n, won
			}
		}
	}
	if leader == nil {
		t.Fatal("no member of etcd has logged that it leads")
	}
	return leader, term
}

func changeEtcd(t *testing.T, c *cluster.Cluster) {
	_, before := etcdElection(t, c)
	set("etcd.extraArgs=--snapshot-count=9000")(t, c)
	leader, after := etcdElection(t, c)
	if after != before+1 {
		t.Errorf("etcd went from term %d to %d, and should have had one handover", before, after)
	}
	if !strings.Contains(etcdLog(t, leader), "received MsgTimeoutNow") {
		t.Errorf("%s was not handed the leadership", leader.Name)
	}
}

func badEtcdFlagIsUndone(t *testing.T, c *cluster.Cluster) {
	first := "c1"
	if leader, _ := etcdElection(t, c); leader.Name == first {
		first = "c2"
	}
	undoneOn(first, "etcd.extraArgs=--snapshot-count="+unrehearsed, "container etcd exited with code 2: invalid value", undoLimit)(t, c)
}
