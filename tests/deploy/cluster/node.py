"""Makes the VM a Kubernetes node: containerd, runc and a kubelet, with AppArmor and seccomp on."""

import json

from images import SANDBOX, unpacked
from machine import PATIENCE

from deploy.control_plane import SERVICE_ADDRESS, tool
from harness import eventually

# The API server reaches the kubelet by this name, through a forwarded port.
NAME = "localhost"
RUNTIME = ("containerd", "runc", "containernetworking-plugins", "apparmor")
KIND = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
DROP_INS = "/etc/kubelet/config.d"


def join(machine, plane, kubelet_port, archives, **settings):
    runtime = unpacked(*RUNTIME)
    machine.write(
        "/etc/containerd/config.toml",
        f"""
        version = 2
        root = "/var/tmp/containerd"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{SANDBOX}"
        cni.bin_dir = "{runtime}/usr/lib/cni"
        containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
        containerd.runtimes.runc.options.SystemdCgroup = true
        """,
    )
    # Pods sit in QEMU's own network, by proxy ARP, so there is nothing to translate.
    addresses = {"type": "host-local", "subnet": "10.0.2.128/25", "routes": [{"dst": "0.0.0.0/0"}]}
    network = {"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": addresses}
    machine.write("/etc/cni/net.d/00-pods.conf", json.dumps(network))
    machine.write("/etc/kubelet/kubeconfig", plane.kubeconfig_for(f"https://{SERVICE_ADDRESS}"))
    kubelet = {
        **KIND,
        "cgroupDriver": "systemd",
        "port": kubelet_port,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "makeIPTablesUtilChains": False,
        "localStorageCapacityIsolation": False,
        "runtimeRequestTimeout": "10m",
        **settings,
    }
    machine.write("/etc/kubelet/config.json", json.dumps(kubelet))
    imports = "\n".join(f"ctr -n k8s.io images import {archive}" for archive in archives)
    machine.run(
        f"""
        ln -sf {runtime}/usr/bin/{{containerd*,ctr}} {runtime}/usr/sbin/runc /usr/bin/
        ln -sf {runtime}/sbin/apparmor_parser /sbin/
        cp -r {runtime}/etc/apparmor* /etc/
        cp -r {runtime}/usr/share/apparmor-features /usr/share/
        echo 1 | tee /proc/sys/net/ipv4/{{ip_forward,conf/eth0/proxy_arp}}
        systemd-run --unit containerd --service-type notify -p Delegate=yes \\
          -p TimeoutStartSec={PATIENCE} containerd
        {imports}
        mkdir -p {DROP_INS}
        systemd-run --unit kubelet {tool("kubelet")} --hostname-override {NAME} \\
          --config /etc/kubelet/config.json --kubeconfig /etc/kubelet/kubeconfig \\
          --config-dir {DROP_INS} --root-dir /var/tmp/kubelet --node-ip 10.0.2.15 \\
          --register-with-taints nvidia.com/gpu=present:NoSchedule
        """
    )

    def ready():
        nodes = plane.call("GET", "/api/v1/nodes")["items"]
        conditions = [c for node in nodes for c in node["status"].get("conditions", [])]
        return any((c["type"], c["status"]) == ("Ready", "True") for c in conditions)

    eventually(ready, "the node", PATIENCE)
    flags = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    plane.spawn("kube-scheduler", *flags)
    plane.spawn("kube-controller-manager", *flags, f"--root-ca-file={plane.certificate}")
