// Command keys prints, as JSON, what is inherited from a folder in which kubeadm made its keys, and from an encryption.yaml
// if that is there too. It serves the tests of the module test, which cannot import an internal package.
package main

import (
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/internal/inherit"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

func main() {
	read := func(name string) []byte {
		data, _ := os.ReadFile(filepath.Join(os.Args[1], name))
		return data
	}
	all, errs := map[string]render.Key{}, make([]error, 5)
	all[keys.KubernetesCA], errs[0] = inherit.Authority(read("ca.crt"), read("ca.key"), time.Now())
	all[keys.EtcdCA], errs[1] = inherit.Authority(read("etcd/ca.crt"), read("etcd/ca.key"), time.Now())
	all[keys.AggregationCA], errs[2] = inherit.Authority(read("front-proxy-ca.crt"), read("front-proxy-ca.key"), time.Now())
	all[keys.ServiceAccount], errs[3] = inherit.ServiceAccount(read("sa.key"), read("sa.pub"))
	all[keys.Encryption], errs[4] = inherit.Encryption(read("encryption.yaml"))
	if err := errors.Join(append(errs, json.NewEncoder(os.Stdout).Encode(all))...); err != nil {
		log.Fatal(err)
	}
}
