# For ../gateway.yaml:  kubectl patch statefulset warpseal --patch-file patch.yaml
spec:
  template:
    metadata:
      annotations:
        k8s.v1.cni.cncf.io/networks: warpseal-plain, warpseal-cipher
    spec:
      containers:
        - name: warpseald
          securityContext:
            capabilities:
              # For raw queues, and to set the interface's MTU and modes.
              add: [IPC_LOCK, NET_RAW, NET_ADMIN]
