package signing

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// Flag is one --cluster-signing-*cert-file flag of kube-controller-manager. Its paths are
// the host's, where a hostPath volume says what they are.
type Flag struct {
	Name, CertPath, KeyPath string
	// TrustPaths holds, by flag, the files that the same process hands out or uses as trust bundles.
	TrustPaths map[string]string
}

var (
	// caFileFlag also finds a flag within a shell command, and with a space or underscores in it.
	caFileFlag = regexp.MustCompile(`(?:^|[\s"'])--(cluster[-_]signing[-_a-z]*file|[-_a-z]*ca[-_]file)(?:=|\s+)["']?([^\s"';-][^\s"';]*)`)
	trustFlags = []string{"--root-ca-file", "--client-ca-file", "--requestheader-client-ca-file"}
)

// Flags finds the signing certificates that a pod's flags name, and refuses flags with which
// kube-controller-manager would not start.
func Flags(pod corev1.PodSpec) (flags []Flag, findings policy.Findings) {
	for _, container := range pod.Containers {
		paths, trusted := map[string]string{}, map[string]string{}
		for _, match := range caFileFlag.FindAllStringSubmatch(strings.Join(slices.Concat(container.Command, container.Args), " "), -1) {
			paths["--"+strings.ReplaceAll(match[1], "_", "-")] = pathOnHost(pod, container, match[2])
		}
		for _, name := range trustFlags {
			if paths[name] != "" {
				trusted[name] = paths[name]
			}
		}
		generic := paths["--cluster-signing-cert-file"] != ""
		for _, signer := range []string{"", "kubelet-serving-", "kubelet-client-", "kube-apiserver-client-", "legacy-unknown-"} {
			certFlag, keyFlag := "--cluster-signing-"+signer+"cert-file", "--cluster-signing-"+signer+"key-file"
			if (paths[certFlag] == "") != (paths[keyFlag] == "") {
				findings = append(findings, policy.Refusef(reason.BadSigningFlags, "only one of %s and %s is set", certFlag, keyFlag).WithHint("set both or neither"))
			}
			if paths[certFlag] == "" {
				continue
			}
			if generic && signer != "" {
				findings = append(findings, policy.Refusef(reason.BadSigningFlags, "%s cannot be combined with --cluster-signing-cert-file", certFlag).
					WithHint("set the general pair of flags, or one pair for each signer"))
			}
			flags = append(flags, Flag{Name: certFlag, CertPath: paths[certFlag], KeyPath: paths[keyFlag], TrustPaths: trusted})
		}
	}
	return flags, findings
}

// pathOnHost returns where a container's file is on the host, going by the innermost mount that holds it.
func pathOnHost(pod corev1.PodSpec, container corev1.Container, file string) string {
	if !path.IsAbs(file) {
		file = path.Join("/", container.WorkingDir, file)
	}
	file = path.Clean(file)
	onHost, innermost := file, ""
	for _, mount := range container.VolumeMounts {
		point := strings.TrimSuffix(path.Clean(mount.MountPath), "/") + "/"
		i := slices.IndexFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name && volume.HostPath != nil })
		if below, inside := strings.CutPrefix(file+"/", point); inside && i >= 0 && len(point) > len(innermost) {
			onHost, innermost = path.Join("/", pod.Volumes[i].HostPath.Path, mount.SubPath, below), point
		}
	}
	return onHost
}
