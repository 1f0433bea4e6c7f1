package ctl

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/eyewall-k8s/eyewall/pkg/assets"
	"github.com/eyewall-k8s/eyewall/pkg/cli"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/config/tfvars"
	"github.com/eyewall-k8s/eyewall/pkg/render"
)

func (a *app) configInit() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Short: "Print a cluster file to start from", Args: cli.Args(0),
		Example: "  ctl config init --name prod --provider routed > cluster.yaml\n  ctl config init --profile hardened > cluster.yaml",
	}
	name := cmd.Flags().String("name", "example", "the cluster's name")
	provider := cmd.Flags().String("provider", string(config.Flannel), "the pod network: flannel, cilium, routed or none")
	profile := cmd.Flags().String("profile", string(config.DefaultProfile), "default, or hardened to follow the CIS Kubernetes Benchmark")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := config.Profile(*profile).Example(*name, config.Provider(*provider))
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(file)
		return err
	}
	return cmd
}

func (a *app) configValidate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate -f FILE", Short: "Check a cluster file; with -o, print it with its defaults", Args: cli.Args(0),
		Example: "  ctl config validate -f cluster.yaml\n  ctl config validate -f cluster.yaml -o json",
	}
	return withCluster(cmd, func(cluster *config.Cluster) error {
		if a.format == cli.TableFormat {
			cli.Printf(cmd.OutOrStdout(), "The cluster file of %s is valid.\n", cluster.Name)
			return nil
		}
		return a.printCluster(cmd, cluster)
	})
}

func (a *app) configSchema() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print a JSON Schema of the cluster file, for editors", Args: cli.Args(0),
		Example: "  ctl config schema > cluster.schema.json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			format := a.format
			if format == cli.TableFormat {
				format = cli.JSONFormat
			}
			return format.Print(cmd, json.RawMessage(config.Schema()), nil)
		},
	}
}

func (a *app) configImport() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE...", Short: "Print the cluster file for a Typhoon cluster's Terraform files",
		Args: func(cmd *cobra.Command, args []string) error { return cli.Args(max(1, len(args)))(cmd, args) },
		Long: `Print the cluster file for a .tf file with a module block of Typhoon's, or for a .tfvars file of such a module's
variables. Also give the files that hold the locals and variables that the block refers to. Absent arguments take
that module's defaults. Whatever has no counterpart is listed on standard error.`,
		Example: `  ctl config import cluster.tf > cluster.yaml
  ctl config import *.tf terraform.tfvars --module staging --kubernetes-version v1.37.2 > cluster.yaml`,
	}
	var options tfvars.Options
	cmd.Flags().StringVar(&options.KubernetesVersion, "kubernetes-version", "",
		"the version, if no image in the file names it (default: the ref of the module's source)")
	cmd.Flags().StringVar(&options.Module, "module", "", "the name of the cluster's module block, if the files have several clusters")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var files []tfvars.File
		for _, name := range args {
			data, err := readTerraformFile(cmd, name)
			if err != nil {
				return err
			}
			files = append(files, tfvars.File{Name: name, Data: data})
		}
		file, notes, err := tfvars.ImportFiles(files, options)
		if err != nil {
			return err
		}
		for _, note := range notes {
			cli.Printf(cmd.ErrOrStderr(), "note: %s\n", note)
		}
		_, err = cmd.OutOrStdout().Write(file)
		return err
	}
	return cmd
}

func readTerraformFile(cmd *cobra.Command, name string) ([]byte, error) {
	source := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s is a folder; give its files, as in %s", name, filepath.Join(name, "*.tf"))
		}
		source = file
	}
	return io.ReadAll(io.LimitReader(source, config.MaxFileSize+1))
}

func (a *app) render() *cobra.Command {
	cmd := &cobra.Command{
		Use: "render -f FILE --controller NAME=IP --out DIR", Short: "Write a cluster's assets, for hosts that run no nodelet", Args: cli.Args(0),
		Long: `Write a cluster's assets offline. A second run into the same folder keeps the keys.

  manifests/   what nodelet would apply, a folder per component
  hooks/       the hooks of each chart, which nothing runs for you
  auth/        kubeconfig-admin and kubeconfig-kubelet
  tls/         the authorities and the other keys
  nodes/NAME/  the files that nodelet would put under that controller's /
  owners/      for each controller, a tmpfiles.d file that gives those files to the pods' users`,
		Example: "  ctl render -f cluster.yaml --controller c1=192.0.2.11 --out assets",
	}
	controllers := cmd.Flags().StringArray("controller", nil, "a controller as NAME=IP or NAME=IPv4,IPv6; repeatable")
	out := cmd.Flags().String("out", "", "the folder to write")
	yes := cli.YesFlag(cmd)
	cli.Require(cmd, "controller", "out")
	return withCluster(cmd, func(cluster *config.Cluster) error {
		if entries, _ := os.ReadDir(*out); len(entries) > 0 && asksBeforeOverwriting(cmd, *yes) {
			if err := confirmOffline(cmd, *out+" is not empty. Overwrite the assets in it with those of", cluster.Name); err != nil {
				return err
			}
		}
		notes, err := assets.Write(*out, cluster, *controllers, time.Now())
		if err != nil {
			return err
		}
		cli.Warn(cmd, notes)
		return a.wrote(cmd, *out, "Wrote the assets of "+cluster.Name+" to %s. They hold every key of the cluster.")
	})
}

// printCluster writes a file that the loader reads back as the same cluster.
func (a *app) printCluster(cmd *cobra.Command, cluster *config.Cluster) error {
	if a.format == cli.JSONFormat {
		return a.format.Print(cmd, json.RawMessage(cluster.JSON()), nil)
	}
	_, err := cmd.OutOrStdout().Write(cluster.YAML())
	return err
}

func (a *app) images() *cobra.Command {
	cmd := &cobra.Command{
		Use: "images -f FILE", Short: "List the images that a cluster file runs", Args: cli.Args(0),
		Example: "  ctl images -f cluster.yaml | xargs -n1 crictl pull\n  ctl images -f cluster.yaml --all",
	}
	all := cmd.Flags().Bool("all", false, "also list those of static pods and enabled addons")
	return withCluster(cmd, func(cluster *config.Cluster) (err error) {
		images := render.Images(cluster)
		if *all {
			if images, err = appendUserImages(images, cluster); err != nil {
				return err
			}
		}
		return a.format.Print(cmd, images, func(w io.Writer) { cli.Printf(w, "%s\n", strings.Join(images, "\n")) })
	})
}

// withCluster makes cmd an offline command on the cluster file that -f names.
func withCluster(cmd *cobra.Command, run func(*config.Cluster) error) *cobra.Command {
	file := cli.FileFlag(cmd)
	cli.Require(cmd, "file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := loadCluster(cmd, *file)
		if err != nil {
			return err
		}
		return run(cluster)
	}
	return cmd
}
