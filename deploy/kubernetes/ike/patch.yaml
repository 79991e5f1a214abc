# For ../gateway.yaml:  kubectl patch statefulset warpseal --patch-file patch.yaml
spec:
  template:
    spec:
      containers:
        - name: warpseald
          securityContext:
            capabilities:
              # For the host interface, and for charon's port 500.
              add: [IPC_LOCK, NET_ADMIN, NET_BIND_SERVICE]
          volumeMounts:
            - {name: tun, mountPath: /dev/net/tun}
      volumes:
        - name: tun
          hostPath: {path: /dev/net/tun, type: CharDevice}
