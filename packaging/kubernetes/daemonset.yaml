# stepscoped on every node. This has not been run on a cluster; see docs/service.md.
apiVersion: v1
kind: Namespace
metadata:
  name: stepscope
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stepscope
  namespace: stepscope
data:
  # See stepscoped.conf(5). Restart the DaemonSet after a change; its runs are resumed.
  stepscoped.conf: |
    [daemon]
    memory = 1500MB
    [orchestrator]
    #address = stepscope-orchestrator.stepscope:7410
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stepscope
  namespace: stepscope
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stepscope
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stepscope
    spec:
      # It sees only the processes of its own PID namespace, and of those below it.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: stepscoped
          # Build it with the Dockerfile beside this file, and push it to your registry.
          image: stepscope:0.1.0
          args: [--config, /etc/stepscope/stepscoped.conf, --host-name, $(NODE_NAME)]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Where NVIDIA's container runtime is in use, these bring in NVML and the devices without
            # taking a GPU from the scheduler. If it is not the default, add runtimeClassName: nvidia.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          securityContext:
            readOnlyRootFilesystem: true
            # A runtime's default profile keeps a container from reading other containers' processes.
            appArmorProfile:
              type: Unconfined
            seccompProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              # SYS_ADMIN can go on Linux 6.10 or later, if kernel.perf_event_paranoid is at most 2.
              # SETUID, SETGID and KILL are for hooks, which run as another user.
              add: [PERFMON, BPF, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, IPC_LOCK, SYS_ADMIN, SETUID, SETGID, KILL]
          readinessProbe:
            exec:
              command: [stepscope, list]
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 2Gi
          volumeMounts:
            - {name: config, mountPath: /etc/stepscope, readOnly: true}
            - {name: socket, mountPath: /run/stepscope}
            - {name: state, mountPath: /var/lib/stepscope}
            - {name: tmp, mountPath: /tmp}
            - {name: cgroups, mountPath: /host/cgroup, readOnly: true}
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: config
          configMap: {name: stepscope}
        - name: socket
          hostPath: {path: /run/stepscope, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/stepscope, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        # The container's own cgroup namespace hides other pods' CPU quotas and memory limits.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # Only the names of its folders are read, to label runs with their pods.
        - name: pods
          hostPath: {path: /var/log/pods, type: DirectoryOrCreate}
