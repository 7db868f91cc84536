apiVersion: v2
name: oomcast
description: Tells you when a PyTorch job will be OOM-killed, which process will die, and why
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [oom, memory, pytorch, ebpf, prometheus]
