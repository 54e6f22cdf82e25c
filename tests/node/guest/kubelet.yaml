# The periods of pod syncs and of volume statistics keep their defaults: those delays are under test.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509: {clientCAFile: /share/ca.crt}
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
resolvConf: ""
runtimeRequestTimeout: 10m
# No registry could give an image back.
imageGCHighThresholdPercent: 100
