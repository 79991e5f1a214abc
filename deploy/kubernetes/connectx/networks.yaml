# DPDK's mlx5 driver needs each function's Linux interface in the pod. Multus and the SR-IOV CNI
# move it there. Without trust, a function gets no multicasts for IPv6 or VRRP.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: warpseal-plain
  annotations:
    k8s.v1.cni.cncf.io/resourceName: warpseal.example/plain
spec:
  config: '{"cniVersion": "0.3.1", "name": "warpseal-plain", "type": "sriov", "trust": "on"}'
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: warpseal-cipher
  annotations:
    k8s.v1.cni.cncf.io/resourceName: warpseal.example/cipher
spec:
  config: '{"cniVersion": "0.3.1", "name": "warpseal-cipher", "type": "sriov", "trust": "on"}'
