# In place of ../devices.yaml. A ConnectX function keeps its kernel driver, and the pod gets its
# verbs device. Merge these into the SR-IOV network device plugin's configuration.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sriovdp-config
  namespace: kube-system
data:
  config.json: |
    {
      "resourceList": [
        {"resourcePrefix": "warpseal.example", "resourceName": "plain",
         "selectors": {"drivers": ["mlx5_core"], "isRdma": true, "pfNames": ["ens1f0"]}},
        {"resourcePrefix": "warpseal.example", "resourceName": "cipher",
         "selectors": {"drivers": ["mlx5_core"], "isRdma": true, "pfNames": ["ens1f1"]}}
      ]
    }
